"""The text of a table's cells as numbers."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runner.demos.formats.arrow import flattened, to_array
from runner.errors import InputError

# Spreadsheets write truth values in their user's language.
_WORDS = {
    "1": "true yes t y wahr vrai verdadero vero waar verdadeiro",
    "0": "false no f n falsch faux falso onwaar",
    "nan": "na n/a #n/a null none",
}
_WITH_POINT = r"^\s*[-+−]?[\d,' \x{a0}\x{202f}]*\.\d+([eE][-+]?\d+)?\s*$"
_WITH_COMMA = r"^\s*[-+−]?[\d.' \x{a0}\x{202f}]*,\d+([eE][-+]?\d+)?\s*$"
# Thousands are grouped beyond doubt only by spaces, or before the other mark.
_GROUPED = r"^[-+]?\d{1,3}((,\d{3})+\.\d+|(\.\d{3})+,\d+|([ ']\d{3})+([.,]\d+)?)$"
_VECTOR = re.compile(r"\[|\(.*(, |,\))")  # (0.5) alone is a spreadsheet's negative number
_LIKE_THOUSANDS = r"^\s*[-+−]?[1-9]\d{0,2},\d{3}\s*$"


def labels(column: Any) -> np.ndarray:
    """A number for each distinct text, and NaN for an empty cell."""
    text = pc.utf8_trim_whitespace(column)
    return to_array(pc.if_else(pc.equal(text, ""), None, text).dictionary_encode().indices, "")


class Cells:
    """Converts the columns of one file, which has one decimal mark throughout."""

    def __init__(self, where: str, lines: Sequence[int], delimiter: str) -> None:
        self._where, self._lines = where, lines
        self._point: str | None = None  # the first cell that was seen with each mark
        self._comma: str | None = None
        self._comma_is_decimal = delimiter == ";"

    def note_decimal_marks(self, name: str, column: Any) -> None:
        self._point = self._point or self._first(name, column, _WITH_POINT)
        if not self._comma_is_decimal or not self._comma:
            commas = column.filter(pc.match_substring(column, ","))
            if len(commas) and (found := self._first(name, column, _WITH_COMMA)):
                self._comma = self._comma or found
                unclear = pc.match_substring_regex(commas, _LIKE_THOUSANDS)
                self._comma_is_decimal |= not pc.all(unclear).as_py()

    def numbers(self, name: str, column: Any) -> np.ndarray:
        """Floats, or else the text, for the caller to name the cell that is no number."""
        self.note_decimal_marks(name, column)
        if self._comma and (self._point or not self._comma_is_decimal):
            other = f", and {self._point}" if self._point else ""
            raise InputError(
                f"{self._where} is ambiguous: {self._comma}{other}, so a comma or a point may "
                "separate thousands. Save it with one decimal mark and no thousands separators."
            )
        try:
            return to_array(column.cast(pa.float64()), name)
        except pa.ArrowInvalid:
            return self._spelled(name, column)

    def _spelled(self, name: str, column: Any) -> np.ndarray:
        """A column with more in it than plain numbers."""
        text = pc.utf8_trim_whitespace(pc.utf8_normalize(column, "NFKC"))
        text = pc.replace_substring(text, "−", "-")
        if _VECTOR.match(text[0].as_py()):  # how pandas writes a column of arrays
            inner = pc.replace_substring_regex(text, r"[\[\](),]", " ")
            lists = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(inner))
            text, shape = flattened(lists, f"{self._where}: '{name}'", self._lines)
        else:
            if pc.any(grouped := pc.match_substring_regex(text, _GROUPED)).as_py():
                marks = "[. ']" if self._comma else "[, ']" if self._point else "[ ']"
                text = pc.if_else(grouped, pc.replace_substring_regex(text, marks, ""), text)
            text, shape = pc.replace_substring_regex(text, r"^([^,.]*),([^,.]*)$", r"\1.\2"), [-1]
        lower = pc.utf8_lower(text)
        for value, words in _WORDS.items():
            spellings = pa.array(words.split() + [""] * (value == "nan"), text.type)
            text = pc.if_else(pc.is_in(lower, spellings), value, text)
        try:
            return to_array(text.cast(pa.float64()), name).reshape(shape)
        except pa.ArrowInvalid:
            return to_array(text, name).reshape(shape)

    def _first(self, name: str, column: Any, pattern: str) -> str | None:
        row = pc.index(pc.match_substring_regex(column, pattern), True).as_py()
        return None if row < 0 else f"'{name}' is {column[row].as_py()} at line {self._lines[row]}"
