"""scikit-learn estimators that clip outliers, make features of them, or train without them.

They take arrays, and pandas and Polars DataFrames of mixed types. Missing values are allowed.
"""

from farout._extras import require

require("sklearn", "sklearn")

from farout._estimators.transformers import OutlierClipper, OutlierFeatures  # noqa: E402
from farout._estimators.trimmed import Trimmed  # noqa: E402

__all__ = ["OutlierClipper", "OutlierFeatures", "Trimmed"]
