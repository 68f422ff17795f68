"""The README's chart: how many times faster than the fastest peer, for each target."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.measure import duration
from benchmarks.report import fastest_peer

AHEAD, BEHIND, GREY = "#2b6cb0", "#c05621", "#5f6368"


def draw(results, path):
    rows = [row for row in results["rows"] if "targets" in row["tags"]]
    if not rows:
        raise SystemExit("the chart shows the cases tagged 'targets', and these results have none")
    rows.sort(key=lambda row: fastest_peer(row)[1])
    peers, ratios = zip(*map(fastest_peer, rows), strict=True)

    figure = Figure(figsize=(9, 1.3 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.barh(
        [row["name"] for row in rows],
        [ratio - 1 for ratio in ratios],
        left=1,
        height=0.66,
        color=[AHEAD if ratio >= 1 else BEHIND for ratio in ratios],
    )
    for place, (row, peer, ratio) in enumerate(zip(rows, peers, ratios, strict=True)):
        beside = {"xytext": (4, 0), "textcoords": "offset points", "va": "center", "size": 9}
        times = f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.1f}x"
        axes.annotate(times, (max(ratio, 1), place), weight="bold", **beside)
        note = f"{duration(row['ours'])} vs {peer.split(',')[0]} {duration(row['peers'][peer])}"
        axes.annotate(note, (1, place), xycoords=("axes fraction", "data"), color=GREY, **beside)

    low, high = min(*ratios, 1) / 1.1, max(*ratios, 2) * 3.5
    ticks = [tick for tick in (0.1, 0.5, 1, 2, 5, 10, 30, 100, 1000) if low <= tick <= high]
    axes.set(xscale="log", xlim=(low, high), ylim=(-0.7, len(rows) - 0.3))
    axes.set_xticks(ticks, [f"{tick:,g}x" for tick in ticks])
    axes.minorticks_off()
    axes.axvline(1, color=GREY, linewidth=1)
    axes.grid(axis="x", color="#e8eaed")
    axes.set_axisbelow(True)
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set_visible(False)
    axes.set_title("Speed-up over the fastest peer", loc="left", weight="bold")
    axes.set_xlabel("Log scale. {processor}, {threads} threads.".format(**results), color=GREY)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
