"""Lets the API reference, which reads the sources, see the functions that are made on import."""

import inspect

import griffe

import farout

_QUIET = {"warnings": False}


class MadeOnImport(griffe.Extension):
    """Describe a public name as the function that it is, where its source has no docstring."""

    def on_package(self, *, pkg, **_):
        for name in farout.__all__ if pkg.name == "farout" else ():
            function = getattr(farout, name)
            if inspect.isfunction(function) and function.__module__.startswith("farout."):
                module = pkg[function.__module__.removeprefix("farout.")]
                if module[name].is_attribute or module[name].docstring is None:
                    module.set_member(name, _described(name, function))


def _described(name, function):
    parameters = [
        griffe.Parameter(
            each.name,
            kind=griffe.ParameterKind[each.kind.name.lower()],
            default=None if each.default is each.empty else repr(each.default),
        )
        for each in inspect.signature(function).parameters.values()
    ]
    docstring = griffe.Docstring(inspect.getdoc(function), parser="numpy", parser_options=_QUIET)
    return griffe.Function(name, parameters=griffe.Parameters(*parameters), docstring=docstring)
