"""Write reference.md from the docstrings of the public names."""

import inspect
import re
from pathlib import Path

import farout as fo
import farout.sklearn

PAGE = Path(__file__).with_name("reference.md")
PREAMBLE = "# API reference\n\nBuilt from the docstrings by `python docs/build_reference.py`.\n"


def _signature(item):
    try:
        parameters = inspect.signature(item).parameters.values()
    except TypeError:  # a property
        return ""
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(plain))


def _markdown(docstring):
    """Turn numpydoc into Markdown: sections of fields into lists, and examples into code."""
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    parts = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
        elif title == "Notes":
            parts.append(body.strip())
        else:
            fields = re.sub(r"^(\S.*)$", r"- `\1`", body.strip(), flags=re.MULTILINE)
            parts.append(f"{title}:\n\n" + fields.replace("\n    ", "\n  "))
    return "\n\n".join(parts)


def _entry(name, item, level):
    built_by_users = not inspect.isclass(item) or issubclass(item, fo.Rule) or hasattr(item, "fit")
    source = item.__init__ if inspect.isclass(item) else item
    call = _signature(source) if built_by_users else ""
    yield f"{'#' * level} {name}\n"
    if call not in ("", "()"):
        yield f"`{name}{call}`\n"
    yield _markdown(inspect.getdoc(item)) + "\n"
    if inspect.isclass(item) and not built_by_users:
        for member, value in inspect.getmembers(item):
            own = getattr(getattr(value, "fget", value), "__module__", "") or ""
            if not member.startswith("_") and own.startswith("farout"):
                yield from _entry(f"{name}.{member}", value, level + 1)


def build():
    """Return the text of the page."""
    parts = [PREAMBLE]
    for module in fo, fo.kernels, farout.sklearn:
        parts.append(f"## {module.__name__}\n")
        for name in module.__all__:
            if not inspect.ismodule(item := getattr(module, name)):
                parts += _entry(name, item, 3)
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")
