"""Python's, NumPy's and pandas' values as JSON. Reading it runs nothing that the sender chose."""

import datetime
import sys
from base64 import b64decode, b64encode
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, MappingView
from decimal import Decimal
from fractions import Fraction
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from d2l_ext import backends

_CONTAINERS = {k.__name__: k for k in (Counter, OrderedDict, dict, list, set, deque)}
_DEFAULTED = {kind: f"defaultdict({kind.__name__})" for kind in (int, float, str, list, set, dict)}
_EMPTY: dict[str, Any] = _CONTAINERS | {
    name: partial(defaultdict, kind) for kind, name in _DEFAULTED.items()
}
_FROM_TEXT: dict[type, Any] = {
    **{kind: kind for kind in (complex, Fraction, Decimal, np.dtype)},
    **{kind: kind.fromisoformat for kind in (datetime.datetime, datetime.date)},
}
_MAKERS: dict[str, Any] = {
    **{kind.__name__: make for kind, make in _FROM_TEXT.items()},
    **{"range": range, "slice": slice, "bytes": b64decode, "int": lambda x: int(x, 16)},
    "tuple": lambda *parts: parts,
    "frozenset": lambda *parts: frozenset(parts),
    "named": lambda fields, *parts: namedtuple("Tuple", fields, rename=True)(*parts),
    "scalar": lambda *raw: _from_raw(raw)[()],
    "view": lambda kind, *x: dict.fromkeys(x).keys() if kind == "dict_keys" else x,
}


class Values:
    """One side's copies of what two sides have exchanged. A change to one reaches the other.

    Whatever is not data goes to `export`, and what that returns goes to the other side's `adopt`.
    """

    def __init__(self, side: str, export: Callable[[Any], list], adopt: Callable[..., Any]) -> None:
        self._side, self._export, self._adopt = side, export, adopt
        self.libraries: dict[str, str] = {}  # an array from a key's library is made in its value's
        self._objects: dict[str, Any] = {}
        self._keys: dict[int, str] = {}
        self._agreed: dict[str, list] = {}  # each object's content when it last crossed

    def pack(self, value: Any) -> dict[str, Any]:
        contents: dict[str, list] = {}

        def tree(x: Any) -> Any:
            if x is None or type(x) in (bool, float, str) or (type(x) is int and abs(x) < 2**63):
                return x
            if type(x) is tuple:  # by far the commonest
                return ["tuple", *map(tree, x)]
            if (key := self._keys.get(id(x))) not in contents:
                if not (content := _mutable(x)):
                    kind, *parts = _immutable(x) or ["export", *self._export(x)]
                    return [kind, *map(tree, parts)] if kind else parts[0]
                key = key or self._enter(f"{self._side}{len(self._objects)}", x)
                contents[key] = []  # it may hold itself
                contents[key] = self._agreed[key] = [content[0], *map(tree, content[1:])]
            return ["@", key]

        return {"value": tree(value), "contents": contents}

    def unpack(self, message: dict[str, Any]) -> Any:
        contents = message["contents"]

        def value(tree: Any) -> Any:
            if not isinstance(tree, list):
                return tree
            kind, *parts = tree
            if kind != "@":
                return (self._adopt if kind == "export" else _MAKERS[kind])(*map(value, parts))
            if content := contents.pop(key := parts[0], None):
                kind, *parts = content
                if kind in _EMPTY and key not in self._objects:
                    self._enter(key, _EMPTY[kind]())
                parts = list(map(value, parts))
                if content != self._agreed.get(key):
                    self._agreed[key] = content
                    self._enter(key, self._filled(self._objects.get(key), kind, parts))
            return self._objects[key]

        return value(message["value"])

    def _enter(self, key: str, thing: Any) -> str:
        self._objects[key], self._keys[id(thing)] = thing, key
        return key

    def _filled(self, old: Any, kind: str, parts: list) -> Any:
        if kind in _EMPTY:
            old.clear()
            if isinstance(old, dict):
                for key, part in parts:
                    old[key] = part
            else:
                (old.update if isinstance(old, set) else old.extend)(parts)
            return old
        if kind == "array":
            return self._array(old, *parts)
        new = _table(kind, *parts)
        if old is not None and kind != "Index":
            old._update_inplace(new)
        return new if old is None else old

    def _array(self, old: Any, library: str, raw: tuple, gradient: tuple | None) -> Any:
        numbers, name = _from_raw(raw), self.libraries.get(library, library)
        backend = backends.of(old) or backends.get(name if name in sys.modules else "numpy")
        # As `np.array` would have made it in that library.
        narrow = name not in (library, "numpy") and numbers.dtype == np.float64
        dtype = np.float32 if narrow else numbers.dtype
        if old is not None:
            backend.view(old)[...] = numbers
        elif gradient is not None:
            old = backend.parameter(numbers, dtype)
        else:
            old = numbers if backend.NAME == "numpy" else backend.array(numbers, dtype)
        if gradient is not None and getattr(old, "grad", None) is not None:
            backend.set_gradient(old, _from_raw(gradient))
        return old


