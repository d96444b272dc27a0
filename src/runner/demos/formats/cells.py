"""The text of a table's cells as numbers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from runner.demos.formats.read_arrow import to_array
from runner.errors import InputError

# Spreadsheets write truth values in their user's language.
_WORDS = {
    **dict.fromkeys(
        ["true", "yes", "t", "y", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro"], "1"
    ),
    **dict.fromkeys(["false", "no", "f", "n", "falsch", "faux", "falso", "onwaar"], "0"),
    **dict.fromkeys(["", "na", "n/a", "#n/a", "null", "none"], "nan"),
}
_DECIMAL = "[-+−]?[\\d{}' \xa0\u202f]*[{}]\\d+(?:[eE][-+]?\\d+)?"
# Thousands are grouped beyond doubt only by spaces, or before the other mark.
_GROUPED = r"[-+]?\d{1,3}(?:(?:,\d{3})+\.\d+|(?:\.\d{3})+,\d+|(?:[ ']\d{3})+(?:[.,]\d+)?)"


def check_decimal_marks(
    where: str, delimiter: str, lines: Sequence[int], columns: Mapping[str, pd.Series]
) -> bool:
    """Whether the file's one decimal mark is the comma."""
    seen, clear = {}, delimiter == ";"
    for mark, other in (",.", ".,"):
        for name, cells in columns.items():
            if "," in seen or cells.str.contains(",", regex=False).any():
                marked = cells.str.fullmatch(_DECIMAL.format(other, mark))
                if marked.any():
                    row = marked.argmax()
                    seen.setdefault(mark, f"'{name}' is {cells.iloc[row]} at line {lines[row]}")
                    clear |= not cells[marked].str.fullmatch(r"[-+−]?[1-9]\d{0,2},\d{3}").all()
    if "," in seen and ("." in seen or not clear):
        raise InputError(
            f"{where} is ambiguous: {', and '.join(seen.values())}, so a comma or a point may "
            "separate thousands. Save it with one decimal mark and no thousands separators."
        )
    return "," in seen


def numbers(cells: pd.Series, what: str, lines: Sequence[int], comma: bool) -> np.ndarray:
    """Floats, or else the text, for the caller to name the cell that is no number."""
    with suppress(pa.ArrowInvalid):
        return to_array(pa.array(cells).cast(pa.float64()), what)
    text = cells.str.normalize("NFKC").str.replace("−", "-")
    if text[:1].str.match(r"\[|\(.*(?:, |,\))").all():  # how pandas writes a column of arrays
        vectors = text.str.replace(r"[\[\](),]", " ", regex=True).str.split()
        return to_array(pa.array(vectors), what, lines)
    grouped = text.str.replace("[. ']" if comma else "[, ']", "", regex=True)
    text = text.mask(text.str.fullmatch(_GROUPED), grouped)
    text = text.str.replace(",", ".") if comma else text
    return text.str.lower().map(_WORDS).fillna(text).to_numpy(object)
