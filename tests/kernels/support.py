"""What the kernel tests share: inputs in every form, small switch sizes, spies and oracles."""

import math
import sys
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from unittest import mock

import numpy as np
from hypothesis import strategies as st

import farout as fo

SMALL = {
    "LONG_LANE": 12,
    "FEWEST_SCANNED": 1,
    "SMALL": 8,
    "SMALL_IN_PLACE": 8,
    "FEW_TO_RANK": 8,
    "JOINED": 2,
    "CONVERTED": 32,
    "FEWEST_IN_NETWORK": 2,
    "FEWEST_SELECTED": 1,
    "SELECTED_LANE": 1,
    "QUICKLY_SORTED": 0,
    "VALUES_PER_LEVEL": 1,
    "LARGE_GROUP": 24,
    "TILE": 64,
    "CHUNK": 128,
    "SHARED_SORT": 32,
    "LEAST_TASK": 8,
    "LANES_SIDE_BY_SIDE": 2,
    "PICKED_PER_TASK": 16,
    "FENCES_PER_STRIP": 4,
}
"""Sizes at which tiny inputs take the paths of huge ones. None is compiled into a kernel."""

DTYPES = ["f8", "f4", "f2", "g", "i8", "i4", "i2", "i1", "u8", "u4", "u1", "?", ">f8", ">f4", ">i8"]


@contextmanager
def tuned(threads=3, **constants):
    """Set the thread count, and constants in every kernel module that has them."""
    modules = [each for name, each in sys.modules.items() if name.startswith("farout_kernels.")]
    with ExitStack() as stack:
        stack.callback(fo.set_num_threads, fo.get_num_threads())
        fo.set_num_threads(threads)
        for name, value in constants.items():
            owners = [module for module in modules if hasattr(module, name)]
            assert owners, f"no kernel module has {name}"
            for module in owners:
                stack.enter_context(mock.patch.object(module, name, value))
        yield


@contextmanager
def spy(owner, name):
    """List the ``(arguments, result)`` of each call, from any thread."""
    calls, original = [], getattr(owner, name)

    def record(*arguments, **keywords):
        result = original(*arguments, **keywords)
        calls.append((arguments, result))
        return result

    with mock.patch.object(owner, name, record):
        yield calls


def _strided(x):
    wide = np.zeros([2 * size for size in x.shape], x.dtype)
    view = wide[(*[slice(1, None, 2)] * x.ndim, ...)]
    view[...] = x
    return view


def _reversed(x):
    backwards = (*[slice(None, None, -1)] * x.ndim, ...)
    return x[backwards].copy()[backwards]


def _rolled(x):
    return np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0) if x.ndim else x


def _unaligned(x):
    records = np.zeros(x.shape, [("pad", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


def _read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


LAYOUTS = {
    "C": np.copy,
    "F": lambda x: x.copy(order="F"),
    "rolled": _rolled,
    "strided": _strided,
    "reversed": _reversed,
    "unaligned": _unaligned,
    "read-only": _read_only,
}

PATTERNS = {
    "normal": lambda rng, n: rng.normal(size=n) * 20,
    "heavy tails": lambda rng, n: rng.standard_cauchy(n).clip(-6e4, 6e4),
    "few values": lambda rng, n: rng.integers(-1, 3, n).astype(float),
    "mostly zeros": lambda rng, n: np.where(rng.random(n) < 0.8, 0, rng.exponential(9, n)),
    "constant": lambda rng, n: np.full(n, 7.1),
    "sorted": lambda rng, n: np.linspace(-90, 90, n),
    "descending": lambda rng, n: np.linspace(90, -90, n),
    "periodic": lambda rng, n: np.arange(n) % 7 * 1.5,
}

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
tunings = st.sampled_from([SMALL, {}])


@st.composite
def shapes_and_axes(draw):
    sizes = st.sampled_from([3, 1, 2, 5, 13, 40, 0])
    shapes = st.lists(sizes, max_size=4).filter(lambda shape: math.prod(shape) < 3000)
    shape = tuple(draw(shapes))
    if not shape:
        return shape, draw(st.sampled_from([None, ()]))
    one = st.integers(-len(shape), len(shape) - 1)
    several = st.lists(one, unique_by=lambda axis: axis % len(shape)).map(tuple)
    return shape, draw(one | several | st.none())


@st.composite
def cases(draw, infinities=True):
    """Return an input in some form, its values as float64 with NaN where missing, and an axis."""
    (shape, axis), rng = draw(shapes_and_axes()), draw(seeds)
    dtype = np.dtype(rng.choice(DTYPES) if rng.random() < 0.6 else "f8")
    x = PATTERNS[rng.choice(list(PATTERNS))](rng, math.prod(shape))
    if dtype.kind == "f":
        for special in (np.nan, np.inf, -np.inf) if infinities else (np.nan,):
            x[rng.random(x.size) < rng.choice([0, 0, 0.1, 0.6])] = special
    else:
        x = x.clip(0 if dtype.kind == "u" else -128, 127)
    x = LAYOUTS[rng.choice(list(LAYOUTS))](x.reshape(shape).astype(dtype))
    form = rng.choice(["array", "array", "masked", "broadcast", "list"])
    if form == "broadcast" and x.size and x.ndim:
        x = np.broadcast_to(x.take([0], rng.integers(x.ndim)), shape)
    clean = x.astype(np.float64)
    if form == "masked":
        mask = LAYOUTS[rng.choice(list(LAYOUTS))](np.asarray(rng.random(shape) < 0.3))
        return np.ma.MaskedArray(x, mask), np.where(mask, np.nan, clean), axis
    return x.tolist() if form == "list" and x.size else x, clean, axis


def as_lanes(x, axis):
    """Return ``(lane, row)``, the shape of a reduction, and what undoes the rearrangement."""
    axes = range(x.ndim) if axis is None else sorted(a % x.ndim for a in np.atleast_1d(axis))
    others = [a for a in range(x.ndim) if a not in axes]
    order = [*others, *axes]
    moved, shape = x.transpose(order), tuple(x.shape[a] for a in others)
    lanes = moved.reshape(math.prod(shape), math.prod(x.shape[a] for a in axes))
    return lanes, shape, lambda y: y.reshape(moved.shape).transpose(np.argsort(order).tolist())


def reduced(function, x, axis):
    """Apply a function to the present values of each lane; NaN if there are none."""
    lanes, shape, _ = as_lanes(x, axis)
    present = [lane[~np.isnan(lane)] for lane in lanes]
    return np.reshape([function(lane) if len(lane) else np.nan for lane in present], shape)


def median_of(lane):
    with np.errstate(invalid="ignore"):
        return np.median(lane)


def mad_of(lane):
    center = median_of(lane)
    with np.errstate(invalid="ignore"):
        return np.median(np.where(lane == center, 0, np.abs(lane - center)))


def exact_mean_std(values, ddof=0):
    """Return the mean and standard deviation by exact arithmetic, at any magnitude."""
    exact = [Fraction(float(value)) for value in values]
    mean = sum(exact) / len(exact)
    variance = sum((value - mean) ** 2 for value in exact) / (len(exact) - ddof)
    unit = max(map(abs, exact)) or 1
    return float(mean), float(Fraction(math.sqrt(variance / unit**2)) * unit)


def assert_same(found, expected):
    """Check values, shape and dtype."""
    np.testing.assert_array_equal(found, expected, strict=True)


def assert_close(found, expected, rtol=1e-12, atol=1e-12):
    np.testing.assert_allclose(found, expected, rtol, atol, strict=True)
