"""Delimited text, as programs and spreadsheets save it: one row a step, with or without a header."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from runner.demos.blocks import Block, Stored
from runner.demos.formats.cells import check_decimal_marks, numbers
from runner.demos.interpret.fields import read_field
from runner.demos.interpret.names import Names
from runner.errors import InputError

_TITLE_LINES = 100  # how far down the header may be
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?|\[.*\]|true|false", re.IGNORECASE)


class _Header(NamedTuple):
    known: int  # how many of the names are those of fields
    names: list[str]  # all empty if the table has no header
    line: int  # the number of lines above the first row
    delimiter: str


def holds_demonstrations(path: Path, names: Names) -> bool:
    """Whether text of unknown purpose has known columns over numbers."""
    with path.open("rb") as file:
        header = _find_header(_lines(file.read(4096))[:-1], names)
    return header is not None and header.known > 1


def read(path: Path, names: Names | None) -> Iterator[Any]:
    """With no `names`, the file is one field: its columns are joined whatever they are called."""
    lines = _lines(path.read_bytes())
    header = _find_header(lines[:_TITLE_LINES], names)
    if header is None:
        raise InputError(
            f"{path} is damaged, has no rows of numbers, or is in no known format. Save it as npz, "
            "or as CSV under a header such as obs_0,obs_1,action_0,reward,terminated,truncated."
        )
    table, rows = _parse(lines, header, path)
    bare = names is None or not any(header.names)
    titles = [name or f"column {number}" for number, name in enumerate(header.names)]
    fields = [bare or (names and names.field(title, table=True)) for title in titles]
    numeric = [number for number, field in enumerate(fields) if field and field != "episode_ids"]
    check = partial(check_decimal_marks, str(path), header.delimiter, rows)
    comma = check({titles[number]: table[number] for number in numeric})
    entries: dict[str, Stored] = {}
    for number, (title, field) in enumerate(zip(titles, fields, strict=True)):
        if field and title in entries:
            raise InputError(f"{path} is ambiguous: it has two columns '{title}'. Rename one.")
        convert = partial(numbers, table[number], f"{path}: '{title}'", rows, comma)
        if field == "episode_ids":
            convert = table[number].to_numpy
        if not (bare and any(header.names) and not header.names[number]):  # pandas' index
            entries[title] = Stored((len(rows),), np.dtype(float), convert)
    block = Block(str(path), entries, table=True, lines=rows)
    if bare:
        values = read_field(block, "", entries).values
        array = Stored(values.shape, values.dtype, lambda: values)
        block = Block(str(path), {"array": array}, table=True, lines=rows)
    yield block


def _lines(content: bytes) -> list[str]:
    return re.split(r"\r\n?|\n", str(from_bytes(content, threshold=1).best() or ""))


def _split(line: str, delimiter: str) -> list[str]:
    """A line's cells, less empty ones at its end. `numpy.savetxt` starts a header with `#`."""
    text = re.sub(r"^#+ *(?!N/A)", "", line.strip(" ")[:100_000])
    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    cells = [cell.strip() for cell in cells]
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell), default=0)]


def _find_header(lines: Sequence[str], names: Names | None) -> _Header | None:
    """Of the lines above the rows of numbers, the one with the most known names, else the last."""
    found = []
    for delimiter in ";\t|, ":
        above: list[_Header] = []
        for number, line in enumerate(lines):
            cells = _split(line, delimiter)
            # A wrong delimiter leaves the right one inside the cells.
            if not cells or ((delimiter == " " or len(cells) < 2) and re.search("[,;\t|]", line)):
                continue
            known = sum(bool(names and names.field(cell, table=True)) for cell in cells)
            count = sum(bool(_NUMBER.fullmatch(cell.strip(" ()"))) for cell in cells)
            best = max(above, key=lambda header: (header.known, len(header.names)), default=None)
            if best and best.known > 1 and known < 2 and re.search(r"\d", line):
                found.append(best)
                break
            if known or count <= len(cells) / 2 or line[0] == "#" or not (above or cells[0]):
                above.append(_Header(known, cells, number + 1, delimiter))
            elif len(cells) >= max(len(_split(each, delimiter)) for each in lines[-3:]) - 1:
                fitting = [header for header in above if len(header.names) == len(cells)]
                found.append((fitting or [_Header(0, [""] * len(cells), number, delimiter)])[-1])
                break
    return max(found, key=lambda header: (header.known, len(header.names) > 1), default=None)


def _parse(lines: list[str], header: _Header, path: Path) -> tuple[pd.DataFrame, Any]:
    """The cells as text, and the line that each row begins on. No row is lost."""
    width, sep, title = len(header.names), header.delimiter, lines[header.line - 1]
    # A spreadsheet's #N/A starts no comment. Files that were joined repeat their header.
    comment = re.compile(r'\s*"?#(?![A-Z¡/0]+[A!?]?"?\s*([,;\t| ]|$)|#*[,;\t|])|```')
    body = ["" if comment.match(line) else line.rstrip(f"{sep} ") for line in lines[header.line :]]
    body = ["" if line == title.rstrip(f"{sep} ") and header.line else line for line in body]
    try:
        table = pd.read_csv(
            io.StringIO("\n" * header.line + "\n" + "\n".join(body) + "\n"),
            **{"sep": r"\s+" if sep == " " else sep, "names": range(width + 1), "dtype": str},
            **{"na_filter": False, "skip_blank_lines": False, "skipinitialspace": True},
        )[header.line + 1 :]
    except pd.errors.ParserError as error:
        at = re.search(r"(line|row) (\d+)", str(error))
        line = int(at[2]) - (at[1] == "line") if at else 1
        raise _misshapen(path, line, "too many cells, or a quote that is never closed") from None
    table = table.apply(lambda column: column.str.strip())
    spans = np.ones(len(table), int)
    if len(table) != len(body):  # some quoted cells run over several lines
        spans += table.apply(lambda column: column.str.count("\n")).sum(axis=1).to_numpy()
    starts = header.line + 1 + spans.cumsum() - spans
    filled = (table != "").any(axis=1).to_numpy()
    if (long := (table[width] != "").to_numpy()).any():
        raise _misshapen(path, starts[long][0], "too many cells; perhaps unquoted decimal commas")
    for start, span in zip(starts[spans > 1], spans[spans > 1], strict=True):
        rows = (_split(line.replace('"', ""), sep) for line in lines[start - 1 : start - 1 + span])
        if sum(len(cells) >= width for cells in rows) > 1 and "[" not in lines[start - 1]:
            raise _misshapen(path, start, f"a stray quote, which swallows {span - 1} more lines")
    for start in starts[filled & (spans == 1) & (table[width - 1] == "").to_numpy()]:
        if sep == " " or lines[start - 1].count(sep) < width - 1:
            raise _misshapen(path, start, f"fewer than {width} cells; perhaps the file is cut off")
    return table[filled], starts[filled]


def _misshapen(path: Path, line: int, what: str) -> InputError:
    return InputError(f"{path}: line {line} has {what}. Correct or remove that line.")
