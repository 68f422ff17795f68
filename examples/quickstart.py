"""Fit fences on training data, apply them to test data, and check a grid cell by cell."""

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import farout as fo

# The Wisconsin breast cancer data (Wolberg, Street and Mangasarian) ships with scikit-learn.
columns = ["mean radius", "mean area", "area error", "target"]
train, test = train_test_split(load_breast_cancer(as_frame=True).frame[columns], random_state=0)

print("== Look before treating ==")
print(fo.audit(train, target="target"))

print("\n== Fences, learned from the training rows alone ==")
fences = fo.fit(train, fo.IQR(1.5), exclude="target")
print(fences)

flags = fences.flag(test)
outliers = test[flags.any(axis=1)].head(3)
print(f"\n== Flagged among {len(test)} test rows ==\n{flags.sum().to_string()}")
print(f"\n== Three of those rows ==\n{outliers}")
print(f"\n== Clipped ==\n{fences.clip(outliers)}")
print(f"\n== Scored ==\n{fences.score(outliers).round(2)}")

# Two years of made-up temperatures. 30 degrees is normal in the south and wrong in the north.
noise = np.random.default_rng(0).uniform(-4, 4, (730, 2, 3))
weather = xr.Dataset(
    {"temperature": (("time", "lat", "lon"), noise + np.array([[28], [5]]), {"units": "degC"})},
    {"time": pd.date_range("2020-01-01", periods=730), "lat": [10, 60], "lon": [0, 1, 2]},
)
weather["temperature"].loc["2021-07-01", :, 1] = 30

per_cell = fo.fit(weather.sel(time="2020"), "mad", dim="time")
later = weather.sel(time="2021")
print(f"\n== Fences for each cell, learned from 2020 ==\n{per_cell}")
print(f"\n== Flagged in 2021 ==\n{per_cell.flag(later)['temperature'].sum('time').to_pandas()}")
for verb in per_cell.clip, per_cell.score:
    day = verb(later)["temperature"].sel(time="2021-07-01")
    print(f"\n== {verb.__name__} on 2021-07-01 ==\n{day.round(1).to_pandas()}")
