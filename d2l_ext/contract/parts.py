"""Take a rule's states apart, into each parameter's own and what all share, and join them again.

A hole is a list, tuple or dictionary in the states that has an entry for each parameter.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any, TypeAlias

from d2l_ext import backends
from d2l_ext.backends.nested import Path, map_leaves, put

Holes: TypeAlias = Sequence[tuple[Path, str]]  # where each is, and its kind
_SEQUENCES = {"list": list, "tuple": tuple}
_KEYS: dict[str, Callable[[Sequence[Any]], Any]] = {
    "by position": lambda params: range(len(params)),
    "by name": backends.names_of,
    "by id": lambda params: map(id, params),
    "by parameter": lambda params: params,
}


def holes_in(states: Any, params: Sequence[Any], make: Callable[[list], Any]) -> Holes:
    """They are what changes its length when `make` is given another number of parameters."""
    smallest = min(params, key=lambda p: math.prod(p.shape))
    backend: Any = backends.of(smallest)
    names = backends.names_of([smallest]) if len(params) > 1 else ["one", "another"]
    few = [backend.as_parameter(backends.convert(smallest, backend), None) for _ in names]

    def search(node: Any, other: Any, path: Path) -> Iterator[tuple[Path, str]]:
        if type(node) is not type(other) or not isinstance(node, list | tuple | dict):
            return
        if (len(node), len(other)) == (len(params), len(few)):
            kinds = (k for k, keys in _KEYS.items() if set(keys(params)) == set(node))
            yield path, next(kinds) if isinstance(node, dict) else type(node).__name__
        elif len(node) == len(other):
            for key in node if isinstance(node, dict) else range(len(node)):
                yield from search(node[key], other[key], (*path, key))

    with suppress(Exception):
        return tuple(search(states, make(backends.named(few, names)), ()))
    return ()


def parted(states: Any, holes: Holes, params: Sequence[Any]) -> tuple[Any, list[list[Any]]]:
    """The states with None in each hole, and for each parameter a list of its entries."""
    shared, each = map_leaves(lambda x: x, states), list[list[Any]]([] for _ in params)
    for path, kind in holes:
        hole = reduce(getitem, path, states)
        for own, key in zip(each, _KEYS.get(kind, _KEYS["by position"])(params), strict=True):
            own.append(hole[key])
        shared = put(shared, path, None)
    return shared, each


def joined(shared: Any, each: Sequence[Any], holes: Holes, params: Sequence[Any]) -> Any:
    states = map_leaves(lambda x: x, shared)
    for at, (path, kind) in enumerate(holes):
        entries = (own[at] for own in each)
        if kind in _KEYS:
            states = put(states, path, dict(zip(_KEYS[kind](params), entries, strict=True)))
        else:
            states = put(states, path, _SEQUENCES.get(kind, list)(entries))
    return states
