"""Time cases against their peers and floors, and say which targets hold."""

import os
import platform
import statistics
from importlib.metadata import version

from cpuinfo import get_cpu_info

import farout as fo
from benchmarks.measure import duration, interleave, megabytes, scratch_bytes, timed

WIDTH_TARGET = 3
AT_THE_FLOOR = 1.2  # a case this near to the speed of memory has nothing left to gain
HOPELESS = 2.5  # a peer this many times slower than another is run once only
LIBRARIES = ["farout", "numba", "numpy", "pandas", "xarray", "polars", "numbagg", "bottleneck"]
LIBRARIES += ["scipy", "scikit-learn", "feature-engine", "astropy", "statsmodels"]
COLUMNS = {"case": 46, "farout": 9, "fastest peer": 27, "speed-up": 8, "of floor": 8}


def setting():
    return {
        "processor": get_cpu_info().get("brand_raw", platform.machine()),
        "cores": os.cpu_count(),
        "threads": fo.get_num_threads(),
        "versions": {"Python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
    }


def check_peers(case, ours, peers):
    """Check that every peer gives our answer, and return how long each took over it."""
    expected, seconds = ours(), {}
    for name, call in peers.items():
        result, seconds[name] = timed(call)
        case.check(expected, result, name)
    return seconds


def run(case, memory, budget):
    """Measure one case, for about `budget` seconds once the answers are checked."""
    for call in case.small().peers().values():
        call()  # some peers compile on first use
    ours, floor, peers = case.ours(), case.floor_call(), case.peers()
    seconds = check_peers(case, ours, peers)
    # A hopeless peer is not worth repeating, unless it is cheap: its first run may be unlucky.
    close = max(HOPELESS * min(seconds.values(), default=0), budget / 5)
    rivals = {
        name: call
        for name, call in peers.items()
        if seconds[name] <= 1.5 * budget and (seconds[name] <= close or name in case.against)
    }
    best = interleave({"ours": ours, "floor": floor, **rivals}, budget)
    times = {
        "ours": best["ours"],
        "floor": best["floor"],
        "peers": {name: min(first, best.get(name, first)) for name, first in seconds.items()},
    }
    row = {"name": case.name, "tags": case.tags.split(), **times, "missed": case.misses(**times)}
    if memory:
        row["scratch"] = scratch_bytes(ours)
        limit = case.memory_limit(fo.get_num_threads())
        if limit and row["scratch"] > limit:
            row["missed"].append(f"{megabytes(limit)} of scratch")
    return row


def fastest_peer(row):
    """Return the name of the fastest peer, and how many times as long as ours it takes."""
    name = min(row["peers"], key=row["peers"].get)
    return name, row["peers"][name] / row["ours"]


def header(memory, markdown):
    cells = [*COLUMNS, *["scratch"] * memory, "target"]
    rule = "\n" + _line(["---"] * len(cells), markdown) if markdown else ""
    return _line(cells, markdown) + rule


def line(row, markdown):
    peer = ["", ""]
    if row["peers"]:
        name, ratio = fastest_peer(row)
        peer = [f"{name} {duration(row['peers'][name])}", f"{ratio:,.2f}x"]
    cells = [row["name"], duration(row["ours"]), *peer, f"{row['ours'] / row['floor']:,.2f}x"]
    cells += [megabytes(row["scratch"])] if "scratch" in row else []
    return _line(
        [*cells, "MISSED " + ", ".join(row["missed"]) if row["missed"] else "met"], markdown
    )


def summary(results):
    rows, versions = results["rows"], results["versions"]
    lines = [f"Targets met in {sum(not row['missed'] for row in rows)} of {len(rows)} cases."]
    width = [row for row in rows if "width" in row["tags"]]
    ratios = [fastest_peer(row)[1] for row in width if row["ours"] > AT_THE_FLOOR * row["floor"]]
    if len(ratios) > 1:  # one of the targets is a width case too
        mean = statistics.geometric_mean(ratios)
        verdict = "met" if mean >= WIDTH_TARGET else "MISSED"
        lines.append(
            f"Geometric mean over {len(ratios)} width cases: {mean:.2f}x "
            f"(target {WIDTH_TARGET}x, {verdict}). It leaves out {len(width) - len(ratios)} "
            f"that are within {AT_THE_FLOOR}x of their floor."
        )
    lines.append("{processor}, {cores} cores, {threads} threads.".format(**results))
    lines.append(", ".join(f"{name} {number}" for name, number in versions.items()) + ".")
    return "\n".join(lines)


def _line(cells, markdown):
    if markdown:
        return f"| {' | '.join(cells)} |"
    name, *figures, verdict = cells
    first, *widths = *COLUMNS.values(), 9
    aligned = [cell.rjust(width) for cell, width in zip(figures, widths, strict=False)]
    return "  ".join([name.ljust(first), *aligned, verdict])
