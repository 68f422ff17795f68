"""What our dask graphs are made of: named passes, trees that merge results, and a memory limit."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import cast
from uuid import uuid4

import dask
from dask.delayed import Delayed
from dask.utils import parse_bytes

from farout_kernels.runtime.planner import spans
from farout_kernels.runtime.threads import single_threaded
from farout_kernels.runtime.tuning import FAN_IN

type Chunk = Sequence[object]
"""The arguments, most of them delayed, from which a task reads some rows."""


def block_limit() -> int:
    """Return how many bytes a block may hold."""
    return int(parse_bytes(dask.config.get("array.chunk-size")))


def shared(function: Callable[..., object], *arguments: object) -> Delayed:
    """Put a function and its first arguments in a graph once, under a name that needs no hash."""
    name = f"farout-arguments-{uuid4().hex}"
    return cast(Delayed, dask.delayed(partial(function, *arguments), name=name, traverse=False))


def run[Result](function: Callable[..., Result], *arguments: object) -> Result:
    """Be a task. dask runs one on each core, so kernels start no threads of their own."""
    with single_threaded():
        return function(*arguments)


def each(purpose: str, function: Callable[..., object], chunks: Iterable[Chunk]) -> list[Delayed]:
    """Make a task for each chunk. Progress bars and the dashboard show ``farout-{purpose}``."""
    job, task, name = shared(function), dask.delayed(run), f"farout-{purpose}-{uuid4().hex}"
    return [task(job, *chunk, dask_key_name=(name, n)) for n, chunk in enumerate(chunks)]


def reduce[Result](
    purpose: str,
    function: Callable[..., Result],
    merge: Callable[[list[Result]], Result],
    chunks: Iterable[Chunk],
) -> Result:
    """Make one pass. The workers merge its results in a tree, in order, down to a few.

    Those are of even size and are merged here, as a worker may have no room for all of them twice.
    """
    tasks = each(purpose, function, chunks)
    while len(tasks) > FAN_IN:
        runs = spans(len(tasks), min(FAN_IN, -(-len(tasks) // FAN_IN)))
        tasks = each(f"{purpose}-merge", merge, [[tasks[run]] for run in runs])
    results: list[Result] = list(dask.compute(*tasks))
    return merge(results) if len(results) > 1 else results[0]


def needs_whole_lanes(subject: str, obstacle: str) -> ValueError:
    """Refuse work whose memory would grow with the length of a lane."""
    return ValueError(f"{subject} whole lanes in memory, but {obstacle}")
