"""The least that any implementation must do: one threaded read, or one threaded copy."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import farout as fo
from benchmarks.inputs import to_array

_POOL = ThreadPoolExecutor(os.cpu_count())
_WORTH_THREADS = 500_000


def read(data):
    parts = _split(to_array(data))
    return lambda: _each(np.max, parts)


def copy(data):
    x = to_array(data)
    parts = _split(x)

    def run():
        out = np.empty_like(x, np.float32 if x.dtype == np.float32 else np.float64)
        _each(np.copyto, _split(out), parts)
        return out

    return run


def _split(x):
    """Cut x into one stretch of memory for each thread."""
    if x.size < _WORTH_THREADS:
        return [x]
    return np.array_split(x, fo.get_num_threads(), axis=int(np.argmax(x.strides)))


def _each(function, *parts):
    return list((_POOL.map if len(parts[0]) > 1 else map)(function, *parts))
