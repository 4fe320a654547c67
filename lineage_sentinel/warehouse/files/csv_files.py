"""Has DuckDB read CSV files, strictly and as text. Left to guess, it would skip lines that do not
fit, and judge a column's type by its first rows."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TextIO

import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters.base import ANY_TYPE
from lineage_sentinel.warehouse.files.csv_numbers import typed_columns
from lineage_sentinel.warehouse.files.folders import Folder
from lineage_sentinel.warehouse.files.scratch import Scratch, identifier, literal
from lineage_sentinel.warehouse.files.stored import DataFile, require_readable
from lineage_sentinel.warehouse.files.views import FILE, FileRows, require_distinct

_DELIMITERS = ",;\t|"
_CHUNK = 2**20  # characters
_LONGEST_LINE = 2**23  # bytes
_BLANK_LINE = re.compile(r"\n[ \t]+(?=\n|\Z)")
_LINE_OF_SPACES = re.compile(r"\n +(?=\n|\Z)")
_QUOTED = re.compile(rf'((?:^|[{_DELIMITERS}]) *)"(?:[^"]|"")*+"')
_OPENING_QUOTE = re.compile(rf'(?:^|[{_DELIMITERS}]) *"')  # elsewhere it is a letter: size"
_YEAR = re.compile(r"(19|20)\d\d")
_WORD = re.compile(r"(?!(?i:na|nan|null|none)$)[^\W\d][\w ()%-]*")
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # what stands for a byte that could not be decoded
_NEEDS_HEADER = "must start with a header that names each column once"
_MAY_BE_A_ROW = f"{_NEEDS_HEADER}: its first line begins with a number or a date, as a row would"


class _Header(NamedTuple):
    names: list[str]  # some may be empty
    delimiter: str
    lines: int  # up to its end
    is_spaced: bool  # as in `id, amount`


def read_names(folder: Folder, path: str) -> list[str]:
    with _text_of(folder, path) as text:
        return [name for name in _header(path, text).names if name]


def read_csv(
    scratch: Scratch, folder: Folder, files: Sequence[DataFile], name: str, dates: str | None
) -> FileRows:
    """Into a table, so that each is parsed once. `dates` names a column that is to hold them."""
    require_readable(files)
    table, delimiters = f"sentinel_csv_{name}", set()
    columns: dict[str, str] = {}  # by their names in lower case
    scratch.run(f"create table {table} ({FILE} integer)")
    for place, file in enumerate(files):
        copy = scratch.place / "rows.csv"
        header = _copy_rows(folder, file.path, copy)
        cells = _cells(header, file)
        for column in cells:
            if column.lower() not in columns:
                columns[column.lower()] = column
                scratch.run(f"alter table {table} add {identifier(column)} varchar")
        selected = ", ".join(f"{cell} as {identifier(column)}" for column, cell in cells.items())
        reader = _reader(copy, header)
        with _naming_the_line(file.path, header):
            _check_header(scratch, file.path, header, reader)
            scratch.run(
                f"insert into {table} by name select {place} as {FILE}, {selected} from {reader}"
            )
        copy.unlink()
        delimiters.add(header.delimiter)
    typed, unclear = typed_columns(scratch, table, list(columns.values()), delimiters, dates)
    schema = dict.fromkeys(columns.values(), ANY_TYPE)  # a guessed type would come and go
    query = f"select {', '.join(typed)}, {FILE} from {table}"
    return FileRows(query, schema, unclear=unclear)


@contextmanager
def _text_of(folder: Folder, path: str) -> Iterator[TextIO]:
    """DuckDB must be told of UTF-16, and knows one byte order. Python's codecs know them all."""
    with folder.open(path) as opened:
        encoding = json.detect_encoding(opened.read(4))
        opened.seek(0)
        try:
            yield io.TextIOWrapper(opened, encoding, errors="surrogateescape")
        except UnicodeDecodeError as error:
            raise UsageError(
                f"{path} is not {error.encoding.upper()} text: save the file as UTF-8"
            ) from None


def _copy_rows(folder: Folder, path: str, copy: Path) -> _Header:
    with _text_of(folder, path) as text, copy.open("w", encoding="utf-8") as written:
        header = _header(path, text)
        lines = header.lines
        blank = _LINE_OF_SPACES if header.delimiter == "\t" else _BLANK_LINE
        while chunk := text.read(_CHUNK) + text.readline():
            _require_text(path, chunk, lines)
            lines += chunk.count("\n")
            written.write(blank.sub("\n", f"\n{chunk}")[1:])
    return header


def _require_text(path: str, chunk: str, lines_before: int) -> None:
    if found := _NOT_TEXT.search(chunk):
        line = lines_before + chunk.count("\n", 0, found.start()) + 1
        if found[0] == "\0":
            raise UsageError(
                f"{path} line {line} holds a NUL byte, so it is damaged or is not text"
            )
        raise UsageError(f"{path} line {line} is not UTF-8 text: save the file as UTF-8")


