"""Types that say: a result comes back in the caller's container, and a list as an array."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar, cast, overload

from farout_kernels.compiling import Array

Data = TypeVar("Data")


class VerbMethod(Protocol):
    """A method that maps data to the same kind of data."""

    @overload
    def __call__(self, data: Sequence[Any] | Array, *, by: Any = None) -> Array: ...
    @overload
    def __call__(self, data: Data, *, by: Any = None) -> Data: ...


def verb_method(method: Callable[..., Any]) -> VerbMethod:
    """Give a method the type of `VerbMethod`."""
    return cast(VerbMethod, method)
