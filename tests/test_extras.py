"""What works, and what is said, when no extra is installed."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

OPTIONAL = [
    "cftime",
    "dask",
    "distributed",
    "matplotlib",
    "netCDF4",
    "polars",
    "pyarrow",
    "scipy",
    "sklearn",
]

HIDE_OPTIONAL = f"""
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *where: None if name in {OPTIONAL} else find(name, *where)
"""

MAIN_JOB = """
import numpy as np, pandas as pd, xarray as xr
import farout as fo

values = np.array([1.0, 2, 3, 4, 100])
table = pd.DataFrame({"x": values, "shop": "a"})
fo.fit(table, by="shop", min_count=2).save("fences.farout")
print(fo.clip(values)[-1])
print(fo.clip(xr.DataArray(values, dims="time"), dim="time").values[-1])
print(fo.load("fences.farout").clip(table)["x"].iloc[-1])
print(fo.audit(table))
"""


def run_without_extras(code, folder):
    command = [sys.executable, "-c", HIDE_OPTIONAL + code]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder)


def test_the_main_job_needs_no_extra(tmp_path):
    done = run_without_extras(MAIN_JOB, tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split()[:3] == ["7.0"] * 3


@pytest.mark.parametrize(
    ("code", "extra"),
    [
        ("import farout.sklearn", "sklearn"),
        ("fo.fit(values, fo.ESD())", "scipy"),
        ("fo.fit(values).plot(values)", "plot"),
        ("fo.audit(values).plot()", "plot"),
        ("fo.audit(values).to_html('audit.html')", "plot"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(code, extra, tmp_path):
    done = run_without_extras(f"import farout as fo; values = [*range(30), 99]; {code}", tmp_path)
    error = done.stderr.splitlines()[-1]
    assert error.startswith("ImportError")
    assert f'pip install ".[{extra}]"' in error
    assert not list(tmp_path.iterdir())

    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert extra in project["optional-dependencies"]
