"""Run a plan on the caller's own arrays, as a queue of tasks from which threads help themselves.

Each distinct loop is compiled once, whatever its length and wherever its arrays are.
"""

import ctypes
import functools
import math
import os
import platform
import queue
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from d2l_ext import backends, native
from d2l_ext.compiler.assembly import Writer
from d2l_ext.compiler.lowering import Plan, Product, View
from d2l_ext.compiler.machine import aligned
from d2l_ext.native import COUNT, POINTER

LEAST_PER_THREAD = 100_000  # numbers; waking a thread costs about as much as updating half of them
_LEAST_IN_A_TASK, _MOST_PARTS = 2**15, 4  # numbers; parts of one loop for each thread
_BASES = ("slots", "scratch", "tables")  # these come first among the addresses
ON_X86 = platform.machine().lower() in ("x86_64", "amd64")
_SUBNORMALS_ARE_ZERO = 0x8040  # the flush-to-zero and denormals-are-zero bits of MXCSR
_MODE = "call void @llvm.x86.sse.{}mxcsr(ptr %{})\n  " * ON_X86

# A queue begins with the count of tasks claimed, of tasks done and of all, then the addresses of
# the bases and of the tasks, and the float mode. A task is its loop, its length, its places, how
# many must be done before it starts, and its lane. The leader opens the queue, and leaves last.
_WORK = f"""%Queue = type {{ i64, i64, i64, ptr, ptr, i32 }}
%Task = type {{ ptr, i64, ptr, i64, i32 }}
define void @kernel(ptr %claimed OPENING
  %queue = load %Queue, ptr %claimed
  %done = getelementptr %Queue, ptr %claimed, i64 0, i32 1
  %count = extractvalue %Queue %queue, 2
  %bases = extractvalue %Queue %queue, 3
  %tasks = extractvalue %Queue %queue, 4
  %bits = extractvalue %Queue %queue, 5
  %before = alloca i32
  %during = alloca i32
  {_MODE.format("st", "before")}%old = load i32, ptr %before
  %new = or i32 %old, %bits
  store i32 %new, ptr %during
  {_MODE.format("ld", "during")}%is_leader = icmp ne i64 %leads, 0
  br i1 %is_leader, label %open, label %claim
open:
  store atomic i64 0, ptr %done release, align 8
  store atomic i64 0, ptr %claimed release, align 8
  br label %claim
claim:
  %at = atomicrmw add ptr %counter, i64 1 acq_rel
  %is_left = icmp ult i64 %at, %count
  br i1 %is_left, label %read, label %leave
read:
  %place = getelementptr %Task, ptr %tasks, i64 %at
  %task = load %Task, ptr %place
  %loop = extractvalue %Task %task, 0
  %length = extractvalue %Task %task, 1
  %places = extractvalue %Task %task, 2
  %needed = extractvalue %Task %task, 3
  %lane = extractvalue %Task %task, 4
  %owner = urem i32 %lane, %size
  %is_own = icmp eq i32 %owner, %own
  br i1 %is_own, label %wait, label %claim
wait:
  %so_far = load atomic i64, ptr %done acquire, align 8
  %is_early = icmp ult i64 %so_far, %needed
  br i1 %is_early, label %wait, label %work
work:
  call void %loop(ptr %bases, ptr %places, i64 %length)
  atomicrmw add ptr %done, i64 1 acq_rel
  br label %claim
leave:
  %in_all = load atomic i64, ptr %done acquire, align 8
  %is_busy = icmp ult i64 %in_all, %count
  %stays = and i1 %is_busy, %is_leader
  br i1 %stays, label %leave, label %end
end:
  {_MODE.format("ld", "before")}ret void
}}
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)"""
_HELPING_THEMSELVES = """, i64 %leads) {
start:
  %counter = getelementptr i8, ptr %claimed, i64 0
  %own = add i32 0, 0
  %size = add i32 0, 1"""
# In an OpenMP team a thread has its own lanes, and so at each step finds some of them in its cache.
_IN_A_TEAM = """) {{
start:
  %leads = add i64 0, 0
  %counter = alloca i64
  store i64 0, ptr %counter
  %own = call i32 inttoptr (i64 {} to ptr)()
  %size = call i32 inttoptr (i64 {} to ptr)()"""


