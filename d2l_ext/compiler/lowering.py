"""Lay a graph out in memory, and group its operations into loops."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from d2l_ext.compiler import graph
from d2l_ext.compiler.graph import Node, Shape

WIDTH = 16  # numbers in a vector
ALIGNMENT = 64


@dataclass(frozen=True)
class View:
    """An array in memory. Its last axis runs over the lanes: the runs that step in unison."""

    base: str | int  # "slots", "scratch", "tables", or the position of one of the caller's arrays
    offset: int  # in bytes, like the strides
    shape: Shape
    strides: Shape
    dtype: str
    start: int  # the offset of the array that this is part of

    @classmethod
    def dense(cls, base: str | int, offset: int, shape: Shape, dtype: str) -> "View":
        size = np.dtype(dtype).itemsize
        strides = tuple(size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(base, offset, shape, strides, dtype, offset)

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def footprint(self) -> int:
        return -(-math.prod(self.shape) * self.itemsize // ALIGNMENT) * ALIGNMENT

    def broadcast(self, shape: Shape) -> "View":
        kept = (s if n > 1 else 0 for n, s in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(*[0] * (len(shape) - len(self.shape)), *kept))

    def transposed(self, axes: Shape) -> "View":
        shape, strides = (tuple(x[a] for a in (*axes, -1)) for x in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def window(self, taken: graph.Window) -> "View":
        pairs = list(zip((*taken, range(self.shape[-1])), self.strides, strict=True))
        return replace(
            self,
            offset=self.offset + sum(part.start * stride for part, stride in pairs),
            shape=tuple(len(part) for part, _ in pairs),
            strides=tuple(part.step * stride for part, stride in pairs),
        )

    def reshaped(self, shape: Shape) -> "View | None":
        """None if the numbers would have to move."""
        long = [(n, s) for n, s in zip(self.shape[:-1], self.strides, strict=False) if n > 1]
        if [n for n, _ in long] == [n for n in shape if n > 1]:
            steps = (s for _, s in long)
            strides = tuple(next(steps) if n > 1 else 0 for n in shape)
        elif all(long[i][1] == math.prod(long[i + 1]) for i in range(len(long) - 1)):
            strides = tuple(long[-1][1] * math.prod(shape[a + 1 :]) for a in range(len(shape)))
        else:
            return None
        return replace(self, shape=(*shape, self.shape[-1]), strides=(*strides, self.strides[-1]))


@dataclass(frozen=True)
class Elementwise:
    loads: Mapping[Node, View]
    nodes: list[Node]
    stores: list[tuple[Node, View]]

    @property
    def touched(self) -> tuple[list[View], list[View]]:
        """What it reads, and what it writes."""
        return list(self.loads.values()), [view for _, view in self.stores]


@dataclass(frozen=True)
class Reduction:
    op: str
    factors: list[View]
    axis: int
    target: View

    @property
    def touched(self) -> tuple[list[View], list[View]]:
        return self.factors, [self.target]


@dataclass(frozen=True)
class Product:
    left: View
    right: View
    target: View
    is_own: bool  # else it is left to the arrays' library

    @property
    def touched(self) -> tuple[list[View], list[View]]:
        return [self.left, self.right], [self.target]


Loop: TypeAlias = Elementwise | Reduction | Product


class Plan:
    """The loops that give each slot in `updates` its new value."""

    def __init__(
        self,
        updates: Mapping[Node, Node],
        slots: Mapping[Node, View],
        lanes: int = 1,
        one_batch: bool = True,
        most_own_product: float = math.inf,
    ) -> None:
        self.loops: list[Loop] = []
        self.batch: View | None = None
        self.scratch_size, self.tables = 0, b""
        self._lanes, self._one_batch = lanes, one_batch
        self._most_own_product = most_own_product  # multiplications
        self._views: dict[Node, View] = dict(slots)
        self._free: dict[int, list[int]] = defaultdict(list)
        results = {
            graph.node("copy", [new], slot.shape, slot.dtype, slot.detail): slot
            for slot, new in updates.items()
            if new is not slot
        }
        groups = _groups(list(results))
        last_read = {x: at for at, group in enumerate(groups) for x in _read_by(group)}
        group_of = {x: at for at, group in enumerate(groups) for x in group}
        owned: dict[Node, View] = {}
        commits = []
        for at, group in enumerate(groups):
            if not group[0].is_elementwise:
                self._views[group[0]] = self._lower(group[0])
            else:
                stores = []
                for x in group:
                    if x in results and _may_overwrite(results[x], group, last_read, at):
                        stores.append((x, slots[results[x]]))
                    elif x in results:
                        stores.append((x, self._allocate(x.shape, x.dtype)))
                        commits.append((stores[-1][1], slots[results[x]]))
                    elif last_read[x] > at:
                        self._views[x] = self._allocate(x.shape, x.dtype)
                        stores.append((x, self._views[x]))
                read = (a for x in group for a in x.args if group_of[a] != at)
                loads = {a: self._views[a] for a in read if a.op != "number"}
                self.loops.append(Elementwise(loads, group, stores))
            if group[0].op not in graph.SOURCES | graph.VIEWS:
                owned |= {x: self._views[x] for x in group if x in self._views}
            for x in [x for x in owned if last_read[x] <= at]:  # reuse keeps it all in cache
                view = owned.pop(x)
                self._free[view.footprint].append(view.offset)
        for source, target in commits:
            self._copy(source, target)

    def _allocate(self, shape: Shape, dtype: str, lanes: int | None = None) -> View:
        view = View.dense("scratch", self.scratch_size, (*shape, lanes or self._lanes), dtype)
        if lanes is None and self._free[view.footprint]:
            return View.dense("scratch", self._free[view.footprint].pop(), view.shape, dtype)
        self.scratch_size += view.footprint
        return view

    def _copy(self, source: View, target: View | None = None) -> View:
        target = target or self._allocate(source.shape[:-1], source.dtype)
        moved = graph.slot("moved", source.shape[:-1], source.dtype)
        self.loops.append(Elementwise({moved: source}, [], [(moved, target)]))
        return target

    def _lower(self, x: Node) -> View:
        shape = (*x.shape, self._lanes)
        args = [self._views[a] for a in x.args]
        match x.op:
            case "slot":
                return self._views[x]
            case "batch":  # filled before any loop, so it takes no memory that one has freed
                self.batch = self._allocate(x.shape, x.dtype, 1 if self._one_batch else self._lanes)
                return self.batch.broadcast(shape)
            case "number" | "table":
                view = View.dense("tables", len(self.tables), (*x.shape, 1), x.dtype)
                self.tables += x.detail.ljust(view.footprint, b"\0")
                return view.broadcast(shape)
            case "transpose":
                return args[0].transposed(x.detail)
            case "window":
                return args[0].window(x.detail)
            case "reshape":
                if same := args[0].reshaped(x.shape):
                    return same
                moved = self._copy(args[0])
                return View.dense(moved.base, moved.offset, shape, x.dtype)
            case "splice":
                whole = self._copy(args[0])
                self._copy(args[1], whole.window(x.detail))
                return whole
            case "matmul":
                return self._product(*args)
        target = self._allocate(x.shape, x.dtype)
        self.loops.append(Reduction(graph.REDUCTIONS[x.op], args, x.detail, target))
        return target

    def _product(self, left: View, right: View) -> View:
        """With one lane, vectors lie along a row of `right`, so it may pay to transpose."""
        flipped = right.transposed((1, 0)), left.transposed((1, 0))
        moving = left.shape[0] * right.shape[1]
        is_own = math.prod(left.shape[:2]) * right.shape[1] <= self._most_own_product
        lies_along_rows = is_own and self._lanes == 1
        if lies_along_rows and _cost(*flipped) + moving < _cost(left, right):
            return self._product(*flipped).transposed((1, 0))
        if lies_along_rows and _is_scattered(right):
            right = self._copy(right)
        target = self._allocate((left.shape[0], right.shape[1]), left.dtype)
        self.loops.append(Product(left, right, target, is_own))
        return target


def _is_scattered(matrix: View) -> bool:
    return matrix.shape[1] > 1 and matrix.strides[1] != matrix.itemsize


def _cost(left: View, right: View) -> int:
    inner, columns, _ = right.shape
    return inner * (left.shape[0] * -(-columns // WIDTH) + 2 * columns * _is_scattered(right))


def _groups(results: list[Node]) -> list[list[Node]]:
    """Each operation runs as late as it can, in one loop with those that touch the same arrays.

    One result is finished before the next is begun, while its arrays are in the cache.
    """
    ordered = graph.in_order(results)
    earliness = dict.fromkeys(ordered, 0)
    for x in reversed(ordered):
        for a in x.args:
            fuses = x.is_elementwise and a.is_elementwise and a.shape == x.shape
            earliness[a] = max(earliness[a], earliness[x] + (not fuses))
    leaders: dict[tuple[Node, int], tuple[Node, int]] = {}

    def leader(key: tuple[Node, int]) -> tuple[Node, int]:
        while leaders.setdefault(key, key) != key:
            leaders[key] = key = leaders[leaders[key]]
        return key

    for x in ordered:
        for a in x.args:
            if x.is_elementwise and a.shape == x.shape:
                leaders[leader((x, earliness[x]))] = leader((a, earliness[x]))
    leader_of = {x: leader((x, earliness[x])) for x in ordered}
    groups, needs = defaultdict(list), defaultdict(dict)  # type: ignore[var-annotated]
    for x, own in leader_of.items():
        groups[own].append(x)
        needs[own] |= {leader_of[a]: None for a in x.args if leader_of[a] != own}
    return [groups[key] for key in graph.in_order(map(leader_of.get, results), needs.get)]


def _read_by(group: list[Node]) -> Iterator[Node]:
    """The group's arguments, and the arrays that those are views of."""
    for x in group:
        for a in x.args:
            yield a
            while a.op in graph.VIEWS:
                a = a.args[0]
                yield a


def _may_overwrite(slot: Node, group: list[Node], last_read: Mapping[Node, int], at: int) -> bool:
    views = [a for x in group for a in x.args if a.op in graph.VIEWS]
    return last_read.get(slot, at) <= at and slot not in _read_by(views)
