"""Record one step of a rule as new values for slots: one slot for each array and each number."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from d2l_ext import backends
from d2l_ext.backends.nested import Path, items, refilled
from d2l_ext.compiler import graph
from d2l_ext.compiler.branches import CannotCompile, Paths, Rebound, explained
from d2l_ext.compiler.graph import DOUBLE, FLOAT, WHOLE, Node
from d2l_ext.compiler.screen import Screen
from d2l_ext.compiler.symbols import ARRAY, NUMBER, Stored, Symbol, Unrecordable, floats, lift
from d2l_ext.contract.settings import Hyperparams

PARAMS, GRADIENTS, STATES, SETTINGS = range(4)  # where a path begins
STEP = graph.slot("steps taken", (), WHOLE)
RELAID = "changes the layout of its states or hyperparams"


class Arguments(NamedTuple):
    """All that a step reads and writes. A path names one leaf of it."""

    params: list[Any]
    gradients: list[Any]
    states: Any
    settings: dict[str, Any]


class SlotName(NamedTuple):
    path: Path
    kind: str
    shape: graph.Shape
    dtype: str


class _Again(BaseException):
    """Something has been learned about the slots, so the recording starts again."""


class Capture:
    """`paths.results` gives each slot its value after a step on arguments like these.

    For a stack of runs, `later` is the arguments after a real first step, which may have added to
    them. The settings in `constant` are the same in all runs. Gradients are new at each step.
    Without `later`, the step is to be taken in place, and must leave the layout as it is.
    """

    def __init__(
        self,
        rule: Any,
        library: backends.Backend,
        arguments: Arguments,
        later: Arguments | None = None,
        constant: Iterable[Path] = (),
    ) -> None:
        self.library, self.screen, self._is_in_place = library, Screen(), later is None
        self.constant, self.unread = set(constant), set(arguments.settings)
        self._is_evaluated_apart = hasattr(rule, "evaluated_at")
        self.layouts = arguments, later or arguments
        self._changing: set[Path] = set()
        self._fractional: set[Path] = set()
        try:
            self._rule = self.screen(rule)
            while not self._recorded():
                pass
        except (Unrecordable, RecursionError) as reason:
            raise CannotCompile(explained(reason)) from None

    def _recorded(self) -> bool:
        self.first, self.slots = map(self._slots_of, self.layouts)
        first, later = map(_layout, self.layouts, (self.first, self.slots))
        self._is_settled = first == later
        try:
            self.paths = Paths(self._step, self.library)
        except _Again:
            return False
        return True

    def _slots_of(self, arguments: Arguments) -> dict[Path, Node]:
        slots = {}
        for path, leaf in items(arguments):
            if path in self.constant:
                continue
            if library := backends.of(leaf):
                shape, dtype = tuple(leaf.shape), backends.type_of(leaf)
                if dtype not in (FLOAT, DOUBLE):
                    raise Unrecordable(f"uses an array of {dtype}")
            elif isinstance(leaf, Real):
                lift(leaf)
                is_whole = isinstance(leaf, Integral) and path not in self._fractional
                shape, dtype = (), WHOLE if is_whole else DOUBLE
            elif path[0] == SETTINGS or leaf is None or isinstance(leaf, str):
                continue
            else:
                raise Unrecordable(f"has a {type(leaf).__name__} in its states")
            name = SlotName(path, ARRAY if library else NUMBER, shape, dtype)
            slots[path] = graph.slot(name, shape, dtype)
        return slots

    def _symbols(self) -> Arguments:
        is_later = self._is_settled or Symbol(STEP, NUMBER)
        layout, slots = (self.layouts[1], self.slots) if is_later else (self.layouts[0], self.first)
        values = {path: self.screen(x) for path, x in items(layout) if path not in slots}
        values |= {path: Stored(slot, slot.detail.kind) for path, slot in slots.items()}
        given = refilled(layout, values)
        backends.named(given.params, backends.names_of(layout.params))
        for p, gradient in zip(given.params, given.gradients, strict=True):
            p.grad = gradient
        return given

    def _call(self, function: Any, given: Arguments) -> tuple[Any, Arguments]:
        hyperparams = Hyperparams(given.settings, self.unread)
        try:
            returned = function(list(given.params), given.states, hyperparams)
        except Unrecordable as reason:
            needed = graph.in_order(reason.needs if self._is_in_place else ())
            names = [x.detail for x in needed if x.op == "slot"]
            paths = {x.path for x in names if x.path[0] == SETTINGS and x.kind == NUMBER}
            if names and len(paths - self._changing) == len(names):
                self.constant |= paths  # as for `range(hyperparams["rounds"])`
                raise _Again from None
            raise
        self.screen.check_untouched()
        gradients = [p.grad for p in given.params] if self._is_in_place else given.gradients
        return returned, Arguments(given.params, gradients, given.states, hyperparams.data)

    def _step(self) -> dict[Any, Node]:
        given = self._symbols()
        memories = {path: x._memory for path, x in items(given) if isinstance(x, Symbol)}
        after = dict(items(self._call(self._rule, given)[1]))
        expected = dict(items(self.layouts[1]))
        if list(after) != list(expected):
            raise Unrecordable(RELAID)
        known, updates = (len(self.constant), len(self._fractional)), {}
        for path, x in after.items():
            if path not in self.slots:
                if _identity(x) == _identity(self.screen(expected[path])):
                    continue
                if not isinstance(expected[path], Real):
                    raise Unrecordable(RELAID)
                self.constant.remove(path)
                self._changing.add(path)
            elif self.slots[path].size and (self._is_in_place or path[0] != GRADIENTS):
                updates[self.slots[path]] = self._new_value(path, x)
        if known != (len(self.constant), len(self._fractional)):
            raise _Again
        kept = {x.detail.path: after[x.detail.path] for x in updates if x.detail.kind == ARRAY}
        distinct = {id(x._memory) for x in kept.values() if not x._route}
        if len(distinct) < len(kept):
            raise Unrecordable("keeps an array that shares memory with another")
        moved = [k for k, x in kept.items() if self._is_in_place and x._memory is not memories[k]]
        if any(memories[path] != [self.slots[path]] for path in moved):
            raise Unrecordable("writes to an array, and also puts another in its place")
        return {**updates, **{Rebound(path): graph.constant(1, WHOLE) for path in moved}}

    def _new_value(self, path: Path, x: Any) -> Node:
        slot = self.slots[path]
        if not isinstance(x, Symbol | Real) or lift(x)._kind != slot.detail.kind:
            raise Unrecordable(RELAID)
        new = floats(x)
        widens = new.dtype == DOUBLE != slot.dtype
        if widens and slot.dtype == WHOLE:
            self._fractional.add(path)
        elif slot.shape != new.shape or (widens and self._is_in_place):
            raise Unrecordable(RELAID)
        return graph.cast(new, slot.dtype)

    def slots_in(self, part: int) -> list[Node]:
        return [slot for path, slot in self.slots.items() if path[0] == part]

    def evaluation(self) -> Paths | None:
        """For each parameter's slot, its part of the point that the rule's `evaluated_at` gives."""

        def follow() -> dict[Node, Node]:
            given = self._symbols()
            before = _layout(given, {})
            point, after = self._call(self._rule.evaluated_at, given)
            if _layout(after, {}) != before:
                raise Unrecordable("has an evaluated_at that changes its arguments")
            pairs = zip(self.slots_in(PARAMS), point, strict=True)
            return {p: graph.broadcast(graph.cast(floats(x), p.dtype), p.shape) for p, x in pairs}

        return Paths(follow, self.library) if self._is_evaluated_apart else None

    def start(self, arguments: Arguments) -> dict[Any, np.ndarray]:
        """The value of each slot for states and settings, in a run that starts so."""
        own = arguments._replace(settings=self.layouts[0].settings)
        if _layout(own, self._slots_of(own)) != _layout(self.layouts[0], self.first):
            raise CannotCompile("the init function gives the runs unlike states")
        pairs = ((self.first.get(path), x) for path, x in items(own) if path[0] >= STATES)
        return {slot.detail: backends.to_numpy(x) for slot, x in pairs if slot}


def _identity(leaf: Any) -> Any:
    if isinstance(leaf, Symbol):
        return leaf._node
    return leaf if isinstance(leaf, Real | str) else id(leaf)


def _layout(arguments: Arguments, slots: dict[Path, Node]) -> list[tuple[Path, Any]]:
    return [(path, slots.get(path) or _identity(leaf)) for path, leaf in items(arguments)]
