"""An entry of the API reference, from the source: its docstring, and the comment after each parameter and field."""

import ast
import inspect
import io
import re
import textwrap
import tokenize
from annotationlib import Format, get_annotations
from collections.abc import Callable
from functools import cached_property
from inspect import Parameter
from typing import Any, NamedTuple

from IPython.display import Markdown

import fairexplain

LITERAL = re.compile(r'\{"[^}]*\}|"[^"]*"')  # a dictionary or a string, which is to be typed just as it stands


class Undescribed(Exception):
    """A public name, parameter or field has no description in the source."""


class Field(NamedTuple):
    """A field or a property."""

    name: str
    type: str
    meaning: str | None


def comments(thing: Any) -> dict[str, str]:
    """The comment after each parameter of a function, or after each field of a class."""
    source = textwrap.dedent(inspect.getsource(thing))
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    by_line = {token.start[0]: token.string.lstrip("# ") for token in tokens if token.type == tokenize.COMMENT}
    definition = ast.parse(source).body[0]
    if isinstance(definition, ast.ClassDef):
        lines = {node.target.id: node.end_lineno for node in definition.body if isinstance(node, ast.AnnAssign)}
    else:
        lines = {node.arg: node.end_lineno for node in ast.walk(definition.args) if isinstance(node, ast.arg)}
    return {name: by_line[line] for name, line in lines.items() if line in by_line}


def docstring(thing: Any) -> str | None:
    """A dataclass or named tuple without a docstring is given its signature instead, which does not count."""
    text = inspect.getdoc(thing)
    is_signature = inspect.isclass(thing) and text and text.startswith(f"{thing.__name__}(")
    return None if is_signature else text


def sentence(text: str | None, about: str) -> str:
    if not text:
        raise Undescribed(f"{about} has no description.")
    text = LITERAL.sub(r"`\g<0>`", text)
    return text[0].upper() + text[1:].removesuffix(".") + "."


def type_in_words(annotation: str) -> str:
    """A union is spelt with "or", since a vertical bar would end a table's cell."""
    plain = re.sub(r"['\"]|^ClassVar\[(.*)\]$", lambda found: found[1] or "", annotation)
    return plain.replace(" | ", " or ").replace("[", r"\[").replace("]", r"\]")


def named(name: str, annotation: str) -> str:
    return f"`{name}` <br><small>{type_in_words(annotation)}</small>"


def table(headings: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def parameters_of(thing: Callable[..., Any]) -> list[Parameter]:
    signature = inspect.signature(thing, annotation_format=Format.STRING)
    return [parameter for name, parameter in signature.parameters.items() if name not in ("self", "cls")]


def default_of(parameter: Parameter) -> str:
    """A default that is an object with settings of its own is shown as the call that makes it."""
    is_plain = isinstance(parameter.default, str | int | float | tuple | None)
    return repr(parameter.default) if is_plain else f"{type(parameter.default).__name__}()"


def call_of(name: str, thing: Callable[..., Any]) -> str:
    """How it is called. What can only be passed by keyword is left to the table."""
    parameters = parameters_of(thing)
    shown = [
        each.name if each.default is Parameter.empty else f"{each.name}={default_of(each)}"
        for each in parameters
        if each.kind is not Parameter.KEYWORD_ONLY
    ]
    if len(shown) < len(parameters):
        shown.append("*, ...")
    call = f"{name}({', '.join(shown)})"
    if inspect.isclass(thing):
        return call
    returned = inspect.signature(thing, annotation_format=Format.STRING).return_annotation
    return f"{call} -> {returned.strip('\'"')}"


def parameter_table(thing: Callable[..., Any]) -> str:
    has_own_init = inspect.isclass(thing) and "def __init__" in inspect.getsource(thing)
    source = thing.__init__ if has_own_init else thing
    meanings = comments(source)
    types = get_annotations(source, format=Format.STRING)
    rows = [
        [
            named(each.name, types[each.name]),
            "required" if each.default is Parameter.empty else f"`{default_of(each)}`",
            sentence(meanings.get(each.name), f"The parameter {each.name} of {thing.__qualname__}"),
        ]
        for each in parameters_of(thing)
    ]
    return table(["Parameter", "Default", "Meaning"], rows)


def own_classes(kind: type) -> list[type]:
    """A class and those of its ancestors that are ours."""
    return [each for each in kind.__mro__ if each.__module__ == kind.__module__ or "fairexplain" in each.__module__]


def fields_of(kind: type) -> list[Field]:
    """A class's fields and properties. Its own take the place of those that it inherits."""
    found: dict[str, Field] = {}
    for each in own_classes(kind):
        meanings = comments(each)
        for name, annotation in get_annotations(each, format=Format.STRING).items():
            found.setdefault(name, Field(name, annotation, meanings.get(name)))
        for name, member in vars(each).items():
            if isinstance(member, property | cached_property):
                getter = member.fget if isinstance(member, property) else member.func
                returned = get_annotations(getter, format=Format.STRING)["return"]
                found.setdefault(name, Field(name, returned, docstring(getter)))
    return [field for name, field in found.items() if not name.startswith("_")]


def methods_of(kind: type) -> list[str]:
    names = dict.fromkeys(name for each in own_classes(kind) for name in vars(each) if not name.startswith("_"))
    return [name for name in names if inspect.isfunction(found := getattr(kind, name, None)) or inspect.ismethod(found)]


def method_entry(kind: type, name: str) -> list[str]:
    method = getattr(kind, name)
    about = sentence(docstring(method), method.__qualname__)
    return [f"**`{call_of(f'{kind.__name__}.{name}', method)}`**", about, parameter_table(method)]


def opening(thing: Any, is_called: bool) -> list[str]:
    """How to reach it, and what it is."""
    name = thing.__name__
    if name in fairexplain.__all__:
        lines = []
        name = f"fx.{name}"
    else:
        lines = [f"from {thing.__module__} import {name}"]
    if is_called:
        lines.append(call_of(name, thing))
    code = "\n".join(lines or [name])
    return [f"```python\n{code}\n```", sentence(docstring(thing), thing.__name__)]


def describe(thing: Any, *, made: bool = False, only: str | None = None, without: str = "") -> Markdown:
    """A function's entry, or a class's.

    A class is `made` if users call it themselves. Its public members are those named in `only`, or else all that are
    not named in `without`.
    """
    is_called = made or not inspect.isclass(thing)
    parts = opening(thing, is_called)
    if is_called:
        parts.append(parameter_table(thing))

    if inspect.isclass(thing):
        fields, methods = fields_of(thing), methods_of(thing)
        members = {field.name for field in fields} | set(methods)
        if unknown := set(f"{only or ''} {without}".split()) - members:
            raise AttributeError(f"{thing.__name__} has no {', '.join(unknown)}.")
        public = (members if only is None else set(only.split())) - set(without.split())
        if made:  # the table of parameters has these
            public -= {parameter.name for parameter in parameters_of(thing)}
        rows = [
            [named(field.name, field.type), sentence(field.meaning, f"{thing.__name__}.{field.name}")]
            for field in fields
            if field.name in public
        ]
        parts.append(table(["Field", "Meaning"], rows))
        parts += [part for name in methods if name in public for part in method_entry(thing, name)]
    return Markdown("\n\n".join(filter(None, parts)))
