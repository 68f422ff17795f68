"""What all tables share: choosing and matching columns, and stacking short ones into pieces."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np

from farout_adapters.core.adapter import Adapter, KeyNames, LaneChoice, Results
from farout_adapters.core.labels import comparable, feature_names, is_label
from farout_adapters.core.missing import Codes, codes_of, mark_codes
from farout_adapters.core.piece import Loaded, Piece
from farout_adapters.core.rows import array_key, check_paired, cut_aligned, several_keys, unflagged
from farout_adapters.core.schemas import Labels, Schema, TableSchema, listing, mismatch
from farout_adapters.tables.durations import SAME_QUANTITY, from_seconds, to_seconds, wrong_quantity
from farout_kernels.layout.weights import checked_weights, weights_along
from farout_kernels.runtime.arrays import Array, Bools, Floats
from farout_kernels.runtime.planner import spans
from farout_kernels.runtime.threads import parallel_map
from farout_kernels.runtime.tuning import LONG_COLUMN, LONG_TO_TREAT, STACKED
lazy from farout_adapters.core.keys import Key, KeySeries

REMOVING = ("mask", "impute")
"""The kinds of result that may be missing where the data was not."""


type Wrapped[Columns] = tuple[list[int], Columns]
"""Where some columns go in a result, and the columns in their library's form."""


class Names(NamedTuple):
    """The names of a result's columns."""

    labels: list[Hashable]
    positions: Sequence[int] | None
    """Where they are among the data's own; None if some are new."""


