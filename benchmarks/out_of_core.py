"""Fit and clip data that is several times the memory of a local dask cluster.

    python benchmarks/out_of_core.py            # 4 times the memory of two 1 GB workers
    python benchmarks/out_of_core.py --small    # tiny data, to check that it runs

It writes a Zarr grid chunked along time and a tall Parquet table to a temporary folder. Each job
finds IQR fences, clips, and sums the result, on a cluster of its own. Passes are the values read
from storage over the values stored. Peak memory is the workers' summed resident size.
"""

import argparse
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import xarray as xr
from dask.utils import format_bytes, parse_bytes
from distributed import Client, LocalCluster, get_client, get_worker, progress

import farout as fo

COLUMNS = [f"x{number}" for number in range(8)]
K = 1.5


def write_grid(path, size, chunk, steps):
    side = int(np.ceil(np.sqrt(size / 4 / steps)))
    chunks = (max(chunk // (4 * side**2), 1), side, side)
    noise = da.random.default_rng(0).standard_normal((steps, side, side), chunks=chunks)
    grid = xr.Dataset({"t2m": (("time", "lat", "lon"), (280 + 5 * noise).astype("f4"))})
    grid.to_zarr(path, consolidated=False)
    return grid.t2m.size


def write_table(path, size, chunk):
    rows, files = chunk // (8 * len(COLUMNS)), -(-size // chunk)
    path.mkdir()
    for number in range(files):
        values = np.random.default_rng(number).lognormal(size=(len(COLUMNS), rows))
        table = pd.DataFrame(values.T, columns=COLUMNS)
        table.to_parquet(path / f"{number:05}.parquet", use_dictionary=False)
    return files * rows * len(COLUMNS)


def counted(chunk):
    get_worker().log_event("values read", int(chunk.size))
    return chunk


def open_grid(path):
    grid = xr.open_zarr(path, consolidated=False).t2m
    return grid.copy(data=grid.data.map_blocks(counted, meta=grid.data._meta))


def open_table(path):
    table = dd.read_parquet(path)
    return table.map_partitions(counted, meta=table._meta)


def tukey(first, third):
    return first - K * (third - first), third + K * (third - first)


def grid_with_farout(grid):
    fences = fo.fit(grid, fo.IQR(K), dim="time")
    return fences.upper, fences.clip(grid)


def grid_with_xarray(grid):
    whole = grid.chunk(time=-1, lat="auto", lon=-1)
    quartiles = whole.quantile([0.25, 0.75], "time").compute().drop_vars("quantile")
    lower, upper = tukey(*quartiles)
    return upper, grid.clip(lower.astype(grid.dtype), upper.astype(grid.dtype))


def table_with_farout(table):
    fences = fo.fit(table, fo.IQR(K))
    return fences.upper, fences.clip(table)


def table_with_dask(table):
    quartiles = table.quantile([0.25, 0.75]).compute()
    lower, upper = tukey(quartiles.iloc[0], quartiles.iloc[1])
    # NumPy column by column avoids the aligning that pandas' clip does for a Series of bounds.
    return upper, table.map_partitions(clip_columns, lower.to_dict(), upper.to_dict(), meta=table)


def clip_columns(part, lower, upper):
    clipped = {name: part[name].to_numpy().clip(lower[name], upper[name]) for name in part}
    return pd.DataFrame(clipped, part.index, copy=False)


def with_progress(graph, keys, **options):
    """Be a dask scheduler that draws a progress bar for every computation."""
    client = get_client()
    futures = client.get(graph, keys, sync=False, **options)
    progress(futures)
    print()
    return client.gather(futures)


def warm_up(job):
    """Run a job on a little data, to load compiled code, which a long job would not notice."""
    values = np.random.default_rng(0).random((6000, len(COLUMNS)))
    if job.__name__.startswith("grid"):
        data = xr.DataArray(values.astype("f4")[..., None], dims=["time", "lat", "lon"]).chunk()
    else:
        data = dd.from_pandas(pd.DataFrame(values, columns=COLUMNS), npartitions=2)
    with dask.config.set(scheduler="synchronous"):
        for some in (data, data[:100]) if isinstance(data, xr.DataArray) else (data,):
            job(some)[1].compute()


@contextmanager
def watching_memory(pids):
    processes, done, seen = [psutil.Process(pid) for pid in pids], threading.Event(), [0]

    def watch():
        while not done.wait(0.05):
            seen.append(sum(p.memory_info().rss for p in processes if p.is_running()))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


def measure(job, open_data, path, stored, options):
    print(job.__name__.replace("_", " "))
    with (
        LocalCluster(
            n_workers=options.workers,
            threads_per_worker=1,
            memory_limit=options.memory,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=path.parent,
        ) as cluster,
        Client(cluster) as client,
        dask.config.set(scheduler=with_progress),
    ):
        client.run(warm_up, job)
        if job is table_with_farout:  # the only one that selects in this process
            warm_up(job)
        pids = client.run(lambda: psutil.Process().pid)
        with watching_memory(pids.values()) as memory:
            start = time.perf_counter()
            upper, clipped = job(open_data(path))
            fitted = time.perf_counter()
            clipped.sum(skipna=False).compute()
            stop = time.perf_counter()
        read = sum(size for _, size in client.get_events("values read"))
        restarted = pids.keys() - client.nthreads().keys()
    return np.asarray(upper), {
        "job": job.__name__.replace("_", " "),
        "passes": round(read / stored, 2),
        "peak memory": format_bytes(max(memory)),
        "restarts": len(restarted),
        "fit, s": round(fitted - start, 2),
        "total, s": round(stop - start, 2),
    }


def compare(ours, theirs, open_data, path, stored, options):
    exact, own = measure(ours, open_data, path, stored, options)
    upper, peer = measure(theirs, open_data, path, stored, options)
    own["speed-up"] = round(peer["total, s"] / own["total, s"], 2)
    peer["fences differ by"] = f"{np.abs(upper / exact - 1).max():.1e}"
    return [own, peer]


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", type=parse_bytes, default="1GB", help="of each worker")
    parser.add_argument("--times", type=float, default=4, help="data size over workers' memory")
    parser.add_argument("--chunk", type=parse_bytes, default="32MiB", help="as stored")
    parser.add_argument("--steps", type=int, default=3650, help="time steps of the grid")
    parser.add_argument("--only", choices=["grid", "table"])
    parser.add_argument("--folder", help="where the temporary files go")
    parser.add_argument("--small", action="store_true", help="tiny data, to check that it runs")
    options = parser.parse_args()
    if options.small:
        options.times, options.chunk, options.steps = 0.004, parse_bytes("1MiB"), 365
    return options


def main():
    options = parse_options()
    size = int(options.times * options.workers * options.memory)
    dask.config.set({"distributed.admin.low-level-log-length": None})  # keep every read
    rows = []
    if options.only != "table":
        with (
            tempfile.TemporaryDirectory(dir=options.folder) as folder,
            dask.config.set({"array.chunk-size": options.chunk}),  # what both sides rechunk to
        ):
            path = Path(folder, "grid.zarr")
            stored = write_grid(path, size, options.chunk, options.steps)
            rows += compare(grid_with_farout, grid_with_xarray, open_grid, path, stored, options)
    if options.only != "grid":
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            path = Path(folder, "table")
            stored = write_table(path, size, options.chunk)
            rows += compare(table_with_farout, table_with_dask, open_table, path, stored, options)
    print(f"{format_bytes(size)} on {options.workers} workers of {format_bytes(options.memory)}")
    print(pd.DataFrame(rows).to_string(index=False, na_rep=""))


if __name__ == "__main__":
    main()
