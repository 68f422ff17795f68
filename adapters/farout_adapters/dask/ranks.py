"""Ranks of lanes that span many chunks: a sample sort, there and back through dask's shuffle."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from operator import getitem, itemgetter

import numpy as np
from dask.delayed import Delayed
lazy import pandas as pd

from farout_adapters.core.needs import Ranking
from farout_adapters.dask.parcels import deliver, pack, unpack
from farout_adapters.dask.tasks import Chunk, each
from farout_kernels.ranks import merged
from farout_kernels.ranks.merged import Placing, Runs, Unranked
from farout_kernels.runtime.arrays import Floats, Ints


def rank_chunks(
    ranking: Ranking,
    chunks: Sequence[Chunk],
    read: Callable[..., Unranked],
    segments: int,
    *,
    weighted: bool,
    together: int,
) -> list[Delayed]:
    """Return each chunk's ``(lane, row)`` result; `segments` is lanes times groups.

    A shuffle pays for each pair of tasks, so small chunks are sorted some `together`.
    """
    ties = "midpoint" if weighted or ranking.normal else ranking.ties
    bundles = [list(some) for some in batched(chunks, max(together, 1), strict=False)]
    samples = each("rank-sample", partial(_draw, read), zip(bundles))
    choose = partial(merged.choose_splitters, len(bundles))
    (splitters,) = each("rank-splitters", choose, [[samples]])
    sort = partial(_sort, read, ties == "first")
    done = each("rank-sort", sort, [(n, splitters, some) for n, some in enumerate(bundles)])
    sent, kept = (each("rank-sort-part", itemgetter(n), zip(done)) for n in range(2))
    answers = each("rank-bucket", partial(_rank, ties), enumerate(deliver(sent, len(sent))))
    finish = partial(_gather, ties, segments, ranking.normal)
    ranks = each("rank-gather", finish, zip(kept, deliver(answers, len(sent)), strict=True))
    own = [(found, n) for found, some in zip(ranks, bundles, strict=True) for n in range(len(some))]
    return each("rank-gather-part", getitem, own)


def _draw(read: Callable[..., Unranked], chunks: list[Chunk]) -> Runs:
    return merged.draw(merged.joined([read(*chunk) for chunk in chunks]))


def _sort(
    read: Callable[..., Unranked], stable: bool, number: int, splitters: Runs, chunks: list[Chunk]
) -> tuple[pd.DataFrame, tuple[object, ...]]:
    unranked = [read(*chunk) for chunk in chunks]
    ends = np.cumsum([one.keys.shape[1] for one in unranked])
    parts, placing = merged.split(merged.joined(unranked), splitters, stable=stable)
    return pack(number, parts), (ends, tuple(placing))  # dask knows the size of a plain tuple


def _rank(ties: str, number: int, parcels: pd.DataFrame) -> pd.DataFrame:
    return pack(number, merged.rank_bucket(ties, unpack(parcels)))


def _gather(
    ties: str, segments: int, normal: bool, kept: tuple[Ints, Placing], parcels: pd.DataFrame
) -> list[Floats]:
    ends, placing = kept
    ranks = merged.gather(ties, segments, Placing(*placing), unpack(parcels), normal=normal)
    return np.split(ranks, ends[:-1], axis=1)
