"""Write the tokenizer's character tables, streamlr/_kernels/text/tokens1.bin and tokens2.bin.

A table is part of the model format: each model and index names its own, so none may ever change. They are stored,
not computed at run time, so that a newer Python cannot change a score. Only Unicode 14.0 (Python 3.11) rebuilds them.

A table is zlib-compressed little-endian uint32: 0x1100 offsets of 256-character pages, the pages, then
the replacement characters. An entry is kind | replacement length << 3 | combining class << 6 |
replacement offset << 14.
"""

import sys
import unicodedata
import zlib
from array import array
from pathlib import Path

WORD, SOLO, MARK, SPACE, GAP, IGNORED, EMOJI, CONTEXTUAL = range(8)
PAGE_COUNT = 0x1100
LONGEST_REPLACEMENT = 7

# Scripts written without spaces, and the blocks where future emoji and ideographs will land.
SOLO_RANGES = [
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan, Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x2E80, 0x312F),  # radicals, kana, bopomofo
    (0x3190, 0xA4CF),  # ideographs, Yi
    (0xF900, 0xFAFF),
    (0x1B000, 0x1B2FF),
    (0x1F000, 0x1FAFF),
    (0x20000, 0x3FFFF),
]
LOOKALIKES = (
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u2032\u00b4", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
)

# What table 2 adds.
SAME_LETTERS = {"\u06a9": "\u0643", "\u06cc": "\u064a"}  # Persian kaf and yeh, as Arabic ones
KINDS = {0x0640: IGNORED, 0x0307: CONTEXTUAL, 0x200D: CONTEXTUAL}  # tatweel, the dot above, the joiner
KINDS |= dict.fromkeys([*range(0x1F3FB, 0x1F400), *range(0xE0020, 0xE0080)], MARK)  # skin tones, the tags of flags
EMOJI_RANGES = [(0x2190, 0x2BFF), (0x1F000, 0x1FAFF)]


def kind(char: str, table: int) -> int:
    category, code = unicodedata.category(char), ord(char)
    if table >= 2 and code in KINDS:
        return KINDS[code]
    if table >= 2 and category in ("So", "Sm", "Cn") and any(low <= code <= high for low, high in EMOJI_RANGES):
        return EMOJI if category != "Cn" or code >= 0x1F000 else WORD
    if char.isspace():
        return SPACE
    if category in ("Cc", "Cs") or code == 0x200B:
        return GAP
    if category == "Cf" or 0xFE00 <= code <= 0xFE0F or 0xE0100 <= code <= 0xE01EF:
        return IGNORED
    if category[0] == "M":
        return MARK
    if category[0] in "PS" or any(low <= code <= high for low, high in SOLO_RANGES):
        return SOLO
    return WORD


def normal_form(char: str, table: int) -> str:
    alike = LOOKALIKES | SAME_LETTERS if table >= 2 else LOOKALIKES

    def fold(form: str) -> str:
        parts = "".join(alike.get(part, part) for part in unicodedata.normalize("NFD", char))
        for _ in range(2):
            parts = unicodedata.normalize(form, unicodedata.normalize(form, parts).casefold())  # type: ignore[arg-type]
        return "".join(alike.get(part, part) for part in parts)

    folded = fold("NFKD")
    # A sign such as the trade mark must not turn into letters that stick to its neighbour.
    spelled_sign = unicodedata.category(char)[0] == "S" and any(kind(part, table) == WORD for part in folded)
    return fold("NFD") if spelled_sign or " " in folded or len(folded) > LONGEST_REPLACEMENT else folded


def build(table: int) -> bytes:
    replacements: list[int] = []
    pages: dict[tuple[int, ...], int] = {}
    offsets = []
    for first in range(0, PAGE_COUNT * 256, 256):
        page = []
        for char in map(chr, range(first, first + 256)):
            form = char if char.isspace() else normal_form(char, table)
            entry = kind(form[0], table) | unicodedata.combining(char) << 6
            if form != char:
                entry |= len(form) << 3 | len(replacements) << 14
                replacements.extend(map(ord, form))
            page.append(entry)
        offsets.append(pages.setdefault(tuple(page), PAGE_COUNT + 256 * len(pages)))
    return array("I", [*offsets, *(entry for page in pages for entry in page), *replacements]).tobytes()


if __name__ == "__main__":
    if unicodedata.unidata_version != "14.0.0":
        sys.exit("the table is defined by Unicode 14.0: run this with Python 3.11")
    for number in (1, 2):
        path = Path(__file__).parents[1] / f"streamlr/_kernels/text/tokens{number}.bin"
        path.write_bytes(zlib.compress(build(number), 9))