def thread_limit() -> int:
    """The usable cores, or fewer if a variable says so, as it does in joblib's workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    said = (os.getenv(f"{name}_NUM_THREADS", "") for name in ("OMP", "NUMBA"))
    return max(1, min([cores or 1, *map(int, filter(str.isdigit, said))]))


@functools.cache
def _helpers(process_id: int, count: int) -> Callable[[Callable[[], None]], None]:
    """Gives work to threads. Each process needs its own, since threads do not survive a fork."""
    waiting: queue.SimpleQueue = queue.SimpleQueue()

    def serve() -> None:
        while True:
            waiting.get()()

    for _ in range(count):
        threading.Thread(target=serve, name="fused step", daemon=True).start()
    return waiting.put


def _position(view: View) -> int:
    return _BASES.index(view.base) if isinstance(view.base, str) else len(_BASES) + view.base


class _Queue(Writer):
    """Makes each outermost loop a function of its own, and cuts its turns into tasks."""

    def __init__(self, loops: Sequence[Any], bases: Any, flushes: bool, team: Any) -> None:
        self._tasks: list[tuple[int | None, int, int, int, int]] = []
        self._loads = [0.0] * thread_limit() * (1 if team else _MOST_PARTS)  # of each lane
        self._held: list[Any] = [bases]  # all that the addresses point to
        self._needed, shared, meetings = 0, 0, set()
        read, written = set[tuple](), set[tuple]()  # since all last had to be done
        for loop in loops:
            sources, targets = ({(v.base, v.start) for v in views} for views in loop.touched)
            if sources & written or targets & (read | written):
                self._needed, read, written = len(self._tasks), set(), set()
            read |= sources
            written |= targets
            self._size = max(math.prod(v.shape) for views in loop.touched for v in views)
            self.write(loop)
            if len(self._tasks) > self._needed + 1:
                shared += self._size
                meetings |= {self._needed} if self._size >= _LEAST_IN_A_TASK else set()
        self._held.append(table := np.array(self._tasks, np.int64))
        addresses = ctypes.addressof(bases), table.ctypes.data
        self._head = (COUNT * 6)(*[len(table)] * 3, *addresses, _SUBNORMALS_ARE_ZERO * flushes)
        # A team is awake already. Each time threads meet, their caches change hands, which matters
        # until the arrays are too large for those.
        least = LEAST_PER_THREAD * ((0.2 if team else 1) + min(2 * len([*meetings][1:]), 30))
        self._threads = min(thread_limit(), int(shared / least))
        self._team = team if self._threads > 1 else None
        opening = _IN_A_TEAM.format(*team.functions) if self._team else _HELPING_THEMSELVES
        self._work = native.compiled(_WORK.replace("OPENING", opening), POINTER, COUNT)

    def outermost(
        self, length: int, size: int, views: Sequence[View], strides: Sequence[int]
    ) -> Iterator[tuple[list[str], int]]:
        whole, rest = divmod(length, size)
        firsts = np.array([(_position(view), view.offset) for view in views], np.int64)
        a_turn = np.array([(0, size * stride) for stride in strides], np.int64)
        for skipped, turns, width in ((0, whole, size), (whole, 1, rest)):
            if not (turns and width):
                continue
            self.begin()
            starts = list(zip(map(self._start, range(len(views))), strides, strict=True))
            with self.loop("%length") as (at, _):
                yield [self.moved(start, at, size * stride) for start, stride in starts], width
            kernel = native.compiled(self.function("ptr %bases, ptr %places, i64 %length"))
            parts = min(turns, self._size // _LEAST_IN_A_TASK or 1, len(self._loads))
            edges = pairwise(turns * part // parts for part in range(parts + 1))
            for part, (first, end) in enumerate(edges):
                lane = part if parts == len(self._loads) else self._loads.index(min(self._loads))
                self._loads[lane] += self._size / parts
                places = firsts + (skipped + first) * a_turn
                address = ctypes.cast(kernel, POINTER).value
                self._tasks.append((address, end - first, places.ctypes.data, self._needed, lane))
                self._held += kernel, places

    def _start(self, at: int) -> str:
        """A place is two numbers: which base, and the offset from it."""
        base = self.let(f"load i64, ptr {self.moved('%places', 2 * at, 8)}")
        offset = self.let(f"load i64, ptr {self.moved('%places', 2 * at + 1, 8)}")
        return self.moved(self.let(f"load ptr, ptr {self.moved('%bases', base, 8)}"), offset)

    def __call__(self, arrays: Sequence[Any]) -> None:
        if self._team:
            self._head[1] = 0
            return self._team.run(self._work, self._head)
        # A helper that comes late finds nothing left to do, so nobody waits for it.
        for _ in range(1, self._threads):
            _helpers(os.getpid(), thread_limit() - 1)(self._help)
        self._work(self._head, 1)

    def _help(self) -> None:
        self._work(self._head, 0)


class Tasks:
    """`slots` is the memory of the plan's numbers. With `flushes`, subnormal numbers count as 0."""

    def __init__(
        self, plan: Plan, slots: np.ndarray, arrays: int, flushes: bool, library: Any
    ) -> None:
        self._own = slots, aligned(plan.scratch_size), np.frombuffer(plan.tables, np.uint8)
        self._bases = (COUNT * (len(_BASES) + arrays))(*(x.ctypes.data for x in self._own))
        self._addresses = struct.Struct(f"{arrays}q")
        memory = backends.adapter(library, "memory")
        team, self._product = getattr(memory, "team", None), getattr(memory, "product", _product)
        self._stages: list[Callable[[Sequence[Any]], None]] = []
        for is_product, (*loops,) in groupby(plan.loops, _is_the_librarys):
            products = (functools.partial(self._multiply, loop) for loop in loops)
            self._stages += products if is_product else [_Queue(loops, self._bases, flushes, team)]

    def __call__(self, arrays: Sequence[Any], addresses: Sequence[int]) -> None:
        self._addresses.pack_into(self._bases, 8 * len(_BASES), *addresses)
        for stage in self._stages:
            stage(arrays)

    def _multiply(self, product: Any, arrays: Sequence[Any]) -> None:
        """By the library, whose products suit any size and need no compiling."""

        def matrix(view: View) -> np.ndarray:
            memory = backends.view([*self._own, *arrays][_position(view)])
            return np.ndarray(view.shape[:2], view.dtype, memory, view.offset, view.strides[:2])

        self._product(*map(matrix, (product.left, product.right, product.target)))


def _is_the_librarys(loop: Any) -> bool:
    return isinstance(loop, Product) and not loop.is_own


def _product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        np.matmul(left, right, out=out)
