"""A field's numbers, with what a message needs to point at one of its rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from runner.demos.blocks import Block, Stored, place, reading
from runner.errors import InputError


@dataclass(frozen=True)
class Field:
    where: str
    role: str  # the field that it was read as
    names: list[str]  # in the file: one array, or several columns
    values: np.ndarray
    place: Callable[[int], str]  # where a row of `values` is in the file

    def __len__(self) -> int:
        return len(self.values)

    @property
    def name(self) -> str:
        return " to ".join(dict.fromkeys(f"'{self.names[end]}'" for end in (0, -1)))

    @cached_property
    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest of each component over the rows. NaN spreads."""
        return _over_rows(np.minimum, self.values), _over_rows(np.maximum, self.values)

    def rows(self, chosen: np.ndarray) -> "Field":
        """Some rows, which messages still place where the file has them."""
        return replace(self, values=self.values[chosen], place=lambda row: self.place(chosen[row]))

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {self.name} {problem}")

    def first(self, wrong: np.ndarray) -> str:
        """`FILE: 'FIELD' is VALUE at row N`, for the first true element of `wrong`."""
        position = int(wrong.argmax())
        row, column = divmod(position, self.values.size // len(self))
        value = self.values.flat[position]
        name = f"'{self.names[column]}'" if len(self.names) == wrong[0].size else self.name
        shown = "NaN or empty" if np.isnan(value) else "infinite" if np.isinf(value) else value
        return f"{self.where}: {name} is {shown!s} at {self.place(row)}"

    def require(self, right: np.ndarray, rule: str) -> None:
        if not right.all():
            raise InputError(f"{self.first(~right)}, but {rule}. Correct it.")

    def check_finite(self) -> None:
        largest = np.finfo(np.float32).max  # training is in float32
        if self.values.dtype.kind == "f" and not (np.abs(self.extremes) <= largest).all():
            self.require(np.abs(self.values) <= largest, "must be a finite float32 number")

    def scalars(self) -> np.ndarray:
        """(N,), from (N,) or (N, 1)."""
        if self.values.size != len(self):
            raise self.error(f"has shape {self.values.shape}. Save one number a step.")
        return self.values.reshape(-1)

    def flags(self) -> np.ndarray:
        if (values := self.scalars()).dtype != bool:
            self.require((values == 0) | (values == 1), "a flag must be true, false, 1 or 0")
        return values.astype(bool, copy=False)

    def counts(self, most: int) -> np.ndarray:
        values = self.scalars()
        self.require((values >= 1) & (values <= most) & (values % 1 == 0), f"must be 1 to {most}")
        return values.astype(np.int64)


def read_field(block: Block, field: str, entries: Mapping[str, Stored]) -> Field:
    """Read one entry, or several side by side."""
    parts = []
    for name, stored in entries.items():
        with reading(f"{block.where}: '{name}'"):
            values = np.atleast_1d(stored.read())
        if field == "episode_ids" and values.dtype.kind in "OSU":
            labels = values.astype(str)
            values = np.where(labels == "", np.nan, np.unique(labels, return_inverse=True)[1])
        part = Field(block.where, field, [name], values, partial(place, block.lines))
        if values.size == 0:
            raise part.error(f"is empty, with shape {values.shape}. Record at least one step.")
        parts.append(part if values.dtype.kind in "biuf" else replace(part, values=_numbers(part)))
    check_same_length(*parts)
    if len(parts) == 1:
        return parts[0]
    columns = [part.values.reshape(len(part), -1) for part in parts]
    return replace(parts[0], names=list(entries), values=np.concatenate(columns, axis=1))


def parts_of(fields: dict[str, Field], field: str) -> dict[str, Field]:
    """An observation field by key; the key is empty unless it is a dict."""
    return {n.partition("/")[2]: f for n, f in fields.items() if n.partition("/")[0] == field}


def count_rows(fields: dict[str, Field]) -> int:
    """Those of the observations, which come first."""
    return len(next(iter(fields.values())))


def check_same_length(other: Field, *fields: Field) -> None:
    for field in (field for field in fields if len(field) != len(other)):
        sizes = f"{len(field)} rows, but {other.name} has {len(other)}"
        raise field.error(f"has {sizes}. Save one row a transition in both.")


def _numbers(field: Field) -> np.ndarray:
    numbers = np.empty(field.values.shape)
    for position, value in enumerate(field.values.ravel().tolist()):
        try:
            numbers.flat[position] = np.nan if value is None else float(value)
        except (TypeError, ValueError, OverflowError):
            at = f"{value!r:.60} at {field.place(position * len(field) // numbers.size)}"
            raise field.error(f"is {at}, which is not a number. Correct it.") from None
    return numbers


def _over_rows(operation: np.ufunc, values: np.ndarray) -> np.ndarray:
    # NumPy reduces narrow rows one by one, 30 times slower than it does wide ones, so
    # neighbouring rows are first laid side by side.
    fold = 4096 * len(values) // values.size
    if fold < 2 or len(values) < 2 * fold or not values.flags.c_contiguous:
        return operation.reduce(values)
    whole = len(values) - len(values) % fold
    folded = operation.reduce(values[:whole].reshape(-1, fold, *values.shape[1:]))
    return operation.reduce(np.concatenate([folded, values[whole:]]))
