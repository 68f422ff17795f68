"""Treat data that is several times the allowed memory, beside hand-written dask and Polars.

    python benchmarks/out_of_core.py            # 4 times the memory of two 1 GB workers
    python benchmarks/out_of_core.py --small    # tiny data, to check that it runs

It writes a Zarr grid chunked along time and a tall Parquet table to a temporary folder.

grid, table   Find IQR fences, clip, and sum the result, through dask.
rank          Take percentile ranks of some of the table's columns, and sum their squares.
polars        Find IQR fences, clip, and write Parquet, through a LazyFrame.

Each dask job has a cluster of its own, and its peak memory is the workers' summed resident size.
Passes are the values read from storage over the values that the job is about. Each Polars job has
a process of its own, whose peak is to be read against the memory of all the workers together.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import xarray as xr
from dask.utils import format_bytes, parse_bytes
from distributed import Client, KilledWorker, LocalCluster, get_worker
from distributed.client import ClosedClientError

import farout as fo

COLUMNS = [f"x{number}" for number in range(32)]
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


def open_table(path, columns=COLUMNS):
    table = dd.read_parquet(path, columns=columns)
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


def rank_with_farout(table):
    return None, fo.percentile_rank(table) ** 2


def rank_with_dask(table):
    """Sort by each column, rank within the partitions, add their offsets, and sort back."""
    starts = np.cumsum([0, *table.map_partitions(len).compute()])
    ranks = []
    for name in table.columns:
        numbered = table[[name]].map_partitions(number_rows, starts, meta={name: "f8", "row": "i8"})
        ordered = numbered.set_index(name).persist()
        before = np.cumsum([0, *ordered.map_partitions(len).compute()])
        ranked = ordered.map_partitions(
            rank_rows, before, meta={"row": "i8", "rank": "f8"}, clear_divisions=True
        )
        ranks.append(ranked.set_index("row", divisions=starts.tolist())["rank"].rename(name))
    return None, dd.concat(ranks, axis=1) ** 2


def number_rows(part, starts, partition_info):
    return part.assign(row=starts[partition_info["number"]] + np.arange(len(part)))


def rank_rows(part, before, partition_info):
    ranks = part.index.to_series().rank().to_numpy() + before[partition_info["number"]]
    return pd.DataFrame({"row": part["row"].to_numpy(), "rank": ranks / before[-1]})


def warm_up(job):
    """Run a job on a little data, to load compiled code, which a long job would not notice."""
    values = np.random.default_rng(0).random((6000, len(COLUMNS)))
    if job.__name__.startswith("grid"):
        grid = xr.DataArray(values.astype("f4")[..., None], dims=["time", "lat", "lon"]).chunk()
        inputs = [grid[:100], grid.chunk(time=200)]
    else:
        table = dd.from_pandas(pd.DataFrame(values, columns=COLUMNS), npartitions=2)
        inputs = [table[COLUMNS[:1]] if job.__name__.startswith("rank") else table]
    alone = {"scheduler": "synchronous", "dataframe.shuffle.method": "tasks"}
    with dask.config.set(alone | {"array.chunk-size": "24KiB", "array.rechunk.method": "tasks"}):
        for some in inputs:
            job(some)[1].compute()


@contextmanager
def watching_memory(pids):
    processes, done, seen = [psutil.Process(pid) for pid in pids], threading.Event(), [0]

    def watch():
        while not done.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                seen.append(sum(p.memory_info().rss for p in processes if p.is_running()))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


@contextmanager
def giving_up(client, seconds):
    """Cancel a job that takes too long: a worker that is short of memory may pause for ever."""
    timer = threading.Timer(seconds, client.close)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def on_cluster(open_data, values, folder, options, job):
    if not options.small:
        warm_up(job)
    with (
        LocalCluster(
            n_workers=options.workers,
            threads_per_worker=options.threads,
            processes=not options.small,
            memory_limit=None if options.small else options.memory,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=folder,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        if not options.small:
            client.run(warm_up, job)
        pids = client.run(lambda: psutil.Process().pid)
        with watching_memory(pids.values()) as memory, giving_up(client, options.patience):
            start = time.perf_counter()
            upper, result = job(open_data())
            fitted = time.perf_counter()
            total = result.sum(skipna=False).compute()
            stop = time.perf_counter()
        read = sum(size for _, size in client.get_events("values read"))
        restarted = pids.keys() - client.nthreads().keys()
    return np.asarray(total if upper is None else upper), {
        "passes": round(read / values, 2),
        "peak memory": format_bytes(max(memory)),
        "restarts": len(restarted),
        "fit, s": round(fitted - start, 2),
        "total, s": round(stop - start, 2),
    }


def in_process(path, library):
    script = Path(__file__).with_name("out_of_core_polars.py")
    output = path.with_name("clipped.parquet")
    command = [sys.executable, script, library, path, output]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as process,
        watching_memory([process.pid]) as memory,
    ):
        answer, _ = process.communicate()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    output.unlink()  # or the next job would wait for it to reach the disk
    upper, fit, total = json.loads(answer)
    return np.asarray(upper), {
        "peak memory": format_bytes(max(memory)),
        "fit, s": round(fit, 2),
        "total, s": round(total, 2),
    }


def label(job):
    return f"LazyFrame with {job}" if isinstance(job, str) else job.__name__.replace("_", " ")


def attempt(measure, job):
    try:
        answer, figures = measure(job)
    except (KilledWorker, CancelledError, ClosedClientError) as error:
        reason = "out of memory" if isinstance(error, KilledWorker) else "gave up"
        answer, figures = np.nan, {"peak memory": reason, "total, s": np.nan}
    print(label(job), *figures.values(), sep="  ", flush=True)
    return answer, {"job": label(job), **figures}


def compare(ours, theirs, measure, rounds):
    """Keep each job's best turn, and tell how far apart their fences (or sums of ranks) are."""
    turns = [[attempt(measure, job) for job in (ours, theirs)] for _ in range(rounds)]
    answers, rows = zip(
        *[
            min(own, key=lambda turn: np.nan_to_num(turn[1]["total, s"], nan=np.inf))
            for own in zip(*turns, strict=True)
        ],
        strict=True,
    )
    rows[0]["speed-up"] = round(rows[1]["total, s"] / rows[0]["total, s"], 2)
    rows[1]["differs by"] = f"{np.abs(answers[1] / answers[0] - 1).max():.1e}"
    return rows


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="of each worker")
    parser.add_argument("--memory", type=parse_bytes, default="1GB", help="of each worker")
    parser.add_argument("--times", type=float, default=4, help="data size over workers' memory")
    parser.add_argument("--chunk", type=parse_bytes, default="32MiB", help="as stored")
    parser.add_argument("--steps", type=int, default=3650, help="time steps of the grid")
    parser.add_argument("--ranked", type=int, default=2, help="how many columns to rank")
    jobs = ["grid", "table", "rank", "polars"]
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--folder", help="where the temporary files go")
    parser.add_argument("--rounds", type=int, default=1, help="turns for each job; the best counts")
    parser.add_argument("--patience", type=float, default=400, help="seconds for a dask job")
    parser.add_argument("--small", action="store_true", help="tiny data, to check that it runs")
    options = parser.parse_args()
    if options.small:
        options.times, options.chunk, options.steps = 0.003, parse_bytes("1MiB"), 365
        options.workers, options.ranked = 1, 1
    return options


