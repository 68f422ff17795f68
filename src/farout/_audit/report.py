"""`audit`, and the `Audit` that it returns."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from os import PathLike

import numpy as np
lazy import pandas as pd
lazy from matplotlib.figure import Figure

from farout._fitted.fences import Fences
from farout._fitted.signatures import Keys, Missing, Names
from farout._rules.base import Rule, as_rule
from farout._rules.policy import check_choice
from farout_adapters import adapter_for
from farout_adapters.core.adapter import LaneChoice
from farout_kernels import verbs
from farout_kernels.layout.inputs import Axis
lazy from farout._audit import forms
lazy from farout._audit.advice import Model
lazy from farout._audit.examination import Examination
lazy from farout._audit.measures import name_index, summary_table
lazy from farout._fitted import drawing
lazy from farout._storage.disk import write_whole


class Audit:
    """What `audit` found. Print it, show it in a notebook, or read its tables.

    It keeps a reference to the data, which `fit`, `rows` and the pictures read when asked for.

    Attributes
    ----------
    summary : DataFrame
        By (column, rule): the fences `lower` and `upper`; `n` values and `n_missing`; `n_below`,
        `n_above` and their `share` of `n`; the `status` of the fit; the sample skewness as is
        (`skew`), after clipping (`skew_clipped`) and after the signed log (`skew_log`); and, with
        a target, its correlation with the value (`corr_raw`) and with the flag (`corr_flag`).
    advice : DataFrame
        By column: a `treatment` and its `reason`.
    traps : DataFrame
        The `column`, the name of the `trap` and its `detail`, wherever the data or the fences may
        mislead. The `column` is None for the table as a whole.
    skipped : DataFrame
        By column: the `reason` that it was left out.
    fences : dict
        The `Fences` of each rule, ready to apply.

    Examples
    --------
    >>> import farout as fo
    >>> report = fo.audit([1, 2, 3, 4, 100])
    >>> report.traps["trap"].tolist()
    ['z cannot fire', 'masking', 'negative fence']
    >>> report.fences["iqr"].clip([5, 50])
    array([5., 7.])
    """

    summary: pd.DataFrame
    advice: pd.DataFrame
    traps: pd.DataFrame
    skipped: pd.DataFrame
    fences: dict[str, Fences]

    def __init__(self, examination: Examination) -> None:
        self._examination, self._contents = examination, examination.contents
        findings, traps, advice, skipped = self._contents[:4]
        self._columns = [each.column for each in findings]
        self.fences = examination.fences
        self.summary = summary_table(
            findings, list(self.fences), target=bool(self._contents.target)
        )
        self.advice = pd.DataFrame(
            [each[:2] for each in advice],
            name_index([each.name for each in self._columns]),
            ["treatment", "reason"],
        )
        self.traps = pd.DataFrame(
            [(column and column.name, *rest) for column, *rest in traps],
            columns=["column", "trap", "detail"],
            dtype=object,
        )
        self.skipped = pd.DataFrame({"reason": list(skipped.values())}, name_index(list(skipped)))

    def __repr__(self) -> str:
        return forms.as_text(self._contents)

    def _repr_html_(self) -> str:
        return forms.as_fragment(self._contents)

    def fit(self) -> Fences:
        """Fit the fences that the advice amounts to, so that `clip` or `mask` carries it out.

        A column to clip gets the first rule, and one with gross errors gets limits that catch only
        those. Missing codes are masked. Ids, category codes, the target, and columns to leave,
        keep or take the log of get no fences.

        Returns
        -------
        Fences

        Examples
        --------
        >>> import pandas as pd
        >>> import farout as fo
        >>> ages = [31, 45, 27, 52, 38, 64, 29, 41, 58, 38, 999, 999]
        >>> people = pd.DataFrame({"id": range(8, 20), "age": ages})
        >>> fo.audit(people).fit().clip(people).tail(3)
            id   age
        9   17  38.0
        10  18   NaN
        11  19   NaN
        """
        return self._examination.plan().fit()

    def code(self, name: str = "data") -> str:
        """Write the call that `Audit.fit` makes, to paste and edit.

        It needs ``import farout as fo``. Group keys that came as arrays are written as ``keys``.

        Parameters
        ----------
        name : str
            The variable that holds the data.

        Returns
        -------
        str
            A prompt or a notebook shows it as it is; in a script, print it.

        Examples
        --------
        >>> import pandas as pd
        >>> import farout as fo
        >>> ages = [31, 45, 27, 52, 38, 64, 29, 41, 58, 38, 999, 999]
        >>> people = pd.DataFrame({"id": range(8, 20), "age": ages})
        >>> fo.audit(people).code("people")
        fences = fo.fit(
            people,
            {
                'age': fo.Fixed(),
            },
            missing={
                'age': [999],
            },
        )
        # Not measurements: 'id'
        """
        return self._examination.plan().code(name)

    def rows(self, column: Hashable = None) -> pd.DataFrame:
        """List the values that any rule flags, with the rules side by side.

        Parameters
        ----------
        column : label, optional
            It may be left out if only one was audited.

        Returns
        -------
        DataFrame
            With the data's labels and in its order: `value`, each rule's ``{rule}_flag`` and
            ``{rule}_score``, and `agree`, which is True where every rule flags the value.

        Examples
        --------
        >>> import farout as fo
        >>> fo.audit([1, 2, 3, 4, 100], ["iqr", "zscore"]).rows().round(1)
             value  iqr_flag  iqr_score  zscore_flag  zscore_score  agree
        row
        4    100.0      True       48.5        False           2.0  False
        """
        alone = column is None and len(self._columns) == 1
        (chosen,) = self._columns if alone else drawing.pick(self._columns, [column])
        values = chosen.values()
        flags = [chosen.apply(verbs.flag, each, values) for each in self._contents.tables.values()]
        at = np.any(flags, axis=0)
        table = {"value": values[at]}
        for (label, fences), flag in zip(self._contents.tables.items(), flags, strict=True):
            table[f"{label}_flag"] = flag[at]
            table[f"{label}_score"] = chosen.apply(verbs.score, fences, values)[at]
        table["agree"] = np.all([flag[at] for flag in flags], axis=0)
        places = zip(chosen.labels(), np.argwhere(at).T, strict=True)
        labels = [each[positions] for each, positions in places]
        index = pd.MultiIndex.from_arrays(labels) if len(labels) > 1 else next(iter(labels), None)
        return pd.DataFrame(table, index)

    def plot(self, columns: Names = None) -> Figure:
        """Draw each column with the fences and the flagged values, before and after clipping.

        A 2-D grid of lanes also gets a map of the share that each rule flags.

        Parameters
        ----------
        columns : label or sequence of labels, optional
            By default all of them or, of more than 12, those that most need attention.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import farout as fo
        >>> fo.audit([1, 2, 3, 4, 100]).plot()
        <Figure size ...>
        """
        ranks = np.argsort(self._contents.worst_first())
        return drawing.plot_columns(
            self._columns,
            self._contents.tables,
            columns,
            lambda: (-ranks).tolist(),
            "that most need attention",
        )

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write one self-contained page, with the pictures: whole, or not at all.

        Parameters
        ----------
        path : str or path-like

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import farout as fo
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fo.audit([1, 2, 3, 4, 100]).to_html(pathlib.Path(folder, "audit.html"))
        """
        write_whole(path, [forms.as_page(self._contents).encode()])


