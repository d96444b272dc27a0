"""Delimited text, as programs and spreadsheets save it, with or without a header."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from runner.demos.blocks import Block, Stored, read_text
from runner.demos.formats.read_arrow import to_array
from runner.demos.interpret.fields import read_field
from runner.demos.interpret.names import Names
from runner.errors import InputError

# What stands for a value, if a damaged one, and so is no column's title.
_NUMBER = re.compile(
    r"(?i)[-+−]?([\d.,]+(e[-+]?\d+)?|inf|nan)|[^a-z]*\d\.\d[^a-z]*"
    r"|\[.*\]|true|false|#?(n/a|[\w/]+[!?])"
)
_NUMBERED = re.compile(r",?0[,;\t]1\b[\d,;\t]*\n.*\d\.\d")  # pandas' header for unnamed columns
# Spreadsheets write truth values in their user's language.
_WORDS = {
    "1": "true|yes|t|y|wahr|vrai|verdadero|vero|waar|verdadeiro",
    "0": "false|no|f|n|falsch|faux|falso|onwaar",
    "nan": "|na|n/a|#n/a|null|none",
}
_DECIMAL = "[-+−]?[\\d{}' \xa0\u202f]*[{}]\\d+(?:[eE][-+]?\\d+)?"
# Thousands are grouped beyond doubt only by spaces, or before the other mark.
_GROUPED = r"[-+]?\d{1,3}(?:(?:,\d{3})+\.\d+|(?:\.\d{3})+,\d+|(?:[ ']\d{3})+(?:[.,]\d+)?)"


def holds_demonstrations(path: Path, names: Names) -> bool:
    """Whether text of unknown purpose has a column of observations over numbers."""
    found = _find_table(read_text(path, 4096).split("\n"), names)
    return bool(found) and any(names.field(title, True) == "observations" for title in found[2])


def read(path: Path, names: Names | None) -> Iterator[Block]:
    """With no `names`, the file is one field: its columns are joined whatever they are called."""
    lines = read_text(path).split("\n")
    if not (found := _find_table(lines[:100], names)):
        raise InputError(f"{path} is in no known format, or has no rows. Save it as CSV or npz.")
    above, sep, titles = found
    alike = [path] if names else path.parent.glob(f"[!.]*{path.suffix}")
    if not any(titles) and any(_NUMBERED.match(read_text(each, 4096)) for each in alike):
        above, titles = above + 1, _split(lines[above], sep)
    table, rows = _parse(lines, above, sep, len(titles), path)
    bare = names is None or all(title.isdigit() for title in titles if title)
    # A column with no title among others that have one is pandas' index.
    columns = [(t or f"column {n}", table[n]) for n, t in enumerate(titles) if t or not any(titles)]
    fields = {title: bare or (names and names.field(title, True)) for title, _ in columns}
    numeric = {t: cells for t, cells in columns if fields[t] and fields[t] != "episode_ids"}
    comma, entries = _has_decimal_comma(numeric, str(path), sep, rows), {}
    for title, cells in columns:
        if fields[title] and title in entries:
            raise InputError(f"{path} is ambiguous: it has two columns '{title}'. Rename one.")
        convert = partial(_numbers, cells, f"{path}: '{title}'", rows, comma)
        convert = cells.to_numpy if fields[title] == "episode_ids" else convert
        entries[title] = Stored((len(rows),), np.dtype(float), convert)
    if bare:
        values = read_field(Block(str(path), entries, lines=rows), "", entries).values
        entries = {"array": Stored(values.shape, values.dtype, lambda: values)}
    yield Block(str(path), entries, table=True, lines=rows)


def _split(line: str, sep: str) -> list[str]:
    """A line's cells, less empty ones at its end. `numpy.savetxt` starts a header with `#`."""
    text = line.removeprefix("#").lstrip(" ").rstrip(f"{sep} ")[:100_000]
    return [cell.strip() for cell in next(csv.reader([text], delimiter=sep, skipinitialspace=True))]


def _find_table(lines: list[str], names: Names | None) -> Any:
    """The number of lines above the rows, the delimiter, and the titles, which may be empty."""
    best, found = 1, None
    for sep in ";\t|, ":
        # A wrong delimiter leaves the right one inside the cells.
        own = [(sep != " " and sep in line) or not re.search("[,;\t|]", line) for line in lines]
        rows = {n: _split(line, sep) for n, line in enumerate(lines) if own[n] and line.strip()}
        counts = {n: sum(bool(_NUMBER.fullmatch(c)) for c in rows[n]) for n in rows}
        data = [n for n in rows if counts[n] > len(rows[n]) / 2 and lines[n][:2] != "# "]
        for n, cells in rows.items():
            known = sum(bool(names and names.field(cell, True)) for cell in cells)
            if known > best and re.search(r"\d", "".join(lines[n + 1 :])):
                best, found = known, (n + 1, sep, cells)
        if not found and data and (sep == " " or sep in lines[data[-1]]):
            width = len(rows[data[-1]])
            first = next(n for n in data if len(rows[n]) == width)
            titled = len(rows.get(first - 1, ())) == width and lines[first - 1][0] != "#"
            found = first, sep, rows[first - 1] if titled else [""] * width
    return found


