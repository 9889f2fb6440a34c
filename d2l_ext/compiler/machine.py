"""Compile a graph for this processor, and run it on the memory of many runs."""

import functools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from d2l_ext import native
from d2l_ext.compiler import graph
from d2l_ext.compiler.assembly import assemble
from d2l_ext.compiler.graph import Node
from d2l_ext.compiler.lowering import ALIGNMENT, WIDTH, Plan, View
from d2l_ext.native import COUNT, POINTER

_ARGUMENTS = POINTER, COUNT, COUNT, *[POINTER] * 5, COUNT


@dataclass(frozen=True)
class Program:
    """Plain data, so that it can be sent to another machine and compiled there."""

    source: str
    tables: bytes
    scratch_size: int
    batch_shape: tuple[int, ...] | None


@dataclass(frozen=True)
class Layout:
    """Where each slot lies in the memory of one group of runs."""

    views: Mapping[Hashable, View]
    size: int
    lanes: int

    @classmethod
    def of(cls, slots: Iterable[Node], in_unison: bool) -> "Layout":
        """Runs `in_unison` share each vector, which suits arrays too small to fill one alone."""
        views, size, lanes = {}, 0, WIDTH if in_unison else 1
        for slot in slots:
            views[slot.detail] = View.dense("slots", size, (*slot.shape, lanes), slot.dtype)
            size += views[slot.detail].footprint
        return cls(views, size, lanes)

    def program(self, updates: Mapping[Node, Node], one_batch: bool = False) -> Program:
        """A step that gives each slot its new value. With `one_batch`, all runs share rows."""
        used = graph.in_order([*updates, *updates.values()])
        slots = tuple((x, self.views[x.detail]) for x in used if x.op == "slot")
        return lowered(tuple(updates.items()), slots, self.lanes, one_batch)


@functools.lru_cache(maxsize=32)  # equal expressions are one node, so a second sweep finds its own
def lowered(updates: tuple, slots: tuple, lanes: int, one_batch: bool) -> Program:
    plan = Plan(dict(updates), dict(slots), lanes, one_batch)
    source = assemble(plan, lanes)
    batch_shape = plan.batch.shape[:2] if plan.batch else None
    return Program(source, plan.tables, plan.scratch_size, batch_shape)


def aligned(size: int) -> np.ndarray:
    spare = np.zeros(size + ALIGNMENT, np.uint8)
    return spare[-spare.ctypes.data % ALIGNMENT :][:size]


class Machine:
    """The slots of `runs` runs, all zero at first."""

    def __init__(self, layout: Layout, runs: int) -> None:
        self._layout, self._runs, self._groups = layout, runs, -(-runs // layout.lanes)
        self.memory, self._scratch = aligned(self._groups * layout.size), aligned(0)
        # Spare lanes repeat the last run.
        self._run_of_lane = np.arange(self._groups * layout.lanes).clip(max=runs - 1)

    def _slot(self, name: Hashable) -> np.ndarray:
        """As (groups, lanes, ...)."""
        view = self._layout.views[name]
        shape = self._groups, view.shape[-1], *view.shape[:-1]
        strides = self._layout.size, view.strides[-1], *view.strides[:-1]
        return np.ndarray(shape, view.dtype, self.memory, view.offset, strides)

    def __getitem__(self, name: Hashable) -> np.ndarray:
        """As (runs, ...). It may change at the next step."""
        slot = self._slot(name)
        return slot.reshape(-1, *slot.shape[2:])[: self._runs]

    def of_run(self, run: int, name: Hashable) -> np.ndarray:
        return self._slot(name)[divmod(run, self._layout.lanes)].copy()

    def __setitem__(self, name: Hashable, values: np.ndarray) -> None:
        """From (runs, ...), or from (1, ...) for all alike."""
        slot = self._slot(name)
        if len(values) > 1:
            padded = len(self._run_of_lane) > self._runs
            values = (values[self._run_of_lane] if padded else values).reshape(slot.shape)
        slot[...] = values

    def run(
        self,
        program: Program,
        rows: np.ndarray | None = None,
        picks: np.ndarray | None = None,
        order_of_run: np.ndarray | None = None,
    ) -> None:
        """Take a step for each batch. `picks` is (orders, steps, batch) positions in `rows`."""
        rows = np.ascontiguousarray(np.empty((1, 1)) if rows is None else rows, np.float32)
        picks = np.ascontiguousarray([[[0]]] if picks is None else picks, np.int64)
        orders = np.zeros(self._runs, np.int64) if order_of_run is None else order_of_run
        # The kernel trusts these, and would read outside the arrays.
        assert program.batch_shape in (None, (picks.shape[2], rows.shape[1]))
        assert 0 <= picks.min() <= picks.max() < len(rows)
        starts = np.arange(0, picks.size, picks[0].size, np.int64)[orders[self._run_of_lane]]
        if len(self._scratch) < program.scratch_size:
            self._scratch = aligned(program.scratch_size)
        native.compiled(program.source, *_ARGUMENTS)(
            self.memory.ctypes.data,
            self._layout.size,
            self._groups,
            self._scratch.ctypes.data,
            program.tables,
            *(array.ctypes.data for array in (rows, picks, starts)),
            picks.shape[1],
        )
