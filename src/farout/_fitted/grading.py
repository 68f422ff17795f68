"""QARTOD's quality codes, from the verdicts of several tests on the same data."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple, Unpack, cast, overload

import numpy as np
lazy import polars as pl
lazy import pyarrow as pa
lazy import xarray as xr

from farout._fitted.bridging import in_memory
from farout._fitted.fences import Fences, open_for, verb_results
from farout._fitted.fitting import FitOptions, RuleLike, fit, open_for_fit
from farout._fitted.one_shot import fit_and_apply
from farout._fitted.rolling import Rolling, judgements
from farout._fitted.saving import contents_of
from farout._fitted.signatures import Plain
from farout._rules.base import Rule
from farout_adapters import adapter_for
from farout_adapters.core.adapter import Adapter, LaneChoice, Results
from farout_adapters.core.missing import checked_codes
from farout_adapters.core.rows import check_paired
from farout_adapters.core.schemas import TableSchema, TreeSchema, listing
from farout_adapters.tables.record import RecordAdapter
from farout_adapters.tables.table import TableAdapter
from farout_kernels import verbs
from farout_kernels.layout.inputs import is_from
from farout_kernels.layout.lane_array import LaneArray
from farout_kernels.runtime.arrays import Array
from farout_kernels.verbs.formulas import FLAGGED, INSIDE, MISSING, UNJUDGED

type Tests = RuleLike | Fences | Rolling[object] | object
"""A rule, fences, moving windows or boolean flags, or a list of these."""
type Place = tuple[str | None, Hashable]
"""The node, if the data is a tree, and the name of a column or variable."""

_GOOD, _NOT_JUDGED, _SUSPECT, _FAIL, _NO_VALUE = 1, 2, 3, 4, 9
_ALL: Place = None, None
"""The place of an array, a Series or a DataArray. Such a test covers every column."""


class _Verdicts(NamedTuple):
    """What one test says of each value, as `verbs.judge` does."""

    adapter: Adapter
    results: Results
    grade: int
    """For a value that is flagged."""


@overload
def grade(
    data: Plain, *, suspect: Tests = None, fail: Tests = None, **options: Unpack[FitOptions]
) -> Array: ...
@overload
def grade[Data](
    data: Data, *, suspect: Tests = None, fail: Tests = None, **options: Unpack[FitOptions]
) -> Data: ...
def grade(
    data: object, *, suspect: Tests = None, fail: Tests = None, **options: Unpack[FitOptions]
) -> object:
    """Give each value a QARTOD code: 1 good, 2 not judged, 3 suspect, 4 fail or 9 missing.

    The worst verdict wins. A value is not judged only if no test had fences for it.

    Parameters
    ----------
    data : array, table, grid or record
    suspect, fail : Rule, Fences, Rolling or boolean flags, or a list of these
        The tests that make a value suspect, and those that fail it. A rule is fitted on the data.
        A table or Dataset of flags is matched by name, and one column of flags covers all columns.
    **options
        The keywords of `fit`, for the rules. `columns`, `exclude` and `missing` hold for every
        test, and `by` also for fences whose keys came as an array.

    Returns
    -------
    same container
        uint8, for the columns that were tested. In xarray it has CF's flag attributes.

    Examples
    --------
    >>> import farout as fo
    >>> fo.grade([10, 32, 50, -999], suspect=fo.Fixed(0, 30), fail=fo.Fixed(-5, 40), missing=-999)
    array([1, 3, 4, 9], dtype=uint8)
    """
    tests = [(each, _SUSPECT) for each in _listed(suspect)]
    tests += [(each, _FAIL) for each in _listed(fail)]
    if not tests:
        raise ValueError("give at least one test, as in suspect=fo.MAD() or fail=fo.Fixed(0, 40)")
    used = {"columns", "exclude", "missing", "axis", "dim"}
    used |= {"by"} if any(_needs_keys(test) for test, _ in tests) else set()
    if not any(_is_rule(test) for test, _ in tests) and (idle := options.keys() - used):
        raise TypeError(f"{listing(idle)} is for fitting rules, but no test is one; leave it out")
    repeatable = all(_is_rule(test) or isinstance(test, Fences) for test, _ in tests)
    if is_from("polars", data, "LazyFrame") and not repeatable:
        raise TypeError("a LazyFrame is graded by rules and Fences only; collect() it first")
    if is_from("dask.dataframe", data, "DataFrame", "Series") and repeatable:
        return _grade_partitions(tests, options, data)
    return in_memory(partial(_grade, tests, options), data, "grade with flags or moving windows")


def _grade_partitions(tests: list[tuple[object, int]], options: FitOptions, data: Any) -> object:
    """Fit the rules on a whole dask table, and then grade each partition on its own."""
    fitting: FitOptions = {"min_count": 1, **options}
    frozen = [
        (fit(data, cast(RuleLike, test), **fitting) if _is_rule(test) else test, worst)
        for test, worst in tests
    ]
    if any(_needs_keys(test) for test, _ in frozen):
        raise TypeError("to grade a dask table in groups, fit with by= as the names of its columns")
    function = partial(_grade, frozen, options)
    return data.map_partitions(function, meta=function(data._meta))


def _listed(tests: object) -> list[object]:
    if not isinstance(tests, list | tuple):
        return [] if tests is None else [tests]
    # Lists within a list are several tests; a table of flags must be an array.
    return [tests] if tests and isinstance(tests[0], bool | np.bool_) else list(tests)


def _is_rule(test: object) -> bool:
    flags = is_from("xarray", test, "Dataset", "DataTree")  # these are mappings too
    return isinstance(test, Rule | str | type | Mapping) and not flags


def _needs_keys(test: object) -> bool:
    grouping = contents_of(test).grouping if isinstance(test, Fences) else None
    return grouping is not None and grouping.by is None


def _grade(tests: list[tuple[object, int]], options: FitOptions, data: object) -> object:
    verdicts = [_Verdicts(*_run(test, data, options), worst) for test, worst in tests]
    found = [dict(_by_place(each.adapter, each.results)) for each in verdicts]
    base, own = _base(data, verdicts, found, options)

    def codes_at(place: Place, missing: Array) -> Array:
        # Until the end 0 stands for "not judged", so that the worst code is the greatest.
        codes = [(missing == MISSING) * np.uint8(_NO_VALUE)]
        for (adapter, _, worst), results in zip(verdicts, found, strict=True):
            at = place if place in results else _ALL
            if at in results:
                said = _aligned(results[at], adapter.data, at, data, place, missing.shape)
                codes += [(said == INSIDE) * np.uint8(_GOOD), (said == FLAGGED) * np.uint8(worst)]
                if adapter.schema.missing:  # only this test may know the codes
                    codes.append((said == MISSING) * np.uint8(_NO_VALUE))
        worst_code = reduce(np.maximum, codes)
        return cast(Array, worst_code + (worst_code == 0) * np.uint8(_NOT_JUDGED))

    by_place = list(_by_place(base, own))
    if options.get("columns") is None and options.get("exclude") is None:
        known = {_ALL, *[place for place, _ in by_place]}
        if unknown := [place[1] for each in found for place in each if place not in known]:
            raise ValueError(f"a test is for {listing(unknown)}, which the data has no column for")
    graded = iter([codes_at(place, missing) for place, missing in by_place])
    if isinstance(base, TableAdapter | RecordAdapter):
        stacks = [[next(graded) for _ in range(piece.shape[1])] for piece in base.pieces]
        # Like flags, grades are never null.
        return base.derive([np.array(each, np.uint8).T for each in stacks], "flag")
    return base.derive(list(graded), "grade")


def _run(test: object, data: object, options: FitOptions) -> tuple[Adapter, Results]:
    if isinstance(test, Rolling):
        return judgements(test)
    if isinstance(test, Fences):
        adapter = open_for(test, data, options.get("by") if _needs_keys(test) else None)
        return adapter, verb_results(test, verbs.judge, adapter)
    if _is_rule(test):
        opened = open_for_fit(data, cast(RuleLike, test), {"min_count": 1} | options)
        return opened[0], fit_and_apply(verbs.judge, *opened)
    adapter = adapter_for(_as_numbers(test))
    adapter.select(LaneChoice(columns=list(adapter.names)) if adapter.names else LaneChoice(None))
    return adapter, adapter.map(lambda piece: piece.apply(_judge_flags, verbs.judge.result_type))


def _as_numbers(flags: Any) -> object:
    """Convert a table's booleans, which are otherwise refused as something to fit."""
    if is_from("pandas", flags, "Series", "DataFrame"):
        return flags.astype("Float32")
    if is_from("polars", flags, "Series", "DataFrame"):
        return flags.cast(pl.Float32)
    if is_from("pyarrow", flags, "Table", "RecordBatch"):
        return flags.cast(pa.schema([(name, pa.float32()) for name in flags.column_names]))
    return flags.cast(pa.float32()) if is_from("pyarrow", flags, "Array", "ChunkedArray") else flags


