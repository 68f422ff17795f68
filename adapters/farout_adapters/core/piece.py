"""A piece: one array of a container's numbers, and the ways to compute on it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from farout_adapters.core.missing import Codes, mark_codes
from farout_kernels.lanes.driver import Reducer, reduce_lanes
from farout_kernels.layout.groups import Groups
from farout_kernels.layout.lane_array import LaneArray
from farout_kernels.runtime.arrays import Array, Bools, DType, Floats

type ResultType = Callable[[DType], DType]
type Loaded = tuple[Array, Bools | None]
"""Values, and which of them are missing though they may not be NaN."""


@dataclass
class Piece:
    """An array in memory. Pieces that are not in memory override the methods that compute."""

    load: Callable[[], Loaded]
    """Return the values and which are missing. It runs in a worker, so copies are short-lived."""
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    lanes: slice | Array
    """The schema's numbers for the lanes, in C order."""
    name: Hashable = None
    """Its variable, or the first of its columns."""
    groups: Groups | None = None
    weights: Floats | None = None
    """As `LaneArray` takes them."""
    missing_codes: Sequence[Codes] = ()
    """What `load` reads as missing, as `mark_codes` takes them."""

    lazy = False
    """Whether `transform` puts its work off until the caller computes the result."""

    @property
    def lane_shape(self) -> tuple[int, ...]:
        """The shape without the axes that run along the lanes."""
        return tuple([size for axis, size in enumerate(self.shape) if axis not in self.axes])

    def own(self, by_lane: Array) -> Array:
        """Cut ``(..., lane)`` of the whole schema down to ``(..., *lane_shape)`` of this piece."""
        return by_lane[..., self.lanes].reshape(by_lane.shape[:-1] + self.lane_shape)

    def read_as_missing(self, codes: Sequence[Codes]) -> None:
        """Take these codes for missing values from now on."""
        self.missing_codes, self.load = codes, partial(_load_with_codes, self.load, codes)

    def lane_array(self, *, ordered: bool = False) -> LaneArray:
        """Return all values in memory."""
        values, missing = self.load()
        return LaneArray(
            values, self.axes, missing, self.groups, weights=self.weights, ordered=ordered
        )

    def summarise(self, function: Callable[[Reducer], Array], shape: tuple[int, int]) -> Array:
        """Compute ``(*shape, *lane_shape)`` statistics with a function of some lanes' reducer."""
        return function(partial(reduce_lanes, self.lane_array()))

    def apply(self, function: Callable[..., Array], dtype: ResultType, *by_lane: Array) -> Any:
        """Map values one by one with ``function(array, *by_lane)``, each ``(..., *lane_shape)``."""
        return function(self.lane_array(), *by_lane)

    def scan[Result](
        self,
        function: Callable[[LaneArray, object], Result],
        merge: Callable[[list[Result]], Result],
        purpose: str,
        beside: object = None,
    ) -> Result:
        """Merge ``function(array, beside)`` over runs of rows; `beside` has an entry for each."""
        return function(self.lane_array(ordered=beside is not None), beside)

    def transform(self, function: Callable[..., Array], dtype: ResultType, *by_lane: Array) -> Any:
        """Map values as `apply` does, with a function that needs whole lanes, rows in order."""
        return function(self.lane_array(ordered=True), *by_lane)


def _load_with_codes(load: Callable[[], Loaded], codes: Sequence[Codes]) -> Loaded:
    values, missing = load()
    return values, mark_codes(values, missing, codes)