def _parse(lines: list[str], above: int, sep: str, width: int, path: Path) -> tuple[Any, Any]:
    """The cells as text, and the line that each row begins on. No row is lost."""

    def refusal(line: int, what: str) -> InputError:
        return InputError(f"{path}: line {line} has {what}. Correct or remove that line.")

    def kept(line: str) -> bool:
        """A spreadsheet's #N/A starts no comment. Files that were joined repeat their header."""
        error = re.match(r"#[^\s\d.-]", line) and line.count(sep) >= width - 1
        repeated = above and line == lines[above - 1] and re.search("[a-zA-Z]{2}", line)
        return not repeated and bool(error or not line.lstrip(' "').startswith(("#", "```")))

    body = [line.rstrip(f"{sep} ") * kept(line) for line in lines[above:]]
    options: Any = {"na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    text, pattern = io.BytesIO("\n".join(["", *body, ""]).encode()), sep.replace(" ", r"\s+")
    try:
        table = pd.read_csv(text, sep=pattern, names=range(width), dtype=str, **options)[1:]
    except pd.errors.ParserError as error:
        line = above + int(re.findall(r"(?:line|row) (\d+)", str(error))[0])
        if "EOF" in str(error):
            raise refusal(line, "a quote that is never closed") from None
        raise refusal(line - 1, "too many cells, perhaps from unquoted decimal commas") from None
    spans = np.ones(len(table), int)
    if len(table) != len(body):  # some quoted cells run over several lines
        spans += table.apply(lambda column: column.str.count("\n")).sum(axis=1).to_numpy()
    table, starts = table.apply(lambda column: column.str.strip()), above + spans.cumsum() - spans
    filled = (table != "").any(axis=1).to_numpy()
    odd = (spans > 1) | (filled & (table[width - 1] == "").to_numpy())
    for start, span in zip(starts[odd], spans[odd], strict=True):
        whole = sum(line.count(sep) >= width - 1 for line in lines[start : start + span])
        if whole > 1:
            raise refusal(start + 1, f"a stray quote, which swallows {span - 1} more lines")
        if span == 1 and (sep == " " or not whole):
            raise refusal(start + 1, f"fewer than {width} cells; perhaps the file is cut off")
    return table[filled], starts[filled] + 1


def _has_decimal_comma(columns: dict[str, Any], where: str, sep: str, lines: Any) -> bool:
    """A file has one decimal mark throughout."""
    seen, clear = dict[str, str](), sep == ";"
    for mark, other in (",.", ".,"):
        for name, cells in columns.items() if mark == "," or seen else ():
            if (marked := cells.str.fullmatch(_DECIMAL.format(other, mark))).any():
                row = marked.argmax()
                seen.setdefault(mark, f"'{name}' is {cells.iloc[row]} at line {lines[row]}")
                clear |= not cells[marked].str.fullmatch(r"[-+−]?[1-9]\d{0,2},\d{3}").all()
    if seen and ("." in seen or not clear):
        raise InputError(
            f"{where} is ambiguous: {', and '.join(seen.values())}, so a comma or a point may "
            "separate thousands. Save it with one decimal mark and no thousands separators."
        )
    return bool(seen)


def _numbers(cells: Any, what: str, lines: Any, comma: bool) -> np.ndarray:
    """Floats, or else the text, for the caller to name the cell that is no number."""
    with suppress(pa.ArrowInvalid):
        return to_array(pa.array(cells).cast(pa.float64()), what)
    text = cells.str.normalize("NFKC").str.replace("−", "-")
    if text[:1].str.match(r"\[|\(.*(?:, |,\))").all():  # how pandas writes a column of arrays
        vectors = text.str.lower().str.replace(r"[\[\](),]", " ", regex=True).str.split()
        text = to_array(pa.array(vectors), what, lines)
        return np.where(text == "true", "1", np.where(text == "false", "0", text))
    grouped = text.str.replace("[. ']" if comma else "[, ']", "", regex=True)
    text = text.mask(text.str.fullmatch(_GROUPED), grouped).str.replace(",", "." if comma else ",")
    for value, words in _WORDS.items():
        text = text.mask(text.str.lower().isin(words.split("|")), value)
    return text.to_numpy(object)
