"""Which delimiter, quotes and escapes split a sample into a table."""

import re
from collections import Counter
from typing import NamedTuple

from streamlr._kernels.reading.fields import split_record
from streamlr._kernels.reading.records import Status, find_records
from streamlr.errors import DataError
from streamlr.options import MAX_COLUMNS
from streamlr.reading.advice import UnclearError
from streamlr.reading.columns import holds_labels
from streamlr.reading.headers import count_names, first_full_row, is_unusual_header, named_header
from streamlr.reading.layout import Dialect
from streamlr.reading.records import Request
from streamlr.reading.runs import LONG_ROW
from streamlr.reading.samples import SAMPLE_ROWS, Sample, Table

_USUAL_DELIMITERS = ",;\t|"
_DELIMITER_LINE = re.compile(rb'"?sep=(.)"?\r?(?:\n|$)')  # which Excel reads above a CSV file
_MOST_RECORDS = 1 << 14


class Record(NamedTuple):
    number: int  # from 0, with the blank ones
    written: bytes  # with its ending
    cells: list[str]  # stripped
    quoted: list[int]
    is_broken: bool


class Split(NamedTuple):
    """A sample's first records that are not blank, under one dialect."""

    dialect: Dialect
    records: list[Record]

    @property
    def rows(self) -> list[list[str]]:
        return [record.cells for record in self.records]

    def usual_width(self) -> tuple[int, float]:
        """The commonest number of fields, the smaller in a tie, and the share of the records that have it."""
        widths = Counter(sorted(len(record.cells) for record in self.records if not record.is_broken))
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        return width, count / max(1, len(self.records))

    def table(self) -> Table:
        return Table.of(self.rows, max(map(len, self.rows[:5]), default=1))


def split_sample(sample: Sample, dialect: Dialect, only_quoted: bool = False) -> Split:
    found, offsets, _ = find_records(sample.data, sample.is_whole, _MOST_RECORDS, dialect)
    filler, records = b" \t\r\x1a" + dialect.delimiter.encode(), []
    for number, line in enumerate(found):
        is_preamble = number == 0 and declared_delimiter(line) is not None
        if is_preamble or not line.strip(filler) or line == LONG_ROW or (only_quoted and b'"' not in line):
            continue
        fields, quoted, status = split_record(line, dialect, MAX_COLUMNS + 1)
        cells = [field.decode(errors="replace").strip() for field in fields]
        written = sample.data[offsets[number] : offsets[number + 1]]
        records.append(Record(number, written, cells, quoted, status != Status.FINE))
        if len(records) == SAMPLE_ROWS:
            break
    return Split(dialect, records)


def declared_delimiter(data: bytes) -> str | None:
    match = _DELIMITER_LINE.match(data) if b"sep=" in data[:5] else None
    return match[1].decode() if match and match[1].isascii() and match[1] not in b'"\r' else None


def _has_bare_quote(record: Record) -> bool:
    """No writer of CSV leaves a quote in a cell that it does not quote."""
    return any('"' in cell and index not in record.quoted for index, cell in enumerate(record.cells))


def _swallows_rows(record: Record, raw: Split) -> bool | None:
    """Whether the lines of this quoted record are rows in their own right. None where they could be."""
    lines = [line.split(raw.dialect.delimiter) for line in record.written.decode(errors="replace").strip().split("\n")]
    if len(lines) == 1 or len(record.cells) == 1 or any(len(line) < len(record.cells) for line in lines):
        return False
    first_cells = Counter(row[0] for row in raw.rows if row[0] and '"' not in row[0])
    return True if any(first_cells[line[0].strip()] > 1 for line in lines[1:]) and b'""' not in record.written else None


def tsv_quotes(sample: Sample, dialect: Dialect, request: Request) -> bool | None:
    """Spreadsheets, pandas and R quote TSV as CSV; most other programs write quotes as they stand in the text."""
    if b'"' not in sample.data:
        return None
    quoting = dialect._replace(quotes=True)
    records = split_sample(sample, quoting, only_quoted=True).records
    if (
        records
        and records[0].number == 0
        and not records[0].is_broken
        and len(records[0].quoted) == len(records[0].cells) > 1
    ):
        return True
    tidy = [record for record in records if not record.is_broken and not _has_bare_quote(record)]
    if len(tidy) < len(records):
        doubling = sum('"' in record.cells[index] for record in tidy for index in record.quoted)
        return doubling > len(records) - len(tidy)
    if not records:
        return None
    raw = split_sample(sample, dialect._replace(quotes=False))
    verdicts = {_swallows_rows(record, raw) for record in records}
    if True in verdicts:
        return False
    if verdicts == {None} and not (request.trained and request.trained.dialect == quoting):
        cause = f"{sample.file.name}: a quote opens on one line and closes on another, which may be one row or several"
        raise UnclearError(cause, [{"quotes": True}, {"quotes": False}], raw.table())
    needs_quotes = re.compile(rb'""|"[^"]*[\t\r\n][^"]*"')
    rows = split_sample(sample, quoting).records
    has_quoted_column = bool(set.intersection(*(set(record.quoted) for record in rows)))
    if has_quoted_column or any(needs_quotes.search(record.written) for record in records):
        return True
    return None


