"""Write reference.md from the docstrings of the public names."""

import inspect
import re
import textwrap
from pathlib import Path

import farout as fo
import farout.sklearn

PAGE = Path(__file__).with_name("reference.md")
PREAMBLE = """# API reference

Built from the docstrings by `python docs/build_reference.py`. The examples assume
`import farout as fo`. A *lane* is the values that share one pair of fences, a *table* is a Series
or DataFrame, a *grid* is a DataArray or Dataset, and a *record* is a `dict` of scalars. The
[conventions](conventions.md) hold for every name.
"""
TOPICS = {
    "Fitting": "fit Fences FitWarning load",
    "Rules": "IQR MAD ZScore Quantiles Fixed AdjustedBoxplot SigmaClip ESD Rule",
    "Fit and apply at once": "flag score excess clip mask impute trim",
    "New columns": "fit_features Features features fit_ranks Ranks percentile_rank signed_log",
    "Moving windows": "rolling Rolling",
    "Auditing": "audit Audit",
    "Threads and compiling": "set_num_threads get_num_threads precompile",
}


def _topics():
    """Return each topic's objects by name."""
    topics = {title: {n: getattr(fo, n) for n in names.split()} for title, names in TOPICS.items()}
    if unplaced := set(fo.__all__).difference(["kernels"], *topics.values()):
        raise ValueError(f"add {sorted(unplaced)} to TOPICS")
    for title, module in ("scikit-learn", farout.sklearn), ("NumPy kernels", fo.kernels):
        prefix = module.__name__.removeprefix("farout.")
        topics[title] = {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    return topics


def _signature(name, function):
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    call = textwrap.fill(f"{name}{inspect.Signature(plain)}", 88, subsequent_indent="    ")
    return f"```text\n{call}\n```\n"


def _fields(body, *, named):
    """Turn numpydoc's fields into one line each."""
    for head, rest in re.findall(r"^(\S.*)((?:\n    .*)*)", body, flags=re.MULTILINE):
        names, _, kind = head.partition(" : ")
        if named or kind:
            head = ", ".join(f"`{name}`" for name in names.split(", ")) + f" ({kind})" * bool(kind)
        yield head + f"{':' if named else '.'} {' '.join(rest.split())}" * bool(rest)


def _markdown(docstring):
    """Turn numpydoc into Markdown: sections of fields into lists, and examples into code."""
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(
                "```pycon\n" + body.replace(">>> import farout as fo\n", "").strip() + "\n```"
            )
        elif title == "Notes":
            parts.append(body.strip())
        elif title in ("Parameters", "Attributes"):
            parts.append(f"**{title}**\n\n- " + "\n- ".join(_fields(body, named=True)))
        else:
            parts.append(f"**{title}:** " + " ".join(_fields(body, named=False)))
    return re.sub(r"(?<!`)``(?!`)", "`", "\n\n".join(parts)) + "\n"


def _members(name, cls, seen):
    """Describe a class: one-line members in a table, and the others in full, once."""
    rows, entries = [], []
    for member, value in inspect.getmembers(cls):
        function = getattr(value, "fget", value)
        if member.startswith("_") or inspect.getmodule(function) is None:
            continue
        docstring = inspect.getdoc(value)
        if (first := seen.setdefault(function, f"{name}.{member}")) != f"{name}.{member}":
            docstring = f"As {_link(first)}."
        if "\n" in docstring:
            entries += _entry(f"{name}.{member}", value, 4, seen)
        else:
            rows.append(f"| `{member}{'()' * callable(value)}` | {_markdown(docstring)[:-1]} |\n")
    return ["| member | meaning |\n|---|---|\n" + "".join(rows)] * bool(rows) + entries


def _entry(name, item, level, seen):
    is_class = inspect.isclass(item)
    is_built_by_users = is_class and (issubclass(item, fo.Rule) or hasattr(item, "fit"))
    yield f"{'#' * level} {_heading(name, item)}\n"
    if inspect.isfunction(item) or (is_built_by_users and item is not fo.Rule):
        yield _signature(name, item.__init__ if is_class else item)
    yield _markdown(inspect.getdoc(item))
    if is_class and not is_built_by_users:
        yield from _members(name, item, seen)


def _heading(name, item):
    """Tell `Audit` from `audit`, whose anchors would be the same."""
    return f"class {name}" if inspect.isclass(item) else name


def _link(name, item=None):
    anchor = _heading(name, item).lower().replace(".", "").replace(" ", "-")
    return f"[`{name}`](#{anchor})"


def build():
    """Return the text of the page."""
    contents, parts, seen = "| topic | names |\n|---|---|\n", [], {}
    for title, items in _topics().items():
        contents += f"| {title} | {', '.join(_link(*each) for each in items.items())} |\n"
        parts.append(f"## {title}\n")
        for name, item in items.items():
            parts += _entry(name, item, 3, seen)
    return "\n".join([PREAMBLE, contents, *parts])


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")
