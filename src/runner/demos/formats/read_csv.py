"""Delimited text, as programs and spreadsheets save it: a header, then one row a transition."""

import csv
import io
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes

from runner.demos.blocks import Block, Stored
from runner.demos.formats.cells import Cells, labels
from runner.demos.names import Names
from runner.errors import InputError

_DELIMITERS = ",;\t| "
_TITLE_LINES = 100  # how far down the header may be
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    known: int  # how many of the names are those of fields


def looks_like_table(head: bytes, names: Names) -> bool:
    """Whether text of unknown purpose starts with known columns over numbers."""
    lines = str(from_bytes(head, threshold=1).best() or "").splitlines()
    header = _find_header(lines, names)
    if header is None or header.known < 2:
        return False
    rows = [row for row in _rows(lines[header.line :], header.delimiter) if any(row)]
    return bool(rows) and sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in rows[0]) >= 2


def read(path: Path, names: Names) -> Iterator[Block]:
    decoded = from_bytes(path.read_bytes(), threshold=1).best()
    if decoded is None:
        raise InputError(f"{path} is damaged, or in no known format. Save it as UTF-8 CSV or npz.")
    text = io.TextIOWrapper(io.BytesIO(str(decoded).encode()), encoding="utf-8")
    del decoded
    header = _find_header(list(islice(text, _TITLE_LINES)), names)
    if header is None:
        raise InputError(
            f"{path} is text, but not a table with a header. If it is CSV, name its columns in "
            "the first line, as in obs_0,obs_1,action_0,reward,terminated,truncated. JSON and "
            "HTML are not read: save the data with numpy.savez."
        )
    text.seek(0)
    columns, lines = _read_columns(islice(text, header.line, None), header, path)
    cells = Cells(str(path), lines, header.delimiter)
    entries: dict[str, Stored] = {}
    for name, column in zip(header.names, columns, strict=True):
        field = names.field(name, table=True)
        if field and name in entries:
            raise InputError(
                f"{path} is ambiguous: line {header.line} names two columns '{name}'. Rename or "
                "number them."
            )
        if field and field != "episode_ids":
            cells.note_decimal_marks(name, column)
        convert = labels if field == "episode_ids" else partial(cells.numbers, name)
        entries[name] = Stored(len(lines), np.dtype(float), partial(convert, column))
    yield Block(str(path), entries, table=True, lines=lines)


def _rows(lines: Iterable[str], delimiter: str) -> Any:
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _split(line: str, delimiter: str) -> list[str]:
    """A would-be header's cells. `numpy.savetxt` starts it with `#`."""
    cells = [cell.strip() for cell in next(_rows([line.lstrip("# ")[:100_000]], delimiter), [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_header(lines: Sequence[str], names: Names) -> _Header | None:
    """The line and delimiter that give the most known names, else the widest above the numbers."""
    candidates = []
    for delimiter in _DELIMITERS:
        data_widths = set()  # of the lines of numbers so far
        for number, line in enumerate(lines, 1):
            cells = _split(line, delimiter)
            # A wrong delimiter leaves the right one inside the cells.
            if (delimiter == " " or len(cells) < 2) and re.search(r"[,;\t|]", line):
                continue
            known = sum(names.field(cell, table=True) is not None for cell in cells if cell)
            if not known and sum(bool(_NUMBER.fullmatch(c)) for c in cells) > len(cells) / 2:
                data_widths.add(len(cells))
            elif len(cells) not in data_widths and (known or (len(cells) > 1 and not data_widths)):
                candidates.append(_Header(number, delimiter, cells, known))
    if not candidates or lines[0].lstrip().startswith(("{", "[", "<")):
        return None
    return max(candidates, key=lambda header: (header.known, len(header.names)))


def _read_columns(
    text: Iterable[str], header: _Header, path: Path
) -> tuple[list[Any], Sequence[int]]:
    """Each column's cells as Arrow strings, and the line that each row ends on."""
    width, lines = len(header.names), array("q")
    reader = _rows(text, header.delimiter)

    def data_rows() -> Iterator[list[str]]:
        for row in reader:
            # Empty rows, comments, and the headers of files that were joined together.
            if not "".join(row).strip() or row[0].startswith("#") or row[:width] == header.names:
                continue
            lines.append(header.line + reader.line_num)
            if len(row) < width or "".join(row[width:]).strip():
                cause = "is cut off" if len(row) < width else "has unquoted decimal commas"
                raise InputError(
                    f"{path}: line {lines[-1]} has {len(row)} cells, but the header on line "
                    f"{header.line} has {width}. Correct or remove that line; perhaps the file "
                    f"{cause}."
                )
            yield row[:width]

    rows = data_rows()
    chunks: list[list[Any]] = [[] for _ in range(width)]
    while batch := list(islice(rows, 2048)):
        for chunk, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            chunk.append(pa.array(cells, pa.large_string()))
    if not lines:
        raise InputError(f"{path} has a header, but no rows. Record at least one transition.")
    return [pa.concat_arrays(chunk) for chunk in chunks], lines