def grid_jobs(folder, size, options):
    path = Path(folder, "grid.zarr")
    with dask.config.set({"array.chunk-size": options.chunk}):  # what both sides rechunk to
        values = write_grid(path, size, options.chunk, options.steps)
        measure = partial(on_cluster, partial(open_grid, path), values, folder, options)
        return compare(grid_with_farout, grid_with_xarray, measure, options.rounds)


def table_jobs(folder, size, options):
    path, rows = Path(folder, "table"), []
    values = write_table(path, size, options.chunk)
    if "table" in options.only:
        measure = partial(on_cluster, partial(open_table, path), values, folder, options)
        rows += compare(table_with_farout, table_with_dask, measure, options.rounds)
    if "rank" in options.only:
        ranked = values // len(COLUMNS) * options.ranked
        some = partial(open_table, path, COLUMNS[: options.ranked])
        measure = partial(on_cluster, some, ranked, folder, options)
        rows += compare(rank_with_farout, rank_with_dask, measure, options.rounds)
    if "polars" in options.only:
        rows += compare("farout", "polars", partial(in_process, path), options.rounds)
    return rows


def main():
    options = parse_options()
    size = int(options.times * options.workers * options.memory)
    dask.config.set({"distributed.admin.low-level-log-length": None})  # keep every read
    dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})  # wait for a restart
    rows = []
    for jobs, names in (grid_jobs, {"grid"}), (table_jobs, {"table", "rank", "polars"}):
        if names.intersection(options.only):
            with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                rows += jobs(folder, size, options)
    print(f"{format_bytes(size)} on {options.workers} workers of {format_bytes(options.memory)}")
    print(pd.DataFrame(rows).to_string(index=False, na_rep=""))


if __name__ == "__main__":
    main()
