"""Quantiles from a byte for each value and a second read, against NumPy."""

import numpy as np
import pytest

from farout_kernels.layout.segments import Segments
from farout_kernels.stats import bins
from farout_kernels.stats.quantiles import encode_levels
from farout_kernels.stats.selection import quantiles_of_kept
from tests.kernels.support import PATTERNS, assert_same

LEVELS = [0, 0.25, 0.26, 0.5, 0.99, 1]


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("sampled", [slice(None, None, 40), slice(1)], ids=["fair", "one row"])
def test_the_kept_values_give_exact_quantiles(pattern, dtype, sampled):
    rng, lanes = np.random.default_rng(0), bins._SIDE_BY_SIDE + 3
    x = np.column_stack([PATTERNS[pattern](rng, 600) for _ in range(lanes)]).astype(dtype)
    for special in np.nan, np.inf, -np.inf:
        x[rng.random(x.shape) < 0.03] = special
    scale, levels = bins.scales(x[sampled]), encode_levels(LEVELS)

    found = bins.locate(levels, bins.to_bins(scale, x))
    owners, values = bins.keep(scale, found.bins, x, slice(0, lanes))
    sizes = np.bincount(owners, minlength=lanes)
    kept = Segments.end_to_end(values[owners.argsort()].astype(float), sizes)
    quantiles = quantiles_of_kept(kept, found.skipped, found.counts.astype(int), levels)

    finite = np.where(np.isfinite(x), x.astype(float), np.nan)
    assert_same(quantiles, np.nanquantile(finite, LEVELS, axis=0))
    assert (sizes == found.kept).all()
