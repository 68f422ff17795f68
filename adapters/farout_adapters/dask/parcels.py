"""Objects sent from many tasks to many others, through dask's own shuffle.

The shuffle moves a row for each pair of tasks, not for each value, and so it mostly copies.
"""

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.delayed import Delayed
lazy import dask.dataframe as dd
lazy import pandas as pd
lazy import pyarrow as pa


def pack(sender: int, contents: Sequence[object]) -> pd.DataFrame:
    """Wrap one object for each receiver."""
    packed = pd.Series(
        [pickle.dumps(one) for one in contents], dtype=pd.ArrowDtype(pa.large_binary())
    )
    return pd.DataFrame({"to": np.arange(len(packed)), "sender": sender, "content": packed})


def deliver(packed: list[Delayed], receivers: int) -> list[Delayed]:
    """Return what each receiver is sent."""
    table = dd.from_delayed(packed, meta=pack(0, []))
    return list(table.set_index("to", divisions=list(range(receivers + 1))).to_delayed())


def unpack(parcels: pd.DataFrame) -> list[Any]:
    """Return a receiver's objects, in the order of their senders."""
    contents = parcels["content"].array
    return [pickle.loads(contents[at]) for at in parcels["sender"].to_numpy().argsort()]