def escape_of(sample: Sample, dialect: Dialect, request: Request) -> str | None:
    """The escape character is never guessed: it is given, or the model's in a file of the same kind."""
    trained = request.trained
    remembered = trained.dialect.escape if trained and trained.dialect else None
    escaping = dialect._replace(escape=remembered or "\\")
    escaped_quote = f'{escaping.escape}"'

    def faults(split: Split) -> int:
        bare = (cell for r in split.records for index, cell in enumerate(r.cells) if index not in r.quoted)
        return sum(record.is_broken for record in split.records) + sum(escaped_quote in cell for cell in bare)

    plain_faults = escaping_faults = 0
    if escaped_quote.encode() in sample.data:
        plain_faults, escaping_faults = (faults(split_sample(sample, one, True)) for one in (dialect, escaping))
    if plain_faults > escaping_faults and not remembered:
        cause = f"{sample.file.name} escapes its quotes with a backslash, which is not how CSV is usually written"
        raise UnclearError(cause, [{"escape": "\\"}], split_sample(sample, escaping).table())
    if trained and remembered and plain_faults == escaping_faults:
        return remembered if split_sample(sample, escaping).usual_width()[0] == trained.width else None
    return remembered if plain_faults > escaping_faults else None


def _evidence(split: Split, request: Request) -> tuple[int, float]:
    """For a delimiter: the names that it finds in a header, then the share of the rows that it splits alike."""
    rows = split.rows
    width, share = split.usual_width()
    header = None if request.options.header is False else named_header(rows, request)
    if header is not None:
        return count_names(rows[header], request) + (len(rows[header]) > 1), share
    if width == 1 or share <= 0.5 or split.dialect.delimiter not in _USUAL_DELIMITERS:
        return 0, 0
    return 0, share


def _candidates(sample: Sample, request: Request) -> list[str]:
    """The usual delimiters, the model's, and any other sign that stands between the names of a header."""
    first_line = sample.data[:1000].partition(b"\n")[0].decode(errors="replace")
    trained = request.trained.dialect.delimiter if request.trained and request.trained.dialect else ""
    signs = "".join(re.findall(r"[:~^!#$%&*+=@\x01-\x08\x1c-\x1f]", first_line))
    present = [
        sign for sign in dict.fromkeys(_USUAL_DELIMITERS + trained.strip() + signs) if sign.encode() in sample.data
    ]
    return list(dict.fromkeys([",", *present]))


def csv_split(sample: Sample, request: Request, escape: str | None) -> Split:
    """The sample under the delimiter with the best evidence."""
    quotes = request.options.quotes is not False
    splits = [split_sample(sample, Dialect(sign, quotes, escape)) for sign in _candidates(sample, request)]
    scores = [_evidence(split, request) for split in splits]
    best = [split for split, score in zip(splits, scores, strict=True) if score == max(scores)]
    names, share = max(scores)
    if len(best) > 1 and not names:  # the model's labels can settle a tie
        columns = ((split, split.table().cells(column)) for split in best for column in (0, 1))
        labelled = [split for split, cells in columns if holds_labels(cells, request)]
        best = labelled if len(labelled) == 1 else best
    if len(best) > 1 and share and len(best[0].rows[0]) > 1 and best[0].rows != best[1].rows:
        choices = [{"delimiter": split.dialect.delimiter} for split in best]
        raise UnclearError(f"{sample.file.name} could be split at more than one sign", choices, best[0].table())
    return best[0]


def is_evidently_csv(sample: Sample, request: Request) -> bool:
    """For a file whose name does not say so. Sentences have commas too, so it takes more than rows that split alike."""
    options, labels = request.options, set(request.known_labels)
    for sign in _candidates(sample, request):
        split = split_sample(sample, Dialect(sign, True))
        rows, (width, share) = split.rows, split.usual_width()
        if sign == "\t" or not rows:
            continue
        header = None if options.header is False else named_header(rows, request)
        if header is not None and len(rows[header]) > 1 and all(len(name.split()) <= 3 for name in rows[header]):
            return True
        if width == 1 or share < 1 or b"\t" in split.records[0].written.partition(sign.encode())[0]:
            continue
        if options.text_column or options.label_column or options.header:
            return True
        is_tight = all(
            f"{sign} ".encode() not in record.written[: len(record.cells[0]) + 4] for record in split.records
        )
        if (
            is_tight
            and len(rows) > 2
            and is_unusual_header(rows, first_full_row(rows), sample.is_whole, ()) is not False
        ):
            return True
        if is_tight and any(all(row[index] in labels for row in rows) for index in range(width)):
            return True
    return False


def expect_plain_table(sample: Sample, split: Split) -> None:
    name, first = sample.file.name, split.records[0]
    if max(map(len, split.rows)) > MAX_COLUMNS:
        raise DataError(f"{name} has more than {MAX_COLUMNS:,} columns, the limit")
    enclosed = [cell for cell in first.cells if len(cell) > 1 and cell[0] == cell[-1] == "'"]
    if split.dialect.quotes and len(enclosed) == len(first.cells) > 1 and not first.quoted:
        raise UnclearError(f"{name} has its cells in single quotes; save it with double ones", [], split.table())
