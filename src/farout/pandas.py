"""Import this module to give Series and DataFrames a ``.farout`` accessor.

Examples
--------
>>> import pandas as pd
>>> import farout.pandas
>>> pd.Series([1, 2, 3, 4, 100]).farout.clip("iqr").tolist()
[1.0, 2.0, 3.0, 4.0, 7.0]
"""

import pandas as pd

from farout._accessor import Accessor

pd.api.extensions.register_series_accessor("farout")(Accessor)
pd.api.extensions.register_dataframe_accessor("farout")(Accessor)
