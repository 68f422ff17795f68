"""A dask array as a piece, on its own or inside an xarray object."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import count, islice, product
from math import isnan, prod
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias

from farout_adapters.core.missing import Codes
from farout_adapters.core.needs import Ranking, Sliding
from farout_adapters.core.piece import Piece, ResultType
from farout_adapters.dask import overlap, tasks
from farout_adapters.dask.blocks import BlockReader, marks, without_codes
from farout_adapters.dask.ranks import rank_chunks
from farout_adapters.dask.scan import TallLanes
from farout_adapters.dask.tasks import Chunk, block_limit, each, needs_whole_lanes, run, shared
from farout_adapters.dask.wide import UnsuitedError, WideLanes
from farout_kernels.lanes.driver import Reducer, reduce_lanes
from farout_kernels.layout.inputs import real_values
from farout_kernels.layout.lane_array import LaneArray
from farout_kernels.layout.weights import checked_weights, refuse_zero_weights
from farout_kernels.runtime.arrays import FLOAT64, Array, DType
from farout_kernels.runtime.planner import spans
from farout_kernels.runtime.tuning import BINNED_BLOCKS, BINNED_LANE

type Place = tuple[int, ...]
"""A chunk's number along each of some axes."""

_RANKING_BYTES = 64
"""About how much a task that ranks holds for each value."""