class TableAdapter[Columns = object](Adapter):
    """A table or a lone column. Its pieces are ``(row, column)`` arrays.

    Attributes
    ----------
    names : list
        Of all columns.
    rows : int
    single : bool
        Whether the data is a lone column.
    index : pandas.Index or None
    """

    names: list[Hashable]
    rows: int
    single: bool = False
    index: Labels | None = None

    @abstractmethod
    def _numeric(self) -> Sequence[bool]:
        """Tell which columns are fitted by default."""

    @abstractmethod
    def _storage(self, position: int) -> Hashable:
        """Return something that is equal for columns that `_load` can read together."""

    @abstractmethod
    def _is_duration(self, position: int) -> bool:
        """Tell whether `_read` gives timedelta64."""

    @abstractmethod
    def _is_date(self, position: int) -> bool:
        """Tell whether a column holds dates or timestamps."""

    @abstractmethod
    def _read(self, position: int) -> Loaded:
        """Return a column's values and which are missing; raise if they cannot be fitted."""

    @abstractmethod
    def _column_key(self, position: int) -> KeySeries:
        """Return a column as group keys."""

    @abstractmethod
    def _own_column(self, given: object) -> int | None:
        """Find an array among the data's columns, as for ``by=df["key"]``."""

    @abstractmethod
    def sample(self, position: int, most: int) -> KeySeries:
        """Return the first values of a column that are not null, to show what it holds."""

    @abstractmethod
    def _wrap(self, result: Array, positions: list[int], kind: str) -> Columns:
        """Wrap the ``(row, column)`` results of some columns, without a copy."""

    @abstractmethod
    def _join(self, kept: dict[int, int], new: Sequence[Wrapped[Columns]], names: Names) -> object:
        """Make a table of new columns and the data's own, which `kept` maps from place to position.

        A lone column stays one, unless there are new names.
        """

    @abstractmethod
    def _keep_rows(self, keep: Bools) -> object:
        """Return the data with only some rows."""

    def _is_one_array(self, positions: list[int]) -> bool:
        """Tell whether `_load` reads these columns together without a copy."""
        return False

    @property
    def fitted_names(self) -> list[Hashable]:
        """The data's own name for each lane."""
        return [self.names[position] for position in self._fitted]

    def _select(self, choice: LaneChoice) -> None:
        choice.refuse("a table", "axis", "dim")
        columns = choice.choose(self.names, partial(self._usual, choice), "column")
        if self.single and not columns:
            raise ValueError(f"nothing is left to fit: {self.names[0]!r} is the only column")
        self._open(self._find(columns), columns, LONG_COLUMN, choice.apart)
        self.schema = TableSchema(tuple(columns), self.single, durations=self._durations)

    def _usual(self, choice: LaneChoice) -> list[Hashable]:
        """Name the columns that are fitted by default."""
        if self.single:
            return self.names
        parts = [] if choice.by is None else self._parts_of(choice.by)
        parts += [] if choice.weights is None else [choice.weights]
        used = {self._position_of(part) for part in parts}
        return [self.names[p] for p, fit in enumerate(self._numeric()) if fit and p not in used]

    def _match(self, schema: Schema) -> None:
        if self.single and schema.single:
            self._open([0], self.names, LONG_TO_TREAT)
        elif isinstance(schema, TableSchema):
            self._open(self._find(schema.columns), schema.columns, LONG_TO_TREAT)
        else:
            raise mismatch(schema, "a table")
        fitted = schema.durations if isinstance(schema, TableSchema) else ()
        for lane in {*fitted} ^ {*self._durations}:
            values, missing = self._with_codes(self._fitted[lane])
            if not (np.isnan(values) | (False if missing is None else missing)).all():
                raise wrong_quantity(self.names[self._fitted[lane]], lane in fitted)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {comparable(name): position for position, name in enumerate(self.names)}

    def _find(self, columns: Sequence[Hashable]) -> list[int]:
        found = [self._positions.get(comparable(name), -1) for name in columns]
        if -1 in found:
            absent = [name for name, at in zip(columns, found, strict=True) if at < 0]
            advice = "pass a DataFrame, or one row as a dict" if self.single else "add it"
            raise ValueError(f"the data lacks the fitted column {listing(absent)}; {advice}")
        if len(self._positions) < len(self.names):
            counts = Counter(map(comparable, self.names))
            repeated = dict.fromkeys(n for n in map(comparable, columns) if counts[n] > 1)
            if repeated:
                raise ValueError(f"several columns are named {listing(repeated)}; rename them")
        return found

    def _position_of(self, given: object) -> int | None:
        """Find the column that a name or an array of keys or weights is, if it is one."""
        if self.single:
            return None
        if not is_label(given):
            return self._own_column(given)
        return self._find([given])[0] if comparable(given) in self._positions else None

    def _open(
        self,
        positions: list[int],
        names: Sequence[Hashable],
        long: int,
        apart: Mapping[Hashable, Hashable] | None = None,
    ) -> None:
        """Cut the fitted columns into pieces, where one of `long` rows stands alone."""
        self._fitted = positions
        alike: dict[Hashable, list[int]] = {}
        for lane, position in enumerate(positions):
            tag = self._storage(position)
            alike.setdefault(tag if apart is None else (tag, apart[names[lane]]), []).append(lane)
        self._held: dict[int, Loaded] | None = {} if self.rows * len(positions) <= STACKED else None
        # Pieces that pointed back at their adapter would keep the data alive until a collection.
        reader = copy(self)
        self.pieces, self._columns = [], []
        self._durations: tuple[int, ...] = ()
        for lanes in alike.values():
            most = STACKED // max(self.rows, 1) if self.rows < long else 1
            if self._is_duration(positions[lanes[0]]):
                self._durations, most = (*self._durations, *lanes), 1
            elif len(lanes) > most and self._is_one_array([positions[lane] for lane in lanes]):
                most = len(lanes)
            for some in (
                [lanes] if len(lanes) <= most else [lanes[s] for s in spans(len(lanes), most)]
            ):
                columns = [positions[lane] for lane in some]
                load, shape = partial(reader._load_once, columns), (self.rows, len(columns))
                self.pieces.append(Piece(load, shape, (0,), np.array(some), names[some[0]]))
                self._columns.append(columns)

    def _load_once(self, positions: list[int]) -> Loaded:
        if self._held is None:
            return self._load(positions)
        if positions[0] not in self._held:
            self._held[positions[0]] = self._load(positions)
        return self._held[positions[0]]

    def _load(self, positions: list[int]) -> Loaded:
        """Return ``(row, column)`` numbers and which are missing."""
        values, missing = stack([self._read(position) for position in positions])
        return to_seconds(values) if values.dtype.kind == "m" else values, missing

    @cached_property
    def _column_codes(self) -> list[Codes]:
        return codes_of(self.schema.missing, self.names)

    def _with_codes(self, position: int) -> Loaded:
        """Return a column's numbers, and which are null or a missing code."""
        values, missing = self._load([position])
        if self.schema.missing:
            missing = mark_codes(values, missing, [self._column_codes[position]])
        return values[:, 0], None if missing is None else missing[:, 0]

    def _key(self, name: Hashable) -> Key | None:
        """Return the keys of this name, if there are any."""
        position = self._position_of(name)
        return None if position is None else self._column_key(position)

    def _parts_of(self, by: object) -> list[object]:
        """Split `by` into names and arrays of keys."""
        return several_keys(by, self._has_key, [self.rows])

    def _has_key(self, name: Hashable) -> bool:
        return self._position_of(name) is not None or self._key(name) is not None

    def _keys(self, by: object) -> tuple[list[Key], KeyNames]:
        parts = (
            list(cast(Sequence[object], by)) if self._is_fitted_names(by) else self._parts_of(by)
        )
        keys = [self._key(p) if is_label(p) else array_key(p, self.rows, self.index) for p in parts]
        unknown = [part for part, key in zip(parts, keys, strict=True) if key is None]
        if unknown:
            raise ValueError(
                f"by: no column or index level {listing(unknown)}; name one of "
                f"{listing(self.names)}, or pass a key for each row"
            )
        return keys, tuple(parts) if all(map(is_label, parts)) else None

    def _time_name(self) -> Hashable | None:
        dates = [name for position, name in enumerate(self.names) if self._is_date(position)]
        return dates[0] if len(dates) == 1 else None

    def _own_times(self) -> Key | None:
        name = self._time_name()
        return None if name is None else self._key(name)

    def _weights(self, weights: object) -> list[Floats]:
        if isinstance(weights, tuple) and not self._has_key(weights):
            weights = list(weights)
        position = self._position_of(weights)
        if position is not None and (self._numeric()[position] or self._is_duration(position)):
            return [checked_weights(*self._with_codes(position))[:, None]] * len(self.pieces)
        if is_label(weights):
            if (named := self._key(weights)) is None:
                raise ValueError(
                    f"weights: no column {weights!r}; name one of {listing(self.names)}, "
                    "or pass a weight for each row"
                )
            weights = named  # an index level, or a column of booleans
        check_paired(weights, self.rows, self.index, "weights")
        if hasattr(weights, "columns") and not self.single:
            return self._weights_by_name(weights)
        values = weights_along(checked_weights(weights), (self.rows, len(self.names)), (0,))
        return [values if values.shape[1] == 1 else values[:, each] for each in self._columns]

    def _weights_by_name(self, weights: object) -> list[Floats]:
        """Take each column's weights from the column of that name in another table."""
        if not isinstance(weights, type(self.data)):
            raise TypeError("a table of weights must be of the data's own class; convert it")
        table = type(self)(weights)
        if absent := [name for name in self.fitted_names if table._position_of(name) is None]:
            raise ValueError(
                f"weights is a table without the column {listing(absent)}; "
                "add it, or pass one column of weights for all"
            )
        return [
            np.hstack([checked_weights(*table._load(table._find([self.names[p]]))) for p in each])
            for each in self._columns
        ]

    def replace(self, results: Results, kind: str) -> object:
        fitted, every = set(self._fitted), range(len(self.names))
        kept = {position: position for position in every if position not in fitted}
        new = list(zip(self._columns, self._wrap_each(results, kind), strict=True))
        return self._join(kept, new, Names(self.names, every))

    def derive(self, results: Results, kind: str) -> object:
        positions = sorted(self._fitted)
        place = {position: at for at, position in enumerate(positions)}
        places = [[place[position] for position in each] for each in self._columns]
        new = list(zip(places, self._wrap_each(results, kind), strict=True))
        return self._join({}, new, Names([self.names[p] for p in positions], positions))

    def extend(self, results: Mapping[str, Results], keep_original: bool) -> object:
        fitted = set() if keep_original else set(self._fitted)
        kept = [position for position in range(len(self.names)) if position not in fitted]
        names, columns = [self.names[position] for position in kept], self.fitted_names
        if self.single and self.names[0] in {None, ""}:
            columns, names = ["value"], ["value"] * len(names)
        names += feature_names(names, columns, results)
        first = {p: len(kept) + lane * len(results) for lane, p in enumerate(self._fitted)}
        new = [
            ([first[position] + step for position in positions], wrapped)
            for step, (kind, each) in enumerate(results.items())
            for positions, wrapped in zip(self._columns, self._wrap_each(each, kind), strict=True)
        ]
        return self._join(dict(enumerate(kept)), new, Names(names, None))

    def trim(self, flags: Results, aligned: Sequence[object]) -> list[object]:
        keep = unflagged(flags, self.pieces, self.rows)
        others = cut_aligned(aligned, keep, self.index)
        return [self._keep_rows(keep), *others]

    def _wrap_each(self, results: Results, kind: str) -> list[Columns]:
        def wrap(job: tuple[Array, list[int]]) -> Columns:
            result, positions = job
            if self._durations and kind in SAME_QUANTITY and self._is_duration(positions[0]):
                result = from_seconds(result, self._read(positions[0])[0][:, None], kind)
            return self._wrap(result, positions, kind)

        jobs = list(zip(results, self._columns, strict=True))
        # Marking the nulls of long columns is worth threads.
        return list(map(wrap, jobs)) if self.rows < LONG_COLUMN else parallel_map(wrap, jobs)

    def _not_numbers(self, position: int, what: str) -> TypeError:
        name = "the data" if self.names[position] is None else f"column {self.names[position]!r}"
        return TypeError(f"{name} holds {what}, not real numbers; convert it or leave it out")


def stack(columns: Sequence[Loaded]) -> Loaded:
    """Put columns and their missing values side by side; a lone column is not copied."""
    if len(columns) == 1:
        values, missing = columns[0]
        return values[:, None], None if missing is None else missing[:, None]
    values = np.array([each for each, _ in columns]).T
    if all(missing is None for _, missing in columns):
        return values, None
    none = np.zeros(len(values), np.bool_)
    return values, np.array([none if missing is None else missing for _, missing in columns]).T


def in_place[Column](
    own: Sequence[Column], kept: dict[int, int], new: Sequence[Wrapped[list[Column]]]
) -> list[Column]:
    """List the columns of a result in their order, given the arguments of `_join`."""
    columns = {place: own[position] for place, position in kept.items()}
    for places, wrapped in new:
        columns.update(zip(places, wrapped, strict=True))
    return [columns[place] for place in range(len(columns))]
