"""Deciding a file's format, once, from its name and its first records."""

import re
from collections.abc import Iterator

from streamlr.errors import DataError
from streamlr.options import MAX_ROW_BYTES
from streamlr.reading import streams
from streamlr.reading.binary import npy_chunks, parquet_chunks
from streamlr.reading.jsonlines import JsonParser
from streamlr.reading.lines import DenseParser, FastTextParser, LineParser, TextParser
from streamlr.reading.records import Chunk, Origin, Piece, Request
from streamlr.reading.streams import Stream
from streamlr.reading.tables import TableParser, has_csv_header
from streamlr.system.outputs import extension
from streamlr.system.sections import a_file_of, kind_of

_EXTENSIONS = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_EXTENSIONS |= {".parquet": "parquet", ".npy": "npy"}
# Loose, so that numbers which a spreadsheet has rewritten are an error, and are not taken for words.
_DENSE_ROW = re.compile(rb"[^\t]*(?:\t-?\d+\.\d{6}|(?:\t[^\sA-DF-Za-df-z]*+(?<=[\d\x90-\x99\")-])){2,})\s*")
_JSON_ROW = re.compile(rb'\s*\{\s*(?:"[^"]*"\s*:|\}?\s*$)')
_FASTTEXT_ROW = re.compile(rb"\s*__label__|.*\s__label__\S+\s*$")


def _whole_lines(stream: Stream) -> bytes:
    head = stream.head
    return head[: head.rfind(b"\n") + 1 or None] if len(head) >= streams.HEAD_BYTES else head


def _text_format(stream: Stream, named: str | None, request: Request) -> str:
    head = _whole_lines(stream)
    lines = [line for line in head.split(b"\n", 200)[:200] if line.strip()]
    if named in ("csv", "jsonl"):
        return named
    if _FASTTEXT_ROW.match(lines[0]) and 2 * sum(bool(_FASTTEXT_ROW.match(line)) for line in lines) >= len(lines):
        return "fasttext"
    if 2 * sum(bool(_DENSE_ROW.fullmatch(line)) for line in lines[:9]) > len(lines[:9]):
        return "dense"
    if named:
        return named
    if _JSON_ROW.match(lines[0]):
        return "jsonl"
    if has_csv_header(head, request):
        return "csv"
    prefixes = [line.partition(b"\t")[0].strip() for line in lines if b"\t" in line]
    if not prefixes:
        return "text"
    if request.labels == "needed" or (len(prefixes) == len(lines) and max(map(len, prefixes)) <= 100):
        return "tsv"
    labelled = sum(prefix.decode(errors="replace") in request.known_labels for prefix in prefixes)
    if 2 * labelled > len(lines):
        return "tsv"
    if not labelled and (2 * len(prefixes) <= len(lines) or len(prefixes) == len(lines)):
        return "text"
    raise DataError(f"{stream.name}: only some lines have a tab; say whether it is --format tsv or --format text")


def _decide(stream: Stream, request: Request) -> str | None:
    """The format, or None for a file with nothing in it. A stream of text is decoded from here on."""
    head, options = stream.head, request.options
    if kind := kind_of(head):
        raise DataError(f"{stream.name} is {a_file_of(kind)}, not a file of rows")
    if extension(stream.name) == ".svm":
        raise DataError(f"{stream.name} holds hashed features for other programs; give streamlr the text")
    named = options.format or _EXTENSIONS.get(extension(stream.name))
    if named in ("parquet", "npy") or (not options.format and head.startswith((b"PAR1\x15", b"\x93NUMPY"))):
        return named if named in ("parquet", "npy") else "parquet" if head.startswith(b"PAR1") else "npy"
    stream.decode(options.encoding)
    if stream.head.startswith((b"\xff\xfe", b"\xfe\xff")) or 8 * stream.head.count(0, 0, 256) > len(stream.head[:256]):
        raise DataError(f"{stream.name}:1: this is not UTF-8 text; if it is UTF-16, pass --encoding utf-16")
    stream.look_further()
    if not stream.head.strip():
        return None if len(stream.head) < streams.HEAD_BYTES and named not in (None, "text") else named or "text"
    return options.format or ("csv" if options.delimiter else _text_format(stream, named, request))


def _line_parser(stream: Stream, format: str, request: Request) -> LineParser:
    name, head = stream.name, _whole_lines(stream)
    if len(head) > MAX_ROW_BYTES + 1 and b"\n" not in head:
        raise DataError(f"{name}:1: the row is longer than the limit of 64 MiB")
    if format in ("tsv", "csv"):
        return TableParser(name, head, format == "csv", request)
    if format == "jsonl":
        return JsonParser(name, head, request)
    if format == "dense":
        return DenseParser(name, head, request)
    if format == "fasttext":
        return FastTextParser(name, request)
    if request.labels == "needed" and head.strip():
        raise DataError(f"{name}:1: there are no labels; expected label<TAB>text, or a --format that has them")
    return TextParser(name, request)


def file_chunks(piece: Piece, request: Request, temp_dir: str | None) -> Iterator[Chunk]:
    with Stream(piece.path, prompt=request.labels == "ignored", temp_dir=temp_dir) as stream:
        format = _decide(stream, request)
        if format in ("parquet", "npy"):
            yield from (parquet_chunks if format == "parquet" else npy_chunks)(stream, request)
        elif format and stream.head:
            parser = _line_parser(stream, format, request)
            if piece.stop is not None:
                stream.restrict(piece.start, piece.stop)
            yield from parser.chunks(stream, Origin(stream.name, piece.start), request)


def split_file(path: str, request: Request, piece_bytes: int) -> list[Piece]:
    """Pieces that can be read apart. Only uncompressed lines can be: a line break in CSV may lie inside quotes."""
    with Stream(path) as stream:
        format = _decide(stream, request)
        if format in (None, "parquet", "npy") or not stream.is_plain or not stream.head:
            return [Piece(path)]
        parser = _line_parser(stream, format, request)
        if parser.quoted_delimiter:
            return [Piece(path)]
    with open(path, "rb") as file:
        edges, size = [0], file.seek(0, 2)
        file.seek(0)
        for _ in range(parser.first_line):
            file.readline(MAX_ROW_BYTES + 2)
        while file.seek(piece_bytes, 1) < size and file.readline(MAX_ROW_BYTES + 2).endswith(b"\n"):
            edges.append(file.tell())
    return [Piece(path, start, stop) for start, stop in zip(edges, [*edges[1:], size], strict=True) if start < stop]