@dataclass(kw_only=True)
class ChunkedPiece(Piece):
    """A dask array. It is `lazy` if whole lanes fit in a block, and is scanned if they do not.

    A *pillar* is the chunks that hold the same lanes.
    """

    array: da.Array

    def __post_init__(self) -> None:
        self._label = "the data" if self.name is None else repr(self.name)
        self._dtype = real_values(np.empty(0, self.array.dtype), self._label)[0].dtype
        self._others = [axis for axis in range(len(self.shape)) if axis not in self.axes]
        check_known(self.lane_shape, "telling lanes apart")
        self._lane_bytes = prod(self.shape[axis] for axis in self.axes) * self._dtype.itemsize
        unbroken = all(self.array.numblocks[axis] == 1 for axis in self.axes)
        self.lazy = unbroken or self._lane_bytes <= block_limit()

    def read_as_missing(self, codes: Sequence[Codes]) -> None:
        super().read_as_missing(codes)
        hide = partial(_hide_codes, list(codes))
        self.array = self.array.map_blocks(hide, token="farout-missing", meta=self.array._meta)

    def lane_array(self, *, ordered: bool = False) -> LaneArray:
        if not self.lazy:
            raise needs_whole_lanes("frozen ranks need", self._obstacle)
        values, missing = self.load()
        weights = None if self.weights is None else checked_weights(np.asarray(self.weights))
        return LaneArray(values, self.axes, missing, self.groups, weights=weights, ordered=ordered)

    def summarise(self, function: Callable[[Reducer], Array], shape: tuple[int, int]) -> Array:
        if isinstance(self.weights, da.Array):  # those in memory were checked with the arguments
            refuse_zero_weights([self.weights.map_blocks(checked_weights)])
        if not self.lazy:
            return self._by_pillar(function, shape, self._tall)
        if self._worth_binning:
            return self._by_pillar(function, shape, self._wide)
        found = self._by_block(function, shape, self.array)
        return np.asarray(found.compute()).reshape(*shape, *self.lane_shape)

    def scan[Result](
        self,
        function: Callable[[LaneArray, object], Result],
        merge: Callable[[list[Result]], Result],
        purpose: str,
        beside: object = None,
    ) -> Result:
        # The function sees all lanes at once, so a block takes fewer rows instead.
        array = self.array
        if any(array.numblocks[axis] > 1 for axis in self._others):
            along = "auto" if not isnan(self._lane_bytes) else None
            array = array.rechunk({a: along if a in self.axes else -1 for a in range(array.ndim)})
        ((_, _, chunks),) = self._pillars(array)
        if beside is not None:
            rows = self._by_row(da.asarray(beside), array).to_delayed().ravel()
            chunks = [(*chunk, part) for chunk, part in zip(chunks, rows, strict=True)]
        return tasks.reduce(purpose, partial(_scan, self._reader, function), merge, chunks)

    def apply(self, function: Callable[..., Array], dtype: ResultType, *by_lane: Array) -> da.Array:
        return self._blockwise("apply", self.array, function, dtype(self._dtype), by_lane)

    def transform(
        self, function: Callable[..., Array], dtype: ResultType, *by_lane: Array
    ) -> da.Array:
        kind = dtype(self._dtype)
        if not self.lazy:
            return self._across_chunks(function, kind)
        whole = self._whole_lanes(self.array)
        result = self._blockwise("whole-lanes", whole, function, kind, by_lane, ordered=True)
        return result if whole is self.array else result.rechunk(self.array.chunks)

    @property
    def _reader(self) -> BlockReader:
        return BlockReader(self._label, self.axes, self.groups.count if self.groups else 0)

    @property
    def _obstacle(self) -> str:
        if isnan(self._lane_bytes):
            return f"{self._label} has chunks of unknown size; call compute_chunk_sizes() first"
        return (
            f"a lane of {self._label} takes {self._lane_bytes:,} bytes and a block at most "
            f"{block_limit():,}; raise dask's array.chunk-size if the workers have room"
        )

    @property
    def _worth_binning(self) -> bool:
        """Whether a rechunk would have to shuffle many blocks among themselves."""
        length = self._lane_bytes // self._dtype.itemsize
        lanes = prod(max(self.array.chunks[axis]) for axis in self._others)
        chunks = prod(self.array.numblocks[axis] for axis in self.axes)
        blocks = min(self._lane_bytes * lanes // block_limit(), chunks)
        plain = self.groups is None and self.weights is None
        large = length >= BINNED_LANE and blocks > BINNED_BLOCKS
        # Parcels go through dask.dataframe, which a user of arrays alone may be unable to import.
        return plain and large and find_spec("pyarrow") is not None

    def _by_block(
        self, function: Callable[[Reducer], Array], shape: tuple[int, int], array: da.Array
    ) -> da.Array:
        """Fit blocks of whole lanes, each with the code for data in memory."""
        summarise = partial(_summarise, function, self.axes)
        return self._blockwise("fit", self._whole_lanes(array), summarise, FLOAT64, lead=shape)

    def _by_pillar(
        self,
        function: Callable[[Reducer], Array],
        shape: tuple[int, int],
        reducer: Callable[[list[Chunk], int], Reducer],
    ) -> Array:
        """Fit each pillar in passes of its own, and rechunk only those that this does not suit."""
        out = np.empty((*shape, *self.lane_shape))
        targets, rechunked = [], []
        for cells, _, chunks in self._pillars(self.array):
            target = out[:, :, *cells]
            if not (lanes := prod(target.shape[2:])):
                continue
            try:
                target[...] = function(reducer(chunks, lanes)).reshape(target.shape)
            except UnsuitedError:
                across = dict(zip(self._others, cells, strict=True))
                pillar = self.array[*[across.get(a, slice(None)) for a in range(self.array.ndim)]]
                targets.append(target)
                rechunked.append(self._by_block(function, shape, pillar))
        for target, found in zip(targets, dask.compute(*rechunked), strict=True):
            target[...] = found.reshape(target.shape)
        return out

    def _tall(self, chunks: list[Chunk], lanes: int) -> Reducer:
        reader, weighted = self._reader, self.weights is not None
        return TallLanes(
            chunks, reader.table, lanes, reader.groups, weighted, self._obstacle
        ).reduce

    def _wide(self, chunks: list[Chunk], lanes: int) -> Reducer:
        sizes = map(prod, product(*[self.array.chunks[axis] for axis in self.axes]))
        return WideLanes(chunks, partial(self._reader.table, False), list(sizes), lanes).fit

    def _whole_lanes(self, array: da.Array) -> da.Array:
        """Join the chunks along the lanes, and split those across them as far as the limit asks.

        No new chunk straddles an old edge across the lanes, so each pillar is shuffled on its
        own. The slowest axes are split first, which keeps runs of memory long.
        """
        if all(array.numblocks[axis] == 1 for axis in self.axes):
            return array
        chunks: list[tuple[int, ...]] = [(size,) for size in array.shape]
        room = block_limit() // max(self._lane_bytes, 1)
        for axis in reversed(self._others):
            parts = [part for size in array.chunks[axis] for part in spans(size, room)]
            chunks[axis] = tuple(part.stop - part.start for part in parts) or (0,)
            room //= max(*chunks[axis], 1)
        return array.rechunk(tuple(chunks))

    def _by_row(self, values: Array | da.Array, array: da.Array, *last: int) -> da.Array:
        """Chunk what has an entry, of the shape `last`, for each row as an array's rows are."""
        chunks = (*[array.chunks[axis] for axis in self.axes], *zip(last))
        return _chunked(values.reshape([sum(each) for each in chunks]), chunks)

    def _keys(self, array: da.Array) -> da.Array | None:
        """Return the rows' groups, as `BlockReader` takes them."""
        if not (groups := self.groups):
            return None
        keys = np.column_stack([groups.codes, *(() if groups.reach is None else groups.reach)])
        small = keys.astype(np.min_scalar_type(-groups.count - 1))
        return self._by_row(small, array, keys.shape[1])

    def _weights(self, array: da.Array) -> da.Array | None:
        """Return the weights, chunked as an array is on the axes that they vary along."""
        if self.weights is None:
            return None
        sizes = zip(self.weights.shape, array.chunks, strict=True)
        return _chunked(self.weights, tuple(own if n == sum(own) else (1,) for n, own in sizes))

    def _blockwise(
        self,
        purpose: str,
        array: da.Array,
        function: Callable[..., Array],
        dtype: DType,
        by_lane: Sequence[Array] = (),
        *,
        ordered: bool = False,
        lead: tuple[int, ...] = (),
    ) -> da.Array:
        """Run ``function(array, *by_lane)`` on each block; with `lead`, it reduces the lanes."""
        index, unused = tuple(range(array.ndim)), count(array.ndim)
        inputs: list[object] = [array, index]
        for side, axes in (
            (self._keys(array), (*self.axes, next(unused))),
            (self._weights(array), index),
        ):
            inputs += [None, None] if side is None else [side, axes]
        for values in by_lane:
            extra = values.ndim - len(self._others)
            chunks = (-1,) * extra + tuple(array.chunks[axis] for axis in self._others)
            inputs += [_chunked(values, chunks), (*islice(unused, extra), *self._others)]
        new = {next(unused): size for size in lead}
        return da.blockwise(
            run,
            (*new, *index),
            *(shared(self._reader.call, function, ordered), None, *inputs),
            token=f"farout-{purpose}",
            new_axes=new,
            adjust_chunks=dict.fromkeys(self.axes, 1) if lead else None,
            align_arrays=False,
            meta=np.empty((0,) * (len(lead) + array.ndim), dtype),
        )

    def _pillars(self, array: da.Array) -> Iterator[tuple[list[slice], list[Place], list[Chunk]]]:
        """Yield each pillar's lanes, its chunks' places, and their blocks, keys and weights."""
        blocks = array.to_delayed()
        keys, weights = (
            x if x is None else x.to_delayed() for x in (self._keys(array), self._weights(array))
        )
        weights = None if weights is None else np.broadcast_to(weights, blocks.shape)
        edges = [np.cumsum([0, *array.chunks[axis]]) for axis in self._others]
        order = np.argsort([*self._others, *self.axes])
        along = list(product(*[range(array.numblocks[axis]) for axis in self.axes]))
        for pillar in product(*[range(array.numblocks[axis]) for axis in self._others]):
            places = [tuple((*pillar, *rows)[at] for at in order) for rows in along]
            chunks: list[Chunk] = [
                (
                    blocks[at],
                    keys if keys is None else keys[*rows, 0],
                    weights if weights is None else weights[at],
                )
                for at, rows in zip(places, along, strict=True)
            ]
            cells = [slice(edge[at], edge[at + 1]) for edge, at in zip(edges, pillar, strict=True)]
            yield cells, places, chunks

    def _across_chunks(self, function: Callable[..., Array], dtype: DType) -> da.Array:
        """Rank or slide along lanes that no block can hold."""
        if isnan(self._lane_bytes) or not isinstance(function, Ranking | Sliding):
            raise needs_whole_lanes("this needs", self._obstacle)
        later = self.axes[1:]
        by_position = isinstance(function, Ranking) and function.ties == "first"
        if by_position and any(self.array.numblocks[axis] > 1 for axis in later):
            # Chunks break ties in their own order, which is the rows' only if one axis is cut.
            array = self.array.rechunk({self.axes[0]: "auto", **dict.fromkeys(later, -1)})
            piece = replace(self, array=array)
            return piece.transform(function, lambda _: dtype).rechunk(self.array.chunks)
        results: dict[Place, Delayed] = {}
        for cells, places, chunks in self._pillars(self.array):
            shapes = [
                tuple(own[n] for own, n in zip(self.array.chunks, at, strict=True)) for at in places
            ]
            if not (lanes := prod(cell.stop - cell.start for cell in cells)):
                found = each("empty", np.empty, [(shape, dtype) for shape in shapes])
            elif isinstance(function, Ranking):
                found = self._rank(function, chunks, int(lanes), shapes)
            else:
                found = self._slide(function, chunks)
            results.update(zip(places, found, strict=True))
        name = f"farout-result-{uuid4().hex}"
        layer = {(name, *at): Alias((name, *at), task.key) for at, task in results.items()}
        graph = HighLevelGraph.from_collections(name, layer, list(results.values()))
        return da.Array(
            graph, name, self.array.chunks, meta=np.empty((0,) * len(self.shape), dtype)
        )

    def _rank(
        self, ranking: Ranking, chunks: list[Chunk], lanes: int, shapes: list[tuple[int, ...]]
    ) -> list[Delayed]:
        reader, weighted = self._reader, self.weights is not None
        segments = lanes * max(reader.groups, 1)
        together = block_limit() // (_RANKING_BYTES * max(*map(prod, shapes), 1))
        ranks = rank_chunks(
            ranking, chunks, reader.unranked, segments, weighted=weighted, together=together
        )
        return each("rank", reader.unfold, zip(ranks, shapes, strict=True))

    def _slide(self, sliding: Sliding, chunks: list[Chunk]) -> list[Delayed]:
        reach, reader, times = overlap.reaches(sliding), self._reader, sliding.window.times
        sizes = self.array.chunks[self.axes[0]]
        zeros = np.broadcast_to(0, sum(sizes))
        by_row = self.groups.codes if self.groups else zeros, zeros if times is None else times
        codes, ticks = (np.split(values, np.cumsum(sizes[:-1])) for values in by_row)
        contents = [overlap.contents_of(both) for both in zip(codes, ticks, strict=True)]
        blocks = each("window-rows", reader.rows_first, [chunk[:1] for chunk in chunks])
        clocks = [None] * len(sizes) if times is None else _chunked(times, (sizes,)).to_delayed()
        parts = list(zip(blocks, [chunk[1] for chunk in chunks], clocks, strict=True))
        timeless = replace(sliding, window=sliding.window._replace(times=None))
        return overlap.with_overlap(partial(reader.slide, timeless), parts, marks, contents, reach)


def check_known(sizes: Sequence[float], purpose: str) -> None:
    """Refuse sizes that dask does not know, as after a filter."""
    if any(map(isnan, sizes)):
        raise ValueError(
            f"{purpose} needs chunks of known size; call compute_chunk_sizes() on the array first"
        )


def _chunked(values: Array | da.Array, chunks: tuple[object, ...]) -> da.Array:
    if isinstance(values, da.Array):
        return values.rechunk(chunks)
    return da.from_array(values, chunks, name=False)


def _hide_codes(
    codes: list[Codes], block: Array, block_info: dict[int, dict[str, list[tuple[int, int]]]]
) -> Array:
    columns = slice(*block_info[0]["array-location"][-1]) if len(codes) > 1 else slice(None)
    return without_codes(codes, block, columns)


def _summarise(
    function: Callable[[Reducer], Array], axes: tuple[int, ...], array: LaneArray
) -> Array:
    return np.expand_dims(function(partial(reduce_lanes, array)), tuple(a + 2 for a in axes))


def _scan[Result](
    reader: BlockReader,
    function: Callable[[LaneArray, object], Result],
    block: Array,
    keys: Array | None,
    weights: Array | None,
    beside: Array | None = None,
) -> Result:
    array = reader.open(block, keys, weights, ordered=beside is not None)
    return function(array, None if beside is None else beside.ravel())