def _raw(array: Any) -> tuple:
    array = array if isinstance(array, np.ndarray) else backends.to_numpy(array)
    data = tuple(array.ravel()) if array.dtype.hasobject else b64encode(array.tobytes()).decode()
    return array.dtype.str, array.shape, data


def _from_raw(raw: tuple) -> np.ndarray:
    dtype, shape, data = raw
    flat = np.fromiter(data, object) if dtype == "|O" else np.frombuffer(b64decode(data), dtype)
    return flat.reshape(shape).copy()


def _mutable(x: Any) -> list | None:
    if isinstance(x, defaultdict) and x.default_factory in _DEFAULTED:
        return [_DEFAULTED[x.default_factory], *x.items()]  # type: ignore[index]
    for name, container in _CONTAINERS.items():
        if isinstance(x, container):
            return [name, *(x.items() if isinstance(x, dict) else x)]
    if backend := backends.of(x):
        gradient = getattr(x, "grad", None)
        return ["array", backend.NAME, _raw(x), None if gradient is None else _raw(gradient)]
    if (pd := sys.modules.get("pandas")) and isinstance(x, pd.DataFrame | pd.Series | pd.Index):
        kind = next(k for k in ("DataFrame", "Series", "Index") if isinstance(x, getattr(pd, k)))
        frame = x if kind == "DataFrame" else x.to_frame()
        axes = (frame.index, frame.columns)
        labels = tuple((tuple(axis.names), _columns(axis.to_frame())) for axis in axes)
        title = x.name if kind == "Series" else None
        return [kind, labels, _columns(frame), title, tuple(frame.attrs.items())]
    return None


def _columns(frame: Any) -> tuple:
    return tuple((str(column.dtype), _raw(column.to_numpy())) for _, column in frame.items())


def _table(kind: str, labels: tuple, columns: tuple, name: Any, attrs: tuple) -> Any:
    pd = import_module("pandas")

    def series(columns: tuple) -> list:
        return [pd.Series(_from_raw(raw), dtype=dtype) for dtype, raw in columns]

    def axis(names: tuple, levels: tuple) -> Any:
        index = pd.MultiIndex.from_arrays(series(levels), names=names)
        return index if len(levels) > 1 else index.get_level_values(0)

    index, heads = (axis(*label) for label in labels)
    frame = pd.DataFrame(dict(enumerate(series(columns))), index=range(len(index)))
    frame.index, frame.columns, frame.attrs = index, heads, dict(attrs)
    if kind == "Series":
        return frame.iloc[:, 0].rename(name)
    return index if kind == "Index" else frame


def _immutable(x: Any) -> list | None:
    """A maker's name and its arguments, or no name and the plain value."""
    match x:
        case np.generic():
            return ["scalar", *_raw(x)]
        case str():
            return ["", str.__str__(x)]
        case float():
            return ["", float(x)]
        case int():
            return ["int", hex(x)]
        case bytes() | bytearray():
            return ["bytes", b64encode(x).decode()]
        case tuple():
            return ["named", x._fields, *x] if hasattr(x, "_fields") else ["tuple", *x]
        case frozenset():
            return ["frozenset", *x]
        case range() | slice():
            return [type(x).__name__, x.start, x.stop, x.step]
        case MappingView():
            return ["view", type(x).__name__, *x]  # type: ignore[misc]
    return next(([kind.__name__, str(x)] for kind in _FROM_TEXT if isinstance(x, kind)), None)
