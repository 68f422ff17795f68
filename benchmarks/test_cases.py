"""Every case under pytest-benchmark, once its answer has been checked against its peers."""

import pytest

from benchmarks import sweep
from benchmarks.cases import CASES


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def case(request):
    return request.param.small() if request.config.getoption("--small") else request.param


def test_farout(case, benchmark):
    ours = case.ours()
    result = ours()
    for name, peer in case.peers().items():
        case.check(result, peer(), name)
    floor = case.floor_call()()
    if case.has("adapters"):
        case.check(result, floor, "the kernel")
    benchmark(ours)


@pytest.mark.parametrize(
    "prepare",
    [
        pytest.param(prepare, id=f"{feature.name}, {interface}")
        for feature in sweep.features()
        for interface, prepare in feature.interfaces().items()
    ],
)
def test_route_of_the_sweep(prepare, benchmark):
    benchmark(prepare(sweep.messy(100)))
