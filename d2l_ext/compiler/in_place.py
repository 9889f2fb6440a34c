"""One recording of a rule, ready to step arrays of those shapes in their own memory."""

import functools
import itertools
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, cast

import numpy as np

from d2l_ext import backends
from d2l_ext.backends.nested import Path, arrays_in, items, map_leaves, put
from d2l_ext.compiler import audit, graph
from d2l_ext.compiler.branches import Branch, CannotCompile
from d2l_ext.compiler.capture import GRADIENTS, PARAMS, STATES, Arguments, Capture
from d2l_ext.compiler.graph import WHOLE, Node
from d2l_ext.compiler.lowering import Plan, View
from d2l_ext.compiler.tasks import Tasks

AUDITED_STEPS = {1, 2, *(16**k for k in range(1, 16))}  # and the first step on each branch
MOST_COPIED_BYTES = 2**24  # by an audit, where the leading rows of each array can stand for it
_LEADING = 4_000  # numbers
_MOST_OWN_PRODUCT = 64**3  # multiplications; for more, a call to the library pays
_AUDITED_PATHS, _MOST_VARIANTS = 32, 4096


class UnfitArray(CannotCompile):
    """The fault is with an array, and not with the rule."""


class InPlace:
    """A probe, which writes to no array, finds the path that a step will take and whether it would
    fail. The step itself is compiled for each path that plain numbers decide."""

    def __init__(self, rule: Any, arguments: Arguments, flushes: bool, is_exact: bool) -> None:
        self._rule, self._flushes, self._is_exact = rule, flushes, is_exact
        self._library = cast(backends.Backend, backends.of(arguments.params[0]))
        capture = Capture(rule, self._library, arguments)
        self._paths, self._screen, slots = capture.paths, capture.screen, capture.slots
        self.read = arguments.settings.keys() - capture.unread
        self._updates = {slot: new for slot, new in self._paths.results.items() if new is not slot}
        self._changed = {path for path, slot in slots.items() if slot in self._updates}
        arrays = {path: backends.view(x) for path, x in items(arguments) if backends.of(x)}
        numbers = {path: x for path, x in items(arguments) if isinstance(x, Real)}
        for path in self._changed & arrays.keys():
            if not arrays[path].flags.writeable:
                raise UnfitArray(f"{audit.name_of(path)} is read-only")
        self._places, self._sizes = list(arrays), [x.nbytes for x in arrays.values()]
        self.written = [at for at, path in enumerate(arrays) if path in self._changed]
        self._fixed = [(at, numbers[k]) for at, k in enumerate(numbers) if k not in slots]
        self._counters = [(at, k) for at, k in enumerate(numbers) if k in self._changed]

        counts_in_states = any(path[0] == STATES for _, path in self._counters)
        self.is_in_place = not (self._paths.rebound or counts_in_states)  # states keep their ids

        # The numbers lie in one block, followed by what the probe finds.
        flags = [self._paths.fault, *self._paths.branches.values(), *self._paths.rebound.values()]
        probed = {graph.slot(("flag", at), (), WHOLE): x for at, x in enumerate(flags)}
        cells = [slots.get(path) or graph.slot(path) for path in numbers]
        self._numbers = struct.Struct("".join("q" if x.dtype == WHOLE else "d" for x in cells))
        self._memory: Any = np.zeros(len(cells) + len(flags), np.int64)
        self._flags = self._memory[len(cells) :]
        self._views: dict[Node, View] = {}
        for at, slot in enumerate([*cells, *probed]):
            self._views[slot] = View.dense("slots", 8 * at, (1,), slot.dtype)
        for at, path in enumerate(arrays):
            self._views[slots[path]] = View.dense(at, 0, (*slots[path].shape, 1), slots[path].dtype)
        self._probe = self._compiled(probed) if flags[0].args or flags[1:] else None
        self._by_flags: dict[bytes, Tasks] = {}
        self._variants: dict[frozenset, Tasks] = {}
        self._audited: set[Branch] = set()
        self._steps, self._checked, self._wrong = 0, list[int](), ""

    def _compiled(self, updates: Mapping[Node, Node]) -> Tasks:
        plan = Plan(updates, self._views, most_own_product=_MOST_OWN_PRODUCT)
        return Tasks(plan, self._memory, len(self._sizes), self._flushes, self._library)

    def suits(self, numbers: Sequence[Any]) -> bool:
        """Whether all that was recorded as a constant is still the same."""
        is_same = not self._fixed or all(numbers[at] == x for at, x in self._fixed)
        return is_same and self._screen.is_current()

    def step(
        self, given: Arguments, arrays: list, addresses: list, numbers: list, shown: Any
    ) -> None:
        """The lists are `given`'s leaves, and `shown(given)` is what the rule itself would see.

        If it raises CannotCompile, nothing has changed.
        """
        if self._wrong:
            raise CannotCompile(self._wrong)
        if addresses != self._checked:
            self._refuse_overlaps(addresses)
            self._checked = addresses
        self._numbers.pack_into(self._memory, 0, *numbers)
        if self._probe:
            self._probe(arrays, addresses)
        self._steps += 1
        tasks, is_due = self._by_flags.get(self._flags.tobytes()), self._steps in AUDITED_STEPS
        if tasks is None:
            taken = set(itertools.compress(self._paths.branches, self._flags[1:]))
            is_due |= len(self._by_flags) < _AUDITED_PATHS or not taken <= self._audited
            tasks = self._variant(taken)
            self._audited |= taken
        if self._paths.rebound:
            addresses = self._rebind(given, arrays, list(addresses))
        if is_due and not self._passes_in_miniature(shown(given), numbers):
            self._audit(shown(given), functools.partial(tasks, arrays, addresses), numbers)
        else:
            tasks(arrays, addresses)
        for path, value in self._counted(numbers).items() if self._counters else ():
            put(given, path, value)

    def _variant(self, taken: set[Branch]) -> Tasks:
        if self._flags[0]:
            raise CannotCompile(self._paths.reasons[self._flags[0]])
        if len(self._by_flags) == _MOST_VARIANTS:
            self._by_flags.clear()
        by_numbers = (b for b in taken if not any(x.shape for x in graph.in_order([b.condition])))
        decided = frozenset((branch.condition, branch.outcome) for branch in by_numbers)
        if decided not in self._variants:
            new = graph.substituted(self._updates.values(), {}, dict(decided))
            new = new if self._is_exact else graph.by_reciprocals(new)
            self._variants[decided] = self._compiled(dict(zip(self._updates, new, strict=True)))
        return self._by_flags.setdefault(self._flags.tobytes(), self._variants[decided])

    def _rebind(self, given: Arguments, arrays: list[Any], addresses: list[int]) -> list[int]:
        """Put a copy in each place where the rule would put a new array, and step that."""
        flags = self._flags[1 + len(self._paths.branches) :]
        rebound = set(itertools.compress(self._paths.rebound, flags))
        for at, path in enumerate(self._places):
            if path in rebound:
                copy = backends.convert(arrays[at], self._library)
                arrays[at], addresses[at] = copy, backends.view(copy).ctypes.data
                if path[0] < STATES:
                    setattr(given.params[path[1]], "grad" if path[0] == GRADIENTS else "data", copy)
                if path[0] != PARAMS:
                    put(given, path, copy)
        return addresses

    def _counted(self, old: list[Any]) -> dict[Path, Any]:
        """The numbers that the step has changed. A truth value stays one."""
        new = self._numbers.unpack_from(self._memory)
        changed = ((k, old[at], new[at]) for at, k in self._counters if new[at] != old[at])
        return {k: bool(x) if type(was) is bool and x in (0, 1) else x for k, was, x in changed}

    def _audit(self, arguments: Arguments, step: Callable[[], None], numbers: list[Any]) -> None:
        now = {path: backends.view(x) for path, x in items(arguments) if backends.of(x)}
        before = {path: x for path, x in items(arguments) if isinstance(x, Real)}
        before |= {path: x.copy() for path, x in now.items()}
        step()
        plain = functools.partial(audit.on_real_arrays, self._rule, self._library, arguments)
        if wrong := audit.disagreement(plain, before, before | now | self._counted(numbers)):
            for path in self._changed & now.keys():
                now[path][...] = before[path]
            self._wrong = wrong
            raise CannotCompile(wrong)

    def _passes_in_miniature(self, arguments: Arguments, numbers: list[Any]) -> bool:
        """An audit copies every array twice. If each number goes its own way, by the same formula
        whatever the shapes, then the leading rows will do."""
        if sum(self._sizes) <= MOST_COPIED_BYTES or not self._formula():
            return False

        def leading(x: Any) -> Any:
            if not backends.of(x):
                return x
            rows = np.atleast_1d(backends.view(x))
            return self._library.array(rows[: 1 + _LEADING // rows[0].size], rows.dtype)

        small = map_leaves(leading, arguments)
        params = map(self._library.as_parameter, *small[:STATES])
        small = small._replace(params=backends.named(params, backends.names_of(arguments.params)))
        arrays = arrays_in(small)
        with suppress(CannotCompile):
            twin = InPlace(self._rule, small, self._flushes, self._is_exact)
            if twin._sizes != self._sizes and twin._formula() == self._formula():
                addresses = [backends.view(x).ctypes.data for x in arrays]
                twin.step(small, arrays, addresses, numbers, lambda given: given)
                return True
        return False

    def _formula(self) -> list[tuple] | None:
        """The graph without its shapes, if it is elementwise."""
        at = {x: i for i, x in enumerate(graph.in_order(self._updates.values()))}
        if not all(x.is_elementwise or x.op in ("slot", "number") for x in at):
            return None
        return [
            (x.op, x.detail.path if x.op == "slot" else x.detail, *map(at.get, x.args)) for x in at
        ]

    def _refuse_overlaps(self, addresses: list[int]) -> None:
        starts, ends = sorted(addresses), sorted(map(operator.add, addresses, self._sizes))
        if all(map(operator.le, ends, starts[1:])):
            return
        reached = written = 0  # the end of all the arrays so far, and of those that are written
        for start, at in sorted(zip(addresses, itertools.count())):
            path, size = self._places[at], self._sizes[at]
            if size and start < (reached if path in self._changed else written):
                raise UnfitArray(f"{audit.name_of(path)} shares memory with another array")
            reached = max(reached, start + size)
            written = max(written, start + size) if path in self._changed else written
