"""What a benchmark case is, and what it takes to meet its target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module

import numpy as np

from benchmarks.inputs import Input, to_array

# Peers that do not promise the exact answer, and how far off they may be.
APPROXIMATE = {"QuantileTransformer": 0.01}


@dataclass(frozen=True)
class Case:
    """One row of the table. `job` and `floor` take the data and return the call to time."""

    name: str
    input: Input
    job: Callable
    floor: Callable
    target: float | None = None  # times faster than the fastest peer, at least
    floor_limit: float | None = None  # times as long as the floor, at most
    tags: str = ""
    against: Mapping[str, float] = field(default_factory=dict)  # targets against named peers
    options: Mapping[str, int] = field(default_factory=dict)  # for the job and its peers

    def has(self, tag):
        return tag in self.tags.split()

    def small(self):
        return replace(self, input=self.input.small())

    def ours(self):
        return self.job(self.input.build(), **self.options)

    def floor_call(self):
        return self.floor(self.input.build())

    def peers(self):
        if not (self.target or self.against):
            return {}
        # Imported late, because regression runs do without the peers.
        spellings = getattr(import_module("benchmarks.peers"), self.job.__name__)
        return dict(spellings(self.input.build(), **self.options))

    def check(self, ours, theirs, peer):
        """Raise unless two results are the same answer."""
        ours, theirs = (np.squeeze(to_array(each)) for each in (ours, theirs))
        # Peers that add up float32 in float32 lose digits.
        tolerance = APPROXIMATE.get(peer, 1e-2 if self.input.values == "float32" else 1e-9)
        close = {"rtol": tolerance, "atol": tolerance, "equal_nan": True}
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, **close):
            raise AssertionError(f"{self.name}: {peer} disagrees\nours: {ours}\ntheirs: {theirs}")

    def misses(self, ours, floor, peers):
        """Describe each target that these times miss."""
        missed = [
            f"{ratio:g}x {peer}"
            for peer, ratio in self.against.items()
            if peers[peer] / ours < ratio
        ]
        if self.target and (fastest := min(peers.values())) / ours < self.target:
            if not (self.has("width") and fastest < floor):
                missed.append(f"{self.target:g}x")
            elif ours > 2 * floor:  # the peer beat the floor, as by skipping nulls unread
                missed.append("2x of floor")
        if self.floor_limit and ours / floor > self.floor_limit:
            missed.append(f"{self.floor_limit:g}x of floor")
        return missed

    def memory_limit(self, threads):
        """Bytes of scratch allowed: on each thread four lanes, or 4 MiB of tiles of short ones."""
        return threads * max(4 * 8 * self.input.shape[0], 4 * 2**20)