def _header(path: str, text: TextIO) -> _Header:
    line, lines, delimiter = "", 0, ""
    while not line.strip() or _OPENING_QUOTE.search(_without_quoted(line)):
        more = text.readline(_CHUNK).lstrip("\ufeff")
        if not more or len(line) > _CHUNK:
            raise UsageError(f"{path} {_NEEDS_HEADER}")
        _require_text(path, more, lines)
        line, lines = (line if line.strip() else "") + more, lines + 1
        if declared := re.fullmatch(rf"sep=([{_DELIMITERS}])\n", line):  # for Excel
            line, delimiter = "", declared[1]
    bare = _without_quoted(line)
    delimiter = delimiter or max(_DELIMITERS, key=bare.count)
    try:
        [names] = csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True)
    except csv.Error:
        raise UsageError(f"{path} {_NEEDS_HEADER}") from None
    names = [name.strip() for name in names]
    if not any(names):
        raise UsageError(f"{path} {_NEEDS_HEADER}")
    if _is_data(names) and not (_YEAR.fullmatch(names[0]) and any(map(_WORD.fullmatch, names))):
        raise UsageError(f"{path} {_MAY_BE_A_ROW}")
    require_distinct(filter(None, names), path)
    return _Header(names, delimiter, lines, f"{delimiter} " in bare)


def _without_quoted(line: str) -> str:
    return _QUOTED.sub(r"\1_", line)


def _is_data(names: list[str]) -> bool:
    """Names that count up, as years and pandas' unnamed columns do, are a header."""
    if len(names) > 1 and all(name.isdecimal() for name in names):
        return any(int(after) != int(before) + 1 for before, after in pairwise(names))
    return names != ["0"] and re.fullmatch(r"-?\d[\d.:T /+Z-]*", names[0]) is not None


def _reader(copy: Path, header: _Header) -> str:
    columns = ", ".join(f"c{place}: 'varchar'" for place in range(len(header.names)))
    return (
        f"read_csv({literal(str(copy))}, auto_detect = false, header = false,"
        f" columns = {{{columns}}}, delim = {literal(header.delimiter)},"
        """ quote = '"', escape = '"', strict_mode = true, hive_partitioning = false,"""
        f" max_line_size = {_LONGEST_LINE}, buffer_size = {2 * _LONGEST_LINE})"
    )


def _cells(header: _Header, file: DataFile) -> dict[str, str]:
    form = "nullif(ltrim(c{}, ' '), '')" if header.is_spaced else "c{}"
    cells = {name: form.format(place) for place, name in enumerate(header.names) if name}
    own = set(map(str.lower, cells))
    return cells | {
        key: literal(text) for key, text in file.values.items() if key.lower() not in own
    }


def _check_header(scratch: Scratch, path: str, header: _Header, reader: str) -> None:
    """A title above the real header would pass for a header with few names. Columns that have no
    name may only be pandas' index, or what trailing delimiters leave."""
    signs = [
        f"bool_or(not regexp_full_match(c{place}, '{'[0-9]*' if place == 0 else ' *'}'))"
        for place, name in enumerate(header.names)
        if not name
    ]
    if len(header.names) == 1:
        signs += [f"bool_and(contains(c0, {literal(mark)}))" for mark in _DELIMITERS[1:]]
    if signs and any(scratch.run(f"select {', '.join(signs)} from {reader}")[0]):
        raise UsageError(f"{path} {_NEEDS_HEADER}")
    if _is_data(header.names):  # it begins with a year: only a word above numbers shows a header
        are_numbers = ", ".join(
            f"bool_and(regexp_full_match(c{place}, ' *[+-]?[0-9][0-9., ]*'))"
            for place, name in enumerate(header.names)
            if _WORD.fullmatch(name)
        )
        if not any(scratch.run(f"select {are_numbers} from {reader}")[0]):
            raise UsageError(f"{path} {_MAY_BE_A_ROW}")


@contextmanager
def _naming_the_line(path: str, header: _Header) -> Iterator[None]:
    """DuckDB's own message quotes the line's cells."""
    try:
        yield
    except sa.exc.DBAPIError as error:
        message = str(error.orig)
        if not (line := re.search(r"CSV Error on Line: (\d+)", message)):
            if "CSV" not in message:
                raise
            raise UsageError(f"{path} is not valid CSV: look for a stray quote") from None
        cause = "is not valid CSV: a quote is not closed, or is not doubled within a cell"
        if found := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
            count = found[2] if int(found[2]) < int(found[1]) else f"over {found[1]}"
            cause = f"has {count} fields, but its header has {found[1]}"
        elif "Maximum line size" in message:
            cause = f"is longer than {_LONGEST_LINE >> 20} MiB, or has a quote that is not closed"
        raise UsageError(f"{path} line {header.lines + int(line[1])} {cause}") from None
