"""The sizes at which one way of working hands over to another.

None changes an order statistic, though some change the last digits of a sum. None is
compiled into a kernel, so tests can shrink them.
"""

# Which algorithm
SHORT_LANE = 32
"""Up to this length, a sorting network across many lanes beats sorting each."""
FEWEST_IN_NETWORK = 256
"""Lanes, below which a network's vectors would be mostly empty."""
SELECTED_LANE = 300
"""From this length on, selecting a few quantiles is faster than sorting."""
VALUES_PER_LEVEL = 75
"""With fewer in a lane for each quantile, selecting would sort most of it anyway."""
FEWEST_SELECTED = 1 << 16
"""Values, below which the time saved would never repay compiling the selection."""
LONG_LANE = 8000
"""From this length on, scanning a lane is faster than sorting it, or selecting in it."""
FEWEST_SCANNED = 5
"""A scan takes as long to set up as sorting this many of the shortest long lanes."""
MOST_LEVELS_SCANNED = 12
"""With more quantiles than this, one sort is faster than their scans."""
LEVELS_PER_PASS = 4
"""Quantiles that one scan looks for: each needs room for what it gathers."""
LARGE_GROUP = 1 << 16
"""Values in the average group, over all lanes, from which groups are taken one at a time."""
SMALL = 1 << 14
"""Values up to which the driver would take longer than sorting or transposing them."""
SMALL_IN_PLACE = 1 << 18
"""The same, if they are only read where they lie."""
FEW_TO_RANK = 1000
"""Below this length, packing keys costs more than it saves over ``argsort``."""

# How much work to a task, in values
TILE = 1 << 18
"""Sorted at a time: few enough for the cache, enough to hide the interpreter."""
CHUNK = 1 << 20
"""Scanned, moved or mapped at a time."""
LEAST_TASK = 1 << 17
"""Fewer are sorted in less time than it takes to wake a thread."""
PICKED_PER_TASK = 1 << 17
"""Gathered by a scan, and then selected among."""
PAIRED_PER_TASK = 1 << 14
"""For the medcouple and Qn, which take some twenty times as long as a sort."""
LANES_SIDE_BY_SIDE = 64
"""Interleaved lanes that are read together at least, so that whole cache lines are used."""

# Moving windows
NETWORK_WINDOW = 32
"""Up to this width, a sorting network is fastest; a wider strip outgrows the L1 cache."""
SORTED_WINDOW = 255
"""Up to this width, the MAD is found faster in a window kept sorted than among ranked rows."""
COUNTED_WINDOW = 96
"""Up to this width, a rank is found fastest by comparing with every value."""
SPAN = 1 << 15
"""Elements judged at a time, so that their statistics stay in the cache."""
STRETCH = 1 << 16
"""Elements in a task, if windows are short."""
WINDOWS_PER_STRETCH = 4
"""If they are long. A task also ranks one window of rows that are not its own."""
COPIED = 1 << 18
"""Neighbours copied at a time: few enough for the cache, enough to hide the interpreter."""

# Verbs, ranks and the audit
CONVERTED = 1 << 17
"""Values treated at a time if they are first copied, so that the copy stays in the cache."""
FENCES_PER_STRIP = 1 << 16
"""Interleaved lanes treated at a time, so that their fences stay in the cache."""
ROWS_PER_STRIP = 16
"""At least, so that fences are read or converted once for many values."""
NARROW = 16
"""Rows of fewer values are too short for a vector loop."""
JOINED = 64
"""Narrow rows that are treated as one."""
SHARED_SORT = 1 << 21
"""From this length on, threads share the work on one lane."""
TALLIED = 1 << 17
"""Values visited at a time. It is fixed, so that rounding does not depend on the threads."""

# Group keys
KEYS_PER_TASK = 1 << 17
"""Rows for one task: a tenth of a millisecond, and their copy as int64 stays in the cache."""
SAMPLED_KEYS = 1 << 15
"""Enough rows to meet all of a few thousand keys, and quickly sorted."""
ROOMY_TABLE = 1 << 18
"""A hash table this small stays in the cache, so it may as well be too empty for collisions."""

# Adapters
WORTH_THREADS = 1 << 16
"""Values in all pieces, below which waking threads takes longer than the work."""
LEAST_TO_HASH = 1 << 16
"""Rows that are worth a thread of their own, though their labels must then be merged."""
LONG_COLUMN = 1 << 18
"""From this length on, a column is read in place; shorter ones are copied side by side."""
LONG_TO_TREAT = 1 << 15
"""The same for a verb, which costs less for each call than a fit does."""
STACKED = 1 << 20
"""The most values in such a copy. A table no larger is read once, and held for the call."""
WORTH_A_QUERY = 1 << 14
"""From this length on, filling a Polars column's nulls first is quicker than `to_numpy`."""
FEATURES_PER_TASK = 1 << 16
"""Values of an array's features that one task writes, within the cache."""
PACKING_CHECKED = 1 << 15
"""Values tried against a variable's packing at a time, so that temporaries stay in the cache."""

# Data that is not in memory
VALUES_PER_QUERY = 1 << 24
"""A LazyFrame's columns are read together up to 128 MiB, since each read runs the query."""
FAN_IN = 8
"""Results merged by one dask task, which holds them all at once."""
LEAST_SAMPLE = 1 << 15
"""So few values cost nothing beside a pass, and may save one."""
LEAST_BUDGET = 1024
"""If a bracket could gather fewer values than this, a pass would hardly narrow it."""
SEGMENTS_PER_PASS = 1 << 14
"""Pairs of a group and a lane in one pass. Each may gather the least budget."""
OVERLAPPED_ROWS = 1 << 14
"""Laying out fewer rows in overlapping groups would be mostly the interpreter's time."""
BINNED_BLOCKS = 16
"""Lanes that fill more blocks than this are read twice rather than rechunked."""
BINNED_LANE = 500
"""Of shorter lanes, what is known about each would be a large part of the data."""
SAMPLED_CHUNKS = 16
"""Read for one row each, which is enough to lay out a lane's bins."""
