"""Types of arguments, and types that say: a result comes back in the caller's container."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict, Unpack, cast, overload

import numpy as np

from farout_kernels.runtime.arrays import Array

type Plain = Sequence[object] | Array
"""Data whose results are NumPy arrays."""
type Names = Hashable | Iterable[Hashable]
"""One column, variable or dimension, or several."""
type Keys = Hashable | Iterable[object]
"""A name, an array with an entry for each row, or a list of these."""
type Code = float | np.integer | np.floating
type Missing = Code | Iterable[Code] | Mapping[Any, object] | None
"""Codes that mean "no value", for all columns or by column."""
type Method = Literal["center", "linear", "previous", "nearest"]
type Statistic = Any
"""A number, an array, a table or a grid: which one depends on the data that was fitted."""


class Column[Table](Protocol):
    """A Series of pandas, Polars or dask, which new columns turn into that library's table."""

    def to_frame(self) -> Table: ...


class ImputeOptions(TypedDict, total=False):
    """The keywords that `Fences.impute` has beyond `by`."""

    method: Method
    limit: int | None
    on: Keys
    keep_dtype: bool


class VerbMethod(Protocol):
    """A method that maps data to the same kind of data."""

    @overload
    def __call__(self, data: Plain, *, by: Keys = None) -> Array: ...
    @overload
    def __call__[Data](self, data: Data, *, by: Keys = None) -> Data: ...


class ClipMethod(Protocol):
    """`Fences.clip`."""

    @overload
    def __call__(self, data: Plain, *, by: Keys = None, keep_dtype: bool = False) -> Array: ...
    @overload
    def __call__[Data](self, data: Data, *, by: Keys = None, keep_dtype: bool = False) -> Data: ...


class ImputeMethod(Protocol):
    """`Fences.impute`."""

    @overload
    def __call__(self, data: Plain, *, by: Keys = None, **how: Unpack[ImputeOptions]) -> Array: ...
    @overload
    def __call__[Data](
        self, data: Data, *, by: Keys = None, **how: Unpack[ImputeOptions]
    ) -> Data: ...


class Typed[Signature]:
    """A decorator that gives a function the overloads of a protocol, which many can then share."""

    def __call__(self, function: Callable[..., object]) -> Signature:
        return cast(Signature, function)


verb_method = Typed[VerbMethod]()
