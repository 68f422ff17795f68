"""The kernels: NumPy in, NumPy out, on any axis, layout and real dtype."""

from farout_kernels.api import (
    clip,
    mad,
    mean_std,
    medcouple,
    median,
    percentile_rank,
    quantile,
    zscore,
)

__all__ = [
    "clip",
    "mad",
    "mean_std",
    "medcouple",
    "median",
    "percentile_rank",
    "quantile",
    "zscore",
]
