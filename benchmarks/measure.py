"""Time and memory."""

import gc
import time
import tracemalloc

SHORTEST_SAMPLE = 0.002  # seconds; quicker calls are timed in batches


def timed(call):
    """Return a call's result, and the seconds that it took."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def sample(call):
    """Return the seconds that one call takes, the freeing of its result included."""
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SHORTEST_SAMPLE or not count:
        call()
        count += 1
    return elapsed / count


def interleave(calls, budget, least=3):
    """Return the best time of each call, from rounds in which each takes its turn.

    Noise only ever adds time, and taking turns gives every call the same chance of a quiet moment.
    """
    best, rounds, end = dict.fromkeys(calls, float("inf")), 0, time.perf_counter() + budget
    while rounds < least or time.perf_counter() < end:
        order = list(calls) if rounds % 2 else reversed(calls)
        for name in order:
            best[name] = min(best[name], sample(calls[name]))
        rounds += 1
    return best


def scratch_bytes(call):
    """Return the peak that Python and NumPy allocate during a call, less what its result keeps."""
    gc.collect(0)
    tracemalloc.start()
    try:
        _result = call()
        gc.collect(0)  # scratch that only a cycle holds is not part of the result
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak - kept


def duration(seconds):
    for unit, scale in ("µs", 1e6), ("ms", 1e3):
        if round(seconds * scale) < 1000:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def megabytes(count):
    return f"{count / 1e6:.1f} MB"
