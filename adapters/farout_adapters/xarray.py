"""xarray DataArrays and Datasets, variable by variable."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from farout_adapters import cf
from farout_adapters.layouts import GridLayout, Layout, Variable, listing, mismatch
from farout_adapters.piece import Piece
from farout_adapters.rows import array_key, cut_aligned, several_keys, unflagged
from farout_adapters.view import Results, Selection, View, feature_names, is_label
from farout_kernels.compiling import Array
from farout_kernels.groups import Groups
from farout_kernels.inputs import real_values


class XarrayView(View):
    """A Dataset, or a DataArray as its only variable. Each variable is one piece."""

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self._single = isinstance(data, xr.DataArray)
        self._variables: dict[Hashable, xr.Variable] = (
            {data.name: data.variable}
            if self._single
            else {n: data.variables[n] for n in data.data_vars}
        )
        self._dim: tuple[Hashable, ...] | None = None

    def _select(self, selection: Selection) -> None:
        selection.refuse("xarray data", "axis")
        if selection.dim is not None:
            self._dim = (
                (selection.dim,)
                if isinstance(selection.dim, str) or not np.iterable(selection.dim)
                else tuple(selection.dim)
            )
            unknown = [dim for dim in self._dim if dim not in self.data.dims]
            if unknown:
                raise ValueError(
                    f"no dimension {listing(unknown)}; the data has {listing(self.data.dims)}"
                )
        needed, key_names = set(self._dim or ()), None
        if selection.by is not None:
            keys, key_names = self._key_variables(selection.by)
            needed.update(*[key.dims for key in keys])

        def usual() -> list[Hashable]:
            if self._single:
                return list(self._variables)
            others = cf.auxiliary(self.data).union(key_names or ())
            return [
                name
                for name, variable in self._variables.items()
                if variable.dtype.kind in "fiu"
                and needed <= set(variable.dims)
                and name not in others
            ]

        fitted = []
        for name in selection.choose(list(self._variables), usual, "variable"):
            variable = self._variables[name]
            if not needed <= set(variable.dims):
                raise ValueError(
                    f"{name!r} lacks the dimension {listing(needed - set(variable.dims))}; "
                    "leave it out"
                )
            dims = tuple(
                dim for dim in variable.dims if self._dim is not None and dim not in self._dim
            )
            fitted.append(Variable(name, dims, tuple(variable.sizes[dim] for dim in dims)))
        if self._single and not fitted:
            raise ValueError(f"nothing is left to fit: {self.data.name!r} is the only variable")
        indexes = self.data.indexes
        coords = {dim: indexes[dim] for each in fitted for dim in each.dims if dim in indexes}
        self.layout = layout = GridLayout(tuple(fitted), coords, self._dim, self._single)
        self.pieces = [
            self._piece(v.name, v.dims, lanes)
            for v, lanes in zip(fitted, layout.spans(), strict=True)
        ]

    def _match(self, layout: Layout) -> None:
        if not isinstance(layout, GridLayout):
            if not (layout.single and self._single):
                raise mismatch(layout, "xarray data")
            self.pieces = [self._piece(self.data.name, (), slice(None))]
            return
        self._dim, self.pieces = layout.dim, []
        for fitted, span in zip(layout.variables, layout.spans(), strict=True):
            name = self.data.name if self._single and layout.unnamed else fitted.name
            if name not in self._variables:
                raise ValueError(f"the data lacks the fitted variable {name!r}; add it")
            dims = self._variables[name].dims
            found = [
                self._cells(dim, n, layout, dims)
                for dim, n in zip(fitted.dims, fitted.shape, strict=True)
            ]
            if (
                all(each is None for each in found)
                and tuple(d for d in dims if d in fitted.dims) == fitted.dims
            ):
                self.pieces.append(self._piece(name, fitted.dims, span))
                continue
            lanes = xr.Variable((), 0)
            for dim, size, cells in zip(fitted.dims, fitted.shape, found, strict=True):
                lanes = lanes * size + (
                    xr.Variable([dim], np.arange(size)) if cells is None else cells
                )
            lanes = lanes.transpose(*[dim for dim in dims if dim in lanes.dims])
            self.pieces.append(self._piece(name, lanes.dims, lanes.values.ravel() + span.start))

    def _cells(
        self, dim: Hashable, size: int, layout: GridLayout, dims: Sequence[Hashable]
    ) -> xr.Variable | None:
        """Return the fitted position of each of the data's labels, or None if none has moved."""
        fitted = layout.coords.get(dim)
        if fitted is None:
            if dim not in dims or self.data.sizes[dim] != size:
                raise ValueError(
                    f"the dimension {dim!r} was fitted without labels, "
                    f"so it must have its {size} entries"
                )
            return None
        if dim not in self.data.coords or not set(self.data.coords[dim].dims) <= set(dims):
            raise ValueError(
                f"the data has no labels for the fitted dimension {dim!r}; assign them"
            )
        coordinate = self.data.coords[dim].variable
        labels = (
            self.data.indexes[dim]
            if dim in dims and dim in self.data.indexes
            else pd.Index(coordinate.values.ravel())
        )
        if coordinate.dims == (dim,) and labels.equals(fitted):
            return None
        if not fitted.is_unique:
            raise ValueError(
                f"the dimension {dim!r} was fitted with repeated labels, "
                "so it must have the same ones"
            )
        positions = fitted.get_indexer(labels)
        if (positions < 0).any():
            raise ValueError(
                f"the dimension {dim!r} has labels that were not fitted: "
                f"{listing(labels[positions < 0])}; "
                "select fitted labels, or assign the fitted coordinates"
            )
        return xr.Variable(coordinate.dims, positions.reshape(coordinate.shape))

    def _piece(self, name: Hashable, lane_dims: Sequence[Hashable], lanes: slice | Array) -> Piece:
        variable = self._variables[name]
        axes = tuple(axis for axis, dim in enumerate(variable.dims) if dim not in lane_dims)
        if variable.chunks is not None:
            from farout_adapters.dask_array import chunked_piece

            return chunked_piece(variable.data, axes, lanes, name)
        return Piece(
            partial(real_values, variable.data, "data" if name is None else repr(name)),
            variable.shape,
            axes,
            lanes,
            name,
        )

    def _row_dims(self, piece: Piece) -> list[Hashable]:
        return [self._variables[piece.name].dims[axis] for axis in piece.axes]

    def _only_dim(self, purpose: str) -> Hashable:
        dims = self._dim or {d for v in self._variables.values() for d in v.dims}
        if self._dim is None and hasattr(self, "pieces"):
            dims = {dim for piece in self.pieces for dim in self._row_dims(piece)}
        if len(dims) != 1 or next(iter(dims)) not in self.data.dims:
            raise ValueError(
                f"{purpose} needs exactly one fitted dimension in the data; name it with dim="
            )
        return next(iter(dims))

    def _key_variables(self, by: Any) -> tuple[list[xr.DataArray], tuple[Hashable, ...] | None]:
        named = (
            isinstance(by, list | tuple)
            and by
            and all(isinstance(e, str) for e in by)
            and any(e.partition(".")[0] in self.data.coords or e in self._variables for e in by[:4])
        )
        parts = list(by) if named or isinstance(by, tuple) else several_keys(by)
        return [self._key_variable(part) for part in parts], tuple(parts) if all(
            map(is_label, parts)
        ) else None

    def _key_variable(self, key: Any) -> xr.DataArray:
        if is_label(key):
            try:
                return cast(
                    xr.DataArray,
                    self.data[key]
                    if not self._single or isinstance(key, str)
                    else self.data.coords[key],
                )
            except (KeyError, AttributeError):
                raise ValueError(
                    f"by: no coordinate {key!r}; name one of {listing(self.data.coords)}, "
                    'or a part such as "time.month"'
                ) from None
        if not isinstance(key, xr.DataArray):
            dim = self._only_dim("an array of keys")
            keys = pd.Series(array_key(key, self.data.sizes[dim], self.data.indexes.get(dim)))
            return xr.DataArray(keys.to_numpy(), dims=[dim], name=keys.name)
        self._check_labels(key, "by")
        return key

    def _check_labels(self, other: xr.DataArray | xr.Dataset, name: str) -> None:
        try:
            xr.align(self.data, other, join="exact", copy=False)
        except ValueError as error:
            raise ValueError(
                f"{name} must have the data's labels along each dimension: {error}"
            ) from None

    def _keys(self, by: Any) -> tuple[list[Any], tuple[Hashable, ...] | None]:
        keys, names = self._key_variables(by)
        self._key_sizes = {dim: size for key in keys for dim, size in key.sizes.items()}
        flat = [pd.Series(_spread(key.variable, self._key_sizes), name=key.name) for key in keys]
        return flat, names

    def _group(self, groups: Groups) -> None:
        codes = xr.Variable(
            list(self._key_sizes), groups.codes.reshape(list(self._key_sizes.values()))
        )
        for piece in self.pieces:
            dims = self._row_dims(piece)
            if not set(codes.dims) <= set(dims):
                raise ValueError(
                    f"by varies along {listing(codes.dims)}, "
                    f"but groups can only divide the fitted dimensions, {listing(dims)}"
                )
            spread = _spread(codes, {dim: self.data.sizes[dim] for dim in dims})
            piece.groups = groups if list(codes.dims) == dims else Groups(spread, groups.count)

    def times(self) -> Any:
        return self.data.indexes.get(self._only_dim("a duration"))

    def _results(self, results: Results, kind: str) -> dict[Hashable, xr.Variable]:
        variables = {}
        for piece, result in zip(self.pieces, results, strict=True):
            source = self._variables[piece.name]
            variables[piece.name] = xr.Variable(
                source.dims, result, *cf.metadata(source, piece.name, kind, result.dtype)
            )
        return variables

    def replace(self, results: Results, kind: str) -> Any:
        variables = self._results(results, kind)
        if not self._single:
            return self.data.assign(variables)
        (variable,) = variables.values()
        array = self.data.copy(deep=False, data=variable.data)
        array.attrs, array.encoding = variable.attrs, variable.encoding
        return array

    def derive(self, results: Results, kind: str) -> Any:
        whole = self.replace(results, kind)
        fitted = {piece.name for piece in self.pieces}
        return (
            whole
            if self._single
            else whole.drop_vars([n for n in self._variables if n not in fitted])
        )

    def extend(self, results: Mapping[str, Results], keep_original: bool) -> Any:
        dataset, fitted = self.data, [piece.name for piece in self.pieces]
        if self._single:
            fitted = ["value" if self.data.name is None else self.data.name]
            dataset = self.data.to_dataset(name=fitted[0])
        dataset = dataset if keep_original else dataset.drop_vars(fitted)
        kinds = [self._results(each, kind) for kind, each in results.items()]
        variables = [each[piece.name] for piece in self.pieces for each in kinds]
        return dataset.assign(
            dict(zip(feature_names(dataset.variables, fitted, results), variables, strict=True))
        )

    def trim(self, flags: Results, aligned: Sequence[Any]) -> list[Any]:
        dim = self._only_dim("trim")
        along = [replace(p, axes=(self._variables[p.name].get_axis_num(dim),)) for p in self.pieces]
        keep = np.asarray(unflagged(flags, along, self.data.sizes[dim]))
        cut = [self.data.isel({dim: keep})]
        for number, other in enumerate(aligned):
            if isinstance(other, xr.DataArray | xr.Dataset) and dim in other.dims:
                self._check_labels(other, f"aligned[{number}]")
                cut.append(other.isel({dim: keep}))
            else:
                cut += cut_aligned([None] * number + [other], keep, self.data.indexes.get(dim))[-1:]
        return cut


def _spread(variable: Any, sizes: Mapping[Hashable, int]) -> Array:
    """Broadcast a variable over some dimensions, and flatten it in their order."""
    return np.asarray(variable.set_dims(sizes).values).ravel()
