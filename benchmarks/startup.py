"""New processes, to time against one that only loads Numba."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

FIT_AND_CLIP = """
import sys
import numpy as np
import farout as fo

x = np.random.default_rng(0).standard_normal((1000, 4))
fo.fit(x, "iqr").clip(x)
assert not {"pandas", "xarray", "sklearn"} & sys.modules.keys(), "a heavy import"
"""


def warm(_):
    return lambda: _python("-c", FIT_AND_CLIP)


def empty_cache(_):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            _python("-c", FIT_AND_CLIP, NUMBA_CACHE_DIR=folder)

    return run


def numba_alone(_):
    return lambda: _python(Path(__file__).with_name("numba_alone.py"))


def _python(*arguments, **environment):
    subprocess.run([sys.executable, "-P", *arguments], env=os.environ | environment, check=True)
