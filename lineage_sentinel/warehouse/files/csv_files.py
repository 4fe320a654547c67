"""Reads CSV strictly: pandas would pad short rows, take `NA` for null, and round long ids."""

import codecs
import csv
import io
import re
from pathlib import Path

import pandas as pd

from lineage_sentinel.config.spelling import THOUSANDS
from lineage_sentinel.model.errors import UsageError

DELIMITERS = ",;\t|"
INTEGER = r"[+-]?(?:0|[1-9][0-9]*)"  # 007 is a code
NUMBER = rf"(?:{INTEGER}(?:\.[0-9]*)?|[+-]?\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
WITH_POINT = rf"{NUMBER}|{THOUSANDS}"  # 1,234.5
WITH_COMMA = rf"(?:{INTEGER}|[+-]?[1-9][0-9]{{0,2}}(?:[.\s][0-9]{{3}})+)(?:,[0-9]+)?"  # 1.234,5
_LONGEST_HEADER = 2**18  # bytes

csv.field_size_limit(2**31 - 1)


def read_csv(files: dict[Path, dict[str, str]]) -> pd.DataFrame:
    """Each file comes with the columns that its folders' names add. An empty cell is null."""
    frames, delimiters = [], set()
    for file, keys in files.items():
        text, delimiter = _with_delimiter(file, _read_text(file))
        frame = _read_cells(file, text, delimiter)
        frames.append(frame.assign(**{key: keys[key] for key in keys if key not in frame}))
        delimiters.add(delimiter)
    whole = pd.concat(frames, ignore_index=True)
    decimal_comma = delimiters != {","}
    return pd.DataFrame({name: _typed(whole[name], decimal_comma) for name in whole.columns})


def read_header(file: Path) -> list[str]:
    """From the start of the file alone."""
    with file.open("rb") as opened:
        data = opened.read(_LONGEST_HEADER)
    text, delimiter = _with_delimiter(file, _plain(data.decode(_encoding(data), "replace")))
    return list(_read_cells(file, text.lstrip("\n").partition("\n")[0], delimiter).columns)


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if data[:2].count(0) == 1:  # UTF-16 with no byte order mark
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"


def _read_text(file: Path) -> str:
    try:
        data = file.read_bytes()
        encoding = _encoding(data)
        text = data.decode(encoding)
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UsageError(
            f"{file} line {line} is not {encoding.upper()} text: save the file as UTF-8"
        ) from None
    return _plain(text)


def _plain(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _with_delimiter(file: Path, text: str) -> tuple[str, str]:
    if "\0" in text:
        raise UsageError(f"{file} is not UTF-8 text: save the file as UTF-8")
    if declared := re.match(rf"sep=([{DELIMITERS}])(?=\n)", text):  # for Excel
        return text[declared.end() :], declared[1]
    first = re.sub(r'"[^"]*"', "", text[:100_000].lstrip("\n")).partition("\n")[0]
    return text, max(DELIMITERS, key=first.count)


def _read_cells(file: Path, text: str, delimiter: str) -> pd.DataFrame:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = []
    try:
        header = [name.strip() for name in next(filter(None, reader), [])]
        for row in reader:
            if len(row) == len(header):
                rows.append([cell or None for cell in row])
            elif len(header) == 1 and not row:
                rows.append([None])
            elif "".join(row).strip():
                raise UsageError(
                    f"{file} line {reader.line_num} has {len(row)} fields,"
                    f" but its header has {len(header)}"
                )
    except csv.Error as error:
        raise UsageError(f"{file} line {reader.line_num} is not valid CSV: {error}") from None
    return _named(file, pd.DataFrame(rows, columns=header, dtype=object))


def _named(file: Path, frame: pd.DataFrame) -> pd.DataFrame:
    """Drops the unnamed columns that are not data: pandas' index, and trailing delimiters."""
    kept = [at for at, name in enumerate(frame.columns) if name or not _is_filler(frame, at)]
    frame = frame.iloc[:, kept]
    if not kept or not all(frame.columns) or frame.columns.has_duplicates:
        raise UsageError(f"{file} must start with a header that names each column once")
    return frame


def _is_filler(frame: pd.DataFrame, at: int) -> bool:
    cells = frame.iloc[:, at].dropna()
    return bool(cells.empty or (at == 0 and cells.str.isdecimal().all()))


def _typed(cells: pd.Series, decimal_comma: bool) -> pd.Series:
    texts = cells.dropna().astype(str).str.strip().str.replace("\N{MINUS SIGN}", "-")
    present = _without_marks(texts, decimal_comma)
    if present.str.fullmatch(INTEGER).all():
        numbers = [int(cell) for cell in present]
        if all(-(2**63) <= number < 2**63 for number in numbers):
            return pd.Series(numbers, present.index, dtype="Int64").reindex(cells.index)
    elif present.str.fullmatch(NUMBER).all():
        return present.astype(float).reindex(cells.index)
    return cells


def _without_marks(cells: pd.Series, decimal_comma: bool) -> pd.Series:
    """Left as text, `1,234.5` would count as 1 in a rule's SQL."""
    if not cells.str.contains(",", regex=False).any():
        return cells
    with_point = cells.str.fullmatch(f"(?:{WITH_POINT})").all()
    with_comma = decimal_comma and cells.str.fullmatch(WITH_COMMA).all()
    if with_point and with_comma:
        raise UsageError(
            f"the comma in column {cells.name} could mark thousands or decimals: "
            "write its numbers like 1234.5"
        )
    if with_comma:
        return cells.str.replace(r"[.\s]", "", regex=True).str.replace(",", ".")
    return cells.str.replace(",", "") if with_point else cells
