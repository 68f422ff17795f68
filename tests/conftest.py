import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,  # the first example compiles kernels
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which are not redistributed with the project."""
    folder = os.environ.get("FAROUT_DATA")
    if not folder:
        pytest.skip("set FAROUT_DATA to the folder of reference data sets")
    return Path(folder)
