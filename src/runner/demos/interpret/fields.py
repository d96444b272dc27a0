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
    role: str  # the field that the file has it as
    names: list[str]  # in the file: one array, or several columns
    values: np.ndarray
    place: Callable[[int], str]  # where a row of `values` is in the file

    def __len__(self) -> int:
        return len(self.values)

    @property
    def name(self) -> str:
        first, last = self.names[0], self.names[-1]
        return f"'{first}'" if len(self.names) == 1 else f"'{first}' to '{last}'"

    @cached_property
    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest of each component over the rows. NaN spreads."""
        return _over_rows(np.minimum, self.values), _over_rows(np.maximum, self.values)

    def rows(self, chosen: np.ndarray) -> "Field":
        """Some rows, which messages still place where the file has them."""
        return replace(
            self, values=self.values[chosen], place=lambda row: self.place(int(chosen[row]))
        )

    def first(self, wrong: np.ndarray) -> str:
        """`FILE: 'FIELD' is VALUE at row N`, for the first true element of `wrong`."""
        position = int(wrong.argmax())
        row, column = divmod(position, self.values.size // len(self))
        value = self.values.flat[position]
        name = f"'{self.names[column]}'" if len(self.names) == wrong[0].size else self.name
        shown = "NaN or empty" if np.isnan(value) else "infinite" if np.isinf(value) else value
        return f"{self.where}: {name} is {shown!s} at {self.place(row)}"

    def check_finite(self) -> None:
        if self.values.dtype.kind != "f":
            return
        largest = np.finfo(np.float32).max  # training is in float32
        if not all((np.abs(extreme) <= largest).all() for extreme in self.extremes):
            raise InputError(
                f"{self.first(~(np.abs(self.values) <= largest))}. Every value must be a finite "
                "float32 number: correct it, or remove that episode."
            )

    def scalars(self) -> np.ndarray:
        """(N,), from (N,) or (N, 1)."""
        if self.values.size != len(self):
            raise InputError(
                f"{self.where}: {self.name} has shape {self.values.shape}, but must hold one "
                f"number a step. Save it with shape ({len(self)},)."
            )
        return self.values.reshape(-1)

    def flags(self) -> np.ndarray:
        values = self.scalars()
        if values.dtype != bool and (wrong := (values != 0) & (values != 1)).any():
            raise InputError(
                f"{self.first(wrong)}, but a flag must be true, false, 1 or 0. Correct it, or "
                "name the right flag with demos.keys."
            )
        return values.astype(bool, copy=False)


def read_field(block: Block, field: str, entries: Mapping[str, Stored]) -> Field:
    """Read one entry, or several side by side."""
    parts = []
    for name, stored in entries.items():
        with reading(f"{block.where}: '{name}'"):
            values = np.atleast_1d(stored.read())
        if field == "episode_ids" and values.dtype.kind in "OSU":
            values = np.unique(values.astype(str), return_inverse=True)[1]
        parts.append(Field(block.where, field, [name], values, partial(place, block.lines)))
        if values.size == 0:
            raise InputError(
                f"{block.where}: '{name}' is empty, with shape {values.shape}. "
                "Record at least one transition, or remove the empty episode."
            )
    arrays = [_numbers(part) for part in parts]
    if len(arrays) == 1:
        return replace(parts[0], values=arrays[0])
    check_same_length(*parts)
    columns = [array.reshape(len(array), -1) for array in arrays]
    return replace(parts[0], names=list(entries), values=np.concatenate(columns, axis=1))


def parts_of(fields: dict[str, Field], field: str) -> dict[str, Field]:
    """An observation field by key; the key is empty unless it is a dict."""
    return {n.partition("/")[2]: f for n, f in fields.items() if n.partition("/")[0] == field}


def check_same_length(other: Field, *fields: Field) -> None:
    for field in fields:
        if len(field) != len(other):
            raise InputError(
                f"{field.where}: {field.name} has {len(field)} rows, but {other.name} has "
                f"{len(other)}. Save one row a transition in both."
            )


def _numbers(field: Field) -> np.ndarray:
    values = field.values
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind not in "OSU":
        raise InputError(
            f"{field.where}: {field.name} has type {values.dtype}. Save it as real numbers."
        )
    numbers = np.empty(values.size)
    for position, value in enumerate(values.ravel().tolist()):
        try:
            numbers[position] = np.nan if value is None else float(value)
        except (TypeError, ValueError, OverflowError):
            row = position // (values.size // len(values))
            raise InputError(
                f"{field.where}: {field.name} is {value!r:.60} at {field.place(row)}, which is "
                "not a number. Correct it, or remove it."
            ) from None
    return numbers.reshape(values.shape)


def _over_rows(operation: np.ufunc, values: np.ndarray) -> np.ndarray:
    # NumPy reduces narrow rows one by one, 30 times slower than it does wide ones, so
    # neighbouring rows are first laid side by side.
    fold = 4096 * len(values) // values.size
    if fold < 2 or len(values) < 2 * fold or not values.flags.c_contiguous:
        return operation.reduce(values)
    whole = len(values) - len(values) % fold
    folded = operation.reduce(values[:whole].reshape(-1, fold, *values.shape[1:]))
    return operation.reduce(np.concatenate([folded, values[whole:]]))
