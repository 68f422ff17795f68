import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Event, LocalCluster, get_worker
from numpy.testing import assert_array_equal

import farout as fo

PATIENCE = 120


@pytest.fixture(scope="module")
def client():
    with (
        # Or the cluster, checking on one restart in the middle of the next, gives the worker up.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("limit", ["32KiB", "1KiB"], ids=["whole lanes", "tall lanes"])
def test_a_worker_is_restarted_during_the_fit(client, limit, tmp_path):
    values = np.random.default_rng(0).standard_t(3, (2000, 6))
    stalled = tmp_path / "address"

    def read(block, block_id=None):
        """Hold up the first worker to reach one chunk, until it is restarted."""
        if block_id == (5, 0) and not stalled.exists():
            stalled.write_text(get_worker().address)
            Event(limit).set()
            time.sleep(PATIENCE)
        return block

    lazy = da.from_array(values, (250, 6)).map_blocks(read, meta=values[:0])
    with dask.config.set({"array.chunk-size": limit}), ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(fo.fit, lazy, "mad")
        assert Event(limit).wait(PATIENCE)
        assert not fitting.done()
        client.restart_workers([stalled.read_text()], timeout=PATIENCE)
        fences = fitting.result(PATIENCE)
    assert stalled.read_text() not in client.nthreads()
    assert_array_equal(fences.center, np.median(values, axis=0))
    assert_array_equal(fences.clip(lazy).compute(), fo.clip(values, "mad"))


def test_a_grouped_table(client):
    random = np.random.default_rng(1)
    table = pd.DataFrame({"x": random.standard_t(3, 900), "shop": random.integers(0, 4, 900)})
    result = fo.features(dd.from_pandas(table, npartitions=5), by="shop").compute()
    pd.testing.assert_frame_equal(result, fo.features(table, by="shop"), check_exact=True)


def test_kernels_keep_to_one_thread_in_a_task(client):
    from farout_adapters import adapter_for
    from farout_adapters.core.adapter import LaneChoice

    def threads(array):
        return np.full(array.block.rows, fo.get_num_threads())

    client.run(lambda: fo.set_num_threads(4))
    (piece,) = adapter_for(da.zeros(4, chunks=2)).select(LaneChoice()).pieces
    assert piece.apply(threads, lambda _: np.dtype(int)).compute().tolist() == [1] * 4


def test_a_worker_is_killed_during_the_second_pass(client, tmp_path):
    table = pd.DataFrame(np.random.default_rng(2).standard_t(3, (20_000, 2)), columns=["x", "y"])

    def read(start):
        """End the worker that reads one partition for the second time."""
        if start == 15_000:
            with (tmp_path / "reads").open("a") as reads:
                reads.write(".")
                second = reads.tell() == 2
            if second:
                os.kill(os.getpid(), signal.SIGKILL)
        return table[start : start + 1000]

    before = set(client.nthreads())
    fences = fo.fit(dd.from_map(read, range(0, 20_000, 1000), meta=table[:0]))
    assert before - set(client.nthreads())
    pd.testing.assert_frame_equal(fences.table(), fo.fit(table).table(), check_exact=True)


@pytest.mark.parametrize("fatal", [2, 3], ids=["bins", "quantiles"])
@pytest.mark.filterwarnings("ignore::farout.FitWarning")
def test_a_worker_is_killed_during_the_fit_of_a_wide_grid(client, fatal, tmp_path):
    values = np.random.default_rng(4).standard_t(3, (600, 60))
    values[::2, 7] = 0  # this cell is refitted whole

    def read(block, block_id=None):
        """End a worker at the last chunk, which is so long that the sample reads it too."""
        if block_id == (22, 0):
            with (tmp_path / "reads").open("a") as reads:
                reads.write(".")
                if reads.tell() == fatal:
                    reads.flush()
                    os.kill(os.getpid(), signal.SIGKILL)
        return block

    lazy = da.from_array(values, ((0, *[25] * 21, 75), 60)).map_blocks(read, meta=values[:0])
    client.wait_for_workers(2, PATIENCE)
    before = set(client.nthreads())
    with dask.config.set({"array.chunk-size": "7KiB"}):
        fences = fo.fit(lazy)
    assert before - set(client.nthreads())
    assert_array_equal(fences.center, np.median(values, axis=0))
    pd.testing.assert_frame_equal(fences.table(), fo.fit(values).table(), check_exact=True)


def test_ranks_and_windows_between_workers(client):
    random = np.random.default_rng(3)
    table = pd.DataFrame({"x": random.poisson(9, 900), "shop": random.integers(0, 4, 900)})
    lazy = dd.from_pandas(table, npartitions=4)
    for call in (fo.percentile_rank, lambda x, by: fo.rolling(x, window=9, by=by).score()):
        pd.testing.assert_frame_equal(call(lazy, by="shop").compute(), call(table, by="shop"))