def audit(
    data: object,
    rules: Rule | str | Iterable[Rule | str] = ("iqr", "zscore", "mad"),
    *,
    axis: Axis = 0,
    dim: Names = None,
    columns: Names = None,
    exclude: Names = None,
    by: Keys = None,
    missing: Missing = None,
    target: Keys = None,
    model: Model = None,
) -> Audit:
    """See which values are outliers, where the rules disagree, and what to do about them.

    Parameters
    ----------
    data : array_like, Series, DataFrame, DataArray or Dataset
        From NumPy, pandas, Polars, pyarrow, xarray or dask. A grid must be in memory.
    rules : Rule, str or a sequence of them
        The rules to compare. The advice and the pictures of clipping go by the first.
    axis, dim, columns, exclude, by, missing
        As in `fit`.
    target : label or array_like, optional
        What a model is to predict: numbers or two classes. A column is then not audited itself.
    model : {"linear", "tree"}, optional
        The kind of model that the advice is for.

    Returns
    -------
    Audit

    Examples
    --------
    >>> import pandas as pd
    >>> import farout as fo
    >>> sales = pd.DataFrame({"amount": [45, 120, 78, 9500, 55, 89, 62, 104, 8750, 37, 71, 95]})
    >>> fo.audit(sales).summary[["upper", "n_above"]].round()
                     upper  n_above
    column rule
    amount iqr       180.0        2
           zscore  11712.0        0
           mad       205.0        2
    """
    check_choice(model, "model", ("linear", "tree", None))
    if isinstance(data, Mapping) and not hasattr(data, "dims"):
        raise TypeError("an audit needs a table, not a dict; pass pd.DataFrame(data)")
    choice = LaneChoice(axis, dim, columns, exclude, by, missing=missing)
    return Audit(Examination(adapter_for(data), choice, _labelled(rules), target, model))


def _labelled(rules: object) -> dict[str, Rule]:
    """Label each rule with its string, or with its repr if another shares that."""
    if isinstance(rules, Mapping):
        raise TypeError("an audit tries every rule on every column; pass a list of rules")
    given = rules if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]
    distinct = list(dict.fromkeys(map(as_rule, given)))
    if not distinct:
        raise ValueError('rules is empty; name at least one, such as "iqr"')
    named = [(drawing.rule_label(rule), rule) for rule in distinct]
    uses = Counter(name for name, _ in named)
    return {name if uses[name] == 1 else repr(rule): rule for name, rule in named}