def _judge_flags(array: LaneArray) -> Array:
    values = array.block.values if array.block.missing is None else array.block.floats()
    said = (values == 0) * np.uint8(INSIDE) + (values == 1) * np.uint8(FLAGGED)
    if values.dtype.kind != "b" and ((said == UNJUDGED) & ~np.isnan(values)).any():
        raise TypeError("a test must be a rule, Fences, a Rolling or boolean flags; got numbers")
    return array.unfold(said)


def _base(
    data: object, verdicts: list[_Verdicts], found: list[dict[Place, Array]], options: FitOptions
) -> tuple[Adapter, Results]:
    """Open the columns to be graded, with verdicts that say which of their values are missing."""
    places = {place: None for each in found for place in each}
    chosen = {name: options.get(name) for name in ("columns", "exclude", "missing")}
    if all(each is None for each in chosen.values()):
        for (adapter, results, _), own in zip(verdicts, found, strict=True):
            if adapter.data is data and own.keys() >= places.keys() - {_ALL}:
                return adapter, results
    adapter = adapter_for(data)
    choice = LaneChoice(**chosen)  # type: ignore[arg-type]
    tested = list({place[1]: None for place in places if place != _ALL})
    if isinstance(adapter, RecordAdapter):  # it can be matched, but never selected from
        names = list(adapter.data)
        schema = TableSchema(tuple(choice.choose(names, lambda: tested, "column")))
        if choice.missing is not None:
            schema = replace(schema, missing=checked_codes(choice.missing, schema, names))
        adapter.match(schema, None, None, strict=False)
    elif choice.columns is None and len(adapter.names) > 1 and tested:
        adapter.select(replace(choice, columns=tested))
    else:
        adapter.select(choice)
    return adapter, adapter.map(lambda piece: piece.apply(_find_missing, verbs.judge.result_type))


