"""Keywords, their types and their docs, all from the engine's table of settings."""

import difflib
import inspect
import numbers
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from ._library import encode, engine
from ._messages import respell

Function = TypeVar("Function", bound=Callable[..., Any])

# These are arguments of their own in Python, or mean nothing there.
_NOT_KEYWORDS = {"input", "model", "json"}
# Such as (28, 28), which the engine spells 28x28.
_PAIRS = {"shape", "raw_shape", "image_shape", "partition", "stack"}
_LISTS = {"prepare", "drop_rows", "drop_columns", "keep_rows", "keep_columns"}
#: For a matrix in memory, these take the labels themselves.
LABELS = ("row_labels", "column_labels")
_TYPES = {
    "flag": "bool",
    "integer": "int",
    "real": "float",
    "text": "str",
    "size": "int | str",
    "path": "Path",
    "matrix": "Matrix",
}


class Keywords:
    """The settings that some verbs take, or just those of their output."""

    def __init__(self, *verbs: str, only: Callable[[Any], bool] = lambda row: True) -> None:
        self.rows: dict[str, Any] = {}
        for verb in verbs:
            for row in engine.all_settings():
                if verb in row.verbs and row.name not in _NOT_KEYWORDS and only(row):
                    self.rows.setdefault(row.name, row)

    def __call__(self, function: Function) -> Function:
        """Spells these out in the signature and the docstring of a function of `**settings`."""
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, row in self.rows.items()
            for kind in [_annotation(row)]
        ]
        function.__dict__["__signature__"] = signature.replace(parameters=own + added)
        entries = "\n".join(_entry(row) for row in self.rows.values())
        heading = "Other Parameters\n----------------"
        function.__doc__ = f"{inspect.getdoc(function)}\n\n{heading}\n{entries}\n"
        return function

    def given(self, caller: str, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Those that are not None. An unknown one is a TypeError, as for any function."""
        for name in settings:
            if name not in self.rows:
                close = difflib.get_close_matches(name, self.rows, 1)
                hint = f". Did you mean {close[0]!r}?" if close else ""
                if name.startswith("batch"):
                    hint = ". 'batches' is about memory; for batches of samples, give 'groups'"
                raise TypeError(f"{caller}() got an unexpected keyword argument {name!r}{hint}")
        return {name: value for name, value in settings.items() if value is not None}


_MATRICES = {row.name for row in engine.all_settings() if row.type == "matrix"}


def is_matrix(name: str, value: Any) -> bool:
    """Whether the value is a matrix in this process, and not the path of one."""
    return name in _MATRICES and not is_path(value)


def is_path(value: Any) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def as_one_path(value: Any) -> Any:
    """A list of paths as the engine takes it, with one on each line. Anything else is unchanged."""
    if isinstance(value, list | tuple) and value and all(map(is_path, value)):
        return b"\n".join(map(os.fsencode, value))
    return value


def spell(name: str, value: Any) -> bool | bytes:
    """A value as the engine takes it. The engine then checks it."""
    if name == "ranks" and not isinstance(value, Iterable):
        raise ValueError(f"`k` takes the ranks to try, such as range(2, 13), not {value}")
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if is_path(value):
        return os.fsencode(value)
    if isinstance(value, numbers.Real):
        return encode(str(value))
    if name in ("precision", "raw_type") and isinstance(value, type | np.dtype):
        return encode(str(np.dtype(value)))
    if isinstance(value, Iterable):
        items = [str(item) for item in value]
        if name == "ranks":
            return encode(_span(items))
        if name in _PAIRS:
            return encode("x".join(items))
        if name == "prepare":
            return encode(",".join(items))
        if name in _LISTS:
            return encode(",".join('"' + item.replace('"', '""') + '"' for item in items))
        if name in LABELS:
            raise ValueError(f"with a matrix in a file, `{name}` takes the path of a file too")
    shown = "k" if name in ("rank", "ranks") else name
    raise ValueError(f"`{shown}` takes no {type(value).__name__}")


def _span(ranks: list[str]) -> str:
    first = int(ranks[0]) if ranks and ranks[0].isdigit() else 0
    if not ranks or ranks != [str(first + n) for n in range(len(ranks))]:
        raise ValueError("`k` takes ranks that follow each other, such as range(2, 13)")
    return f"{ranks[0]}:{ranks[-1]}"


def _annotation(row: Any) -> str:
    kind = f"Literal{row.choices}" if row.choices else _TYPES[row.type]
    if row.name in _PAIRS:
        kind += " | tuple[int, int]"
    if row.name in _LISTS or row.name in LABELS:
        kind += " | Iterable[str]"
    if row.name == "groups":
        kind = "str | Path | Iterable[Any]"
    if row.name == "ranks":
        kind += " | Iterable[int]"
    if row.name == "loss":
        kind += " | float"
    return kind + (" | bool | None" if "yes" in row.choices else " | None")


def _entry(row: Any) -> str:
    kind = _annotation(row).removesuffix(" | None")
    default = f", default {row.default}" if row.default else ""
    text = textwrap.indent(textwrap.fill(respell(encode(row.help)) + ".", 92), "    ")
    return f"{row.name} : {kind}{default}\n{text}"
