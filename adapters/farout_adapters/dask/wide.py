"""A large array whose chunks each hold a few rows of many lanes, fitted with no rechunk of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import batched
from operator import call

import dask
import dask.array as da
import numpy as np

from farout_adapters.dask import tasks
from farout_adapters.dask.parcels import deliver, pack, unpack
from farout_adapters.dask.tasks import Chunk, block_limit, each, shared
from farout_kernels.lanes.binned import Parcel, reduce_binned, suits
from farout_kernels.lanes.driver import Statistic
from farout_kernels.layout.lane_array import LaneArray
from farout_kernels.runtime.arrays import Array, Floats
from farout_kernels.runtime.planner import spans
from farout_kernels.runtime.tuning import SAMPLED_CHUNKS

_BYTES_PER_KEPT = 32
"""About how much a slab's task holds for each value that it is sent."""


class UnsuitedError(Exception):
    """A fit needs too many of these lanes whole, so they may as well all be rechunked."""


@dataclass
class WideLanes:
    """Some lanes, as the kernels' `Rows`."""

    chunks: Sequence[Chunk]
    read: Callable[..., LaneArray]
    """Given a chunk, return it as ``(row, lane)``."""
    sizes: Sequence[int]
    """How many rows each chunk has."""
    lanes: int

    def __post_init__(self) -> None:
        self.length, self.room = sum(self.sizes), max(block_limit() // _BYTES_PER_KEPT, 1)

    def fit(self, function: Statistic, width: int, grouped: bool, *, sort: bool) -> Floats:
        """Return ``(width, 1, lane)``: this is a `Reducer`."""
        if not suits(self, function):
            raise UnsuitedError
        return reduce_binned(self, function, width)[:, None]

    def sample(self) -> Array:
        """Return a row from each of some equal stretches, so that seasons and trends all show."""
        return self._sample

    def reduce[Result](
        self,
        purpose: str,
        visit: Callable[[Array], Result],
        merge: Callable[[list[Result]], Result],
    ) -> Result:
        """Run a function on each chunk, and merge the results in a tree."""
        return tasks.reduce(purpose, partial(_on_rows, self.read, visit), merge, self.chunks)

    def transpose[Result](
        self, purpose: str, shrink: Callable[[Array], Array], finish: Callable[[Array], Result]
    ) -> list[Result]:
        """Rechunk bytes. A rechunk pays for each pair of blocks, so they are first joined."""
        shrunk = each(purpose, partial(_on_rows, self.read, shrink), self.chunks)
        together = max(block_limit() // (max(self.sizes) * self.lanes), 1)
        parts = [[list(some)] for some in batched(shrunk, together, strict=False)]
        blocks = zip(
            each(f"{purpose}-merge", np.concatenate, parts),
            map(sum, batched(self.sizes, together, strict=False)),
            strict=True,
        )
        array = da.concatenate([da.from_delayed(x, (n, self.lanes), np.uint8) for x, n in blocks])
        slabs = spans(self.lanes, block_limit() // self.length)
        whole = array.rechunk((-1, tuple(slab.stop - slab.start for slab in slabs)))
        return list(dask.compute(*each(f"{purpose}-slab", finish, whole.to_delayed().T)))

    def exchange[Result](
        self,
        purpose: str,
        split: Callable[[Array], list[Parcel]],
        finishers: Sequence[Callable[[list[Parcel]], Result]],
    ) -> list[Result]:
        """Send parcels from each chunk to each slab."""
        numbered = [(number, *chunk) for number, chunk in enumerate(self.chunks)]
        sent = each(purpose, partial(_send, self.read, split), numbered)
        received = each(f"{purpose}-unpack", unpack, zip(deliver(sent, len(finishers))))
        slabs = zip(map(shared, finishers), received, strict=True)
        return list(dask.compute(*each(f"{purpose}-slab", call, slabs)))

    @cached_property
    def _sample(self) -> Array:
        jitter = np.random.default_rng(self.length).random(SAMPLED_CHUNKS)
        rows = ((np.arange(SAMPLED_CHUNKS) + jitter) * self.length / SAMPLED_CHUNKS).astype(int)
        stops = np.cumsum(self.sizes)
        found = zip(rows, stops.searchsorted(rows, "right"), strict=True)
        chunks = [(row - stops[at], *self.chunks[at]) for row, at in found]
        return np.array(dask.compute(*each("sample", partial(_row, self.read), chunks)))


def _on_rows[Result](
    read: Callable[..., LaneArray], function: Callable[[Array], Result], *chunk: object
) -> Result:
    """Run a function on ``(row, lane)`` in C order, in which kernels bin many lanes at once."""
    return function(np.ascontiguousarray(read(*chunk).block.floats()[0].T))


def _row(read: Callable[..., LaneArray], row: int, *chunk: object) -> Array:
    """Copy one row, since a view would keep its whole chunk in memory."""
    return np.array(read(*chunk).block.floats()[0, :, row])


def _send(
    read: Callable[..., LaneArray],
    split: Callable[[Array], list[Parcel]],
    number: int,
    *chunk: object,
) -> object:
    return pack(number, _on_rows(read, split, *chunk))