def _find_missing(array: LaneArray) -> Array:
    return array.unfold(np.isnan(array.block.floats()) * np.uint8(MISSING))


def _by_place(adapter: Adapter, results: Results) -> Iterator[tuple[Place, Array]]:
    """Yield the results of each column or variable, piece by piece."""
    schema = adapter.schema
    if isinstance(adapter, TableAdapter | RecordAdapter):
        lone = isinstance(adapter, TableAdapter) and adapter.single
        names = schema.columns if isinstance(schema, TableSchema) else [None]
        for piece, result in zip(adapter.pieces, results, strict=True):
            lanes = np.arange(schema.size)[piece.lanes]
            for lane, column in zip(lanes, result.T, strict=True):
                yield _ALL if lone else (None, names[lane]), column
    elif isinstance(schema, TreeSchema):
        places = [(path, v.name) for path, node in schema.nodes.items() for v in node.variables]
        yield from zip(places, results, strict=True)
    else:
        named = isinstance(adapter.data, Mapping)  # a Dataset
        for piece, result in zip(adapter.pieces, results, strict=True):
            yield (None, piece.name) if named else _ALL, result


def _aligned(
    said: Array, source: object, at: Place, data: object, place: Place, shape: tuple[int, ...]
) -> Array:
    """Check that a test's verdicts are about the same rows or cells, and lay them out alike."""
    if source is data:
        return said
    grids = "DataArray", "Dataset", "DataTree"
    if is_from("xarray", source, *grids) and is_from("xarray", data, *grids):
        own, target = _variable(source, at), _variable(data, place)
        try:
            xr.align(own, target, join="exact", copy=False)
            spread = xr.DataArray(said, dims=own.dims).broadcast_like(target)
            return cast(Array, spread.transpose(*target.dims).data)
        except ValueError as error:
            raise ValueError(
                f"a test must have the data's dimensions and labels: {error}"
            ) from None
    if is_from("pandas", data, "Series", "DataFrame"):
        check_paired(source, shape[0], getattr(data, "index"), "a test")  # noqa: B009
    if said.shape != shape:
        raise ValueError(
            "a test must be a rule, Fences, a Rolling, or flags of the data's own shape, "
            f"{shape}; got the shape {said.shape}"
        )
    return said


def _variable(grid: object, place: Place) -> xr.DataArray:
    for step in place:
        grid = grid if step is None else cast(Mapping[Hashable, object], grid)[step]
    return cast(xr.DataArray, grid)
