"""The text of a table's cells as numbers."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from runner.demos.formats.read_arrow import to_array
from runner.errors import InputError

# Spreadsheets write truth values in their user's language.
_WORDS = {
    "1": "true|yes|t|y|wahr|vrai|verdadero|vero|waar|verdadeiro",
    "0": "false|no|f|n|falsch|faux|falso|onwaar",
    "nan": "|na|n/a|#n/a|null|none",
}
_DECIMAL = "[-+−]?[\\d{}' \xa0\u202f]*[{}]\\d+(?:[eE][-+]?\\d+)?"
# Thousands are grouped beyond doubt only by spaces, or before the other mark.
_GROUPED = r"[-+]?\d{1,3}(?:(?:,\d{3})+\.\d+|(?:\.\d{3})+,\d+|(?:[ ']\d{3})+(?:[.,]\d+)?)"


def has_decimal_comma(columns: dict[str, Any], where: str, sep: str, lines: Any) -> bool:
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


def numbers(cells: Any, what: str, lines: Any, comma: bool) -> np.ndarray:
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
