"""Take a rule's states apart, into each parameter's own and what all share, and join them again.

A hole is a list or tuple in the states that has an entry for each parameter, or a dictionary that
has such entries or starts empty.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any, TypeAlias

from d2l_ext import backends
from d2l_ext.backends.nested import Path, arrays_in, map_leaves, put

Holes: TypeAlias = Sequence[tuple[Path, str]]  # where each is, and the name of its type


def holes_in(states: Any, params: Sequence[Any], make: Callable[[list], Any]) -> Holes:
    """They are what changes its length when `make` is given another number of parameters."""
    smallest = min(params, key=lambda p: math.prod(p.shape))
    backend: Any = backends.of(smallest)
    names = backends.names_of([smallest]) * (1 if len(params) > 1 else 2)
    few = [backend.as_parameter(backends.convert(smallest, backend), None) for _ in names]

    def search(node: Any, other: Any, path: Path) -> Iterator[tuple[Path, str]]:
        if type(node) is not type(other) or not isinstance(node, list | tuple | dict):
            return
        if isinstance(node, dict) and (not node or len(node) != len(other) or names[0] in node):
            yield path, "dict"
        elif (len(node), len(other)) == (len(params), len(few)):
            yield path, type(node).__name__
        elif len(node) == len(other):
            for key in node if isinstance(node, dict) else range(len(node)):
                yield from search(node[key], other[key], (*path, key))

    with suppress(Exception):  # an init function may insist on its parameters
        return tuple(search(states, make(backends.named(few, names)), ()))
    return ()


def holes_by_shape(states: Any, params: Sequence[Any]) -> Holes:
    """For states that were given ready-made: one list, whose entries are like the parameters."""
    if type(states) not in (list, tuple) or len(states) != len(params):
        return ()
    pairs = zip(map(arrays_in, states), params, strict=True)
    fits = all(tuple(x.shape) == tuple(p.shape) for own, p in pairs for x in own)
    return (((), type(states).__name__),) * fits


def _keys(at: int, p: Any) -> dict[str, Any]:
    """What a dictionary may know a parameter by."""
    name = getattr(p, "name", None)
    return {"position": at, "id": id(p), "itself": p} | ({"name": name} if name else {})


def parted(states: Any, holes: Holes, params: Sequence[Any]) -> tuple[Any, list[list[Any]]]:
    """The states without the holes' entries, and for each parameter a list of its own."""
    shared, each = map_leaves(lambda x: x, states), list[list[Any]]([] for _ in params)
    for path, kind in holes:
        hole = reduce(getitem, path, shared)
        if kind != "dict":
            for own, entry in zip(each, hole, strict=True):
                own.append(entry)
            shared = put(shared, path, None)
            continue
        held = set(map(id, hole))
        for at, (own, p) in enumerate(zip(each, params, strict=True)):
            keys = _keys(at, p)
            del keys["id" if id(p) in held else "itself"]  # only a tensor is hashed, and by its id
            own.append({way: hole.pop(key) for way, key in keys.items() if key in hole})
    return shared, each


def joined(shared: Any, each: Sequence[Any], holes: Holes, params: Sequence[Any]) -> Any:
    states = map_leaves(lambda x: x, shared)
    for number, (path, kind) in enumerate(holes):
        entries = [own[number] for own in each]
        if kind != "dict":
            states = put(states, path, tuple(entries) if kind == "tuple" else entries)
            continue
        for at, (entry, p) in enumerate(zip(entries, params, strict=True)):
            reduce(getitem, path, states).update((_keys(at, p)[k], x) for k, x in entry.items())
    return states
