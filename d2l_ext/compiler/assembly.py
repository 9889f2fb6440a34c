"""Write a plan's loops in LLVM's assembly language, on vectors."""

import itertools
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from d2l_ext import native
from d2l_ext.compiler import graph
from d2l_ext.compiler.graph import DOUBLE, FLOAT, WHOLE, Node
from d2l_ext.compiler.lowering import WIDTH, Elementwise, Loop, Plan, Product, Reduction, View

_TYPES = {FLOAT: "float", DOUBLE: "double", WHOLE: "i64"}
_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_INSTRUCTIONS |= {"fmod": "frem", "negative": "fneg"}
_TESTS = {"less": "olt", "less_equal": "ole", "greater": "ogt", "greater_equal": "oge"}
_TESTS |= {"equal": "oeq", "not_equal": "une"}
_ON_WHOLE = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "sdiv", "fmod": "srem"}
_ON_WHOLE |= {name: name for name in ("and", "or", "xor")}
_WHOLE_TESTS = {"olt": "slt", "ole": "sle", "ogt": "sgt", "oge": "sge", "oeq": "eq", "une": "ne"}
_EXACT = {"sqrt": "sqrt", "abs": "fabs", "floor": "floor", "multiply_add": "fmuladd"}
_FROM_LIBM = {"power": "pow", **{name: name for name in ("exp", "log", "tanh", "sin", "cos")}}
_CASTS = {DOUBLE: "fpext", FLOAT: "fptrunc", WHOLE: "fptosi"}
_NEUTRAL = {"add": 0.0, "maximum": -math.inf, "minimum": math.inf}

_ATTRIBUTES = (
    '"min-legal-vector-width"="512" "prefer-vector-width"="512" "no-stack-arg-probe" nounwind'
)
# Steps `groups` groups of lanes `steps` times. `starts` says where in `picks` each lane reads the
# positions of its rows.
_ARGUMENTS = """ptr noalias %memory, i64 %group_size, i64 %groups, ptr noalias %scratch,
  ptr noalias %tables, ptr noalias %rows, ptr noalias %picks, ptr noalias %starts, i64 %steps"""


class Vector(NamedTuple):
    name: str
    dtype: str
    width: int

    @property
    def type(self) -> str:
        return f"<{self.width} x {_TYPES[self.dtype]}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def assemble(plan: Plan, lanes: int) -> str:
    code = Writer()
    with code.loop("%groups") as (group, _):
        code.add("%slots = getelementptr i8, ptr %memory, i64 " + code.times(group, "%group_size"))
        with code.loop("%steps") as (step, _):
            if plan.batch:
                code.gather(plan.batch, code.times(group, lanes), step)
            for loop in plan.loops:
                code.write(loop)
    return code.function(_ARGUMENTS)


def _literal(value: float, dtype: str, width: int) -> Vector:
    text = value if dtype == WHOLE else f"0x{struct.pack('>d', value).hex().upper()}"
    return Vector(f"splat ({_TYPES[dtype]} {text})", dtype, width)


def _merged_axes(views: Sequence[View]) -> list[tuple[int, list[int]]]:
    """Each loop's length and strides, after joining the axes that every view crosses evenly."""
    axes: list[tuple[int, list[int]]] = []
    for axis, length in enumerate(views[0].shape):
        strides = [view.strides[axis] for view in views]
        if length > 1 and axes and axes[-1][1] == [length * stride for stride in strides]:
            axes[-1] = axes[-1][0] * length, strides
        elif length > 1:
            axes.append((length, strides))
    return axes or [(1, [0] * len(views))]


class Writer:
    def __init__(self) -> None:
        self.begin()

    def begin(self) -> None:
        self.lines: list[str] = []
        self.declared: set[str] = set()
        self._block, self._count = "start", itertools.count()

    def function(self, arguments: str) -> str:
        """All that was written since `begin`."""
        head = f"define void @kernel({arguments}) {_ATTRIBUTES} {{"
        return "\n".join([head, "start:", *self.lines, "ret void", "}", *sorted(self.declared)])

    def write(self, loop: Loop) -> None:
        getattr(self, type(loop).__name__.lower())(loop)

    def add(self, line: str) -> None:
        self.lines.append(line)

    def let(self, expression: str) -> str:
        name = f"%v{next(self._count)}"
        self.add(f"{name} = {expression}")
        return name

    def times(self, a: str | int, b: str | int) -> str:
        return self.let(f"mul nsw i64 {a}, {b}")

    def moved(self, pointer: str, count: str | int, stride: int = 1) -> str:
        if not (count and stride):
            return pointer
        offset = count * stride if isinstance(count, int) else self.times(count, stride)
        return self.let(f"getelementptr inbounds i8, ptr {pointer}, i64 {offset}")

    def start_of(self, view: View) -> str:
        return self.moved(f"%{view.base}", view.offset)

    @contextmanager
    def loop(
        self, count: str | int, carried: Sequence[Vector] = ()
    ) -> Iterator[tuple[str | int, list[Vector]]]:
        """Gives the index and the carried values. The body puts their next values in that list."""
        if count == 1:
            yield 0, list(carried)
            return
        label, before = f"loop{next(self._count)}", self._block
        self.lines += [f"br label %{label}", f"{label}:"]
        self._block, top = label, len(self.lines)
        values = [v._replace(name=f"%{label}.{i}") for i, v in enumerate(carried)]
        heads = list(values)
        yield f"%{label}.at", values
        following = self.let(f"add nuw nsw i64 %{label}.at, 1")
        self.lines[top:top] = [
            f"%{label}.at = phi i64 [0, %{before}], [{following}, %{self._block}]",
            *(
                f"{head.name} = phi {head.type} [{first.name}, %{before}], "
                f"[{last.name}, %{self._block}]"
                for head, first, last in zip(heads, carried, values, strict=True)
            ),
        ]
        more = self.let(f"icmp ult i64 {following}, {count}")
        self.lines += [f"br i1 {more}, label %{label}, label %{label}.end", f"{label}.end:"]
        self._block = f"{label}.end"

    def tiles(
        self, length: int, size: int, pointers: Sequence[str], strides: Sequence[int]
    ) -> Iterator[tuple[list[str], int]]:
        """The caller's code, once in a loop over the whole tiles and once for what is left."""
        whole, rest = divmod(length, size)
        pairs = list(zip(pointers, strides, strict=True))
        if whole:
            with self.loop(whole) as (at, _):
                yield [self.moved(pointer, at, size * stride) for pointer, stride in pairs], size
        if rest:
            yield [self.moved(pointer, whole * size, stride) for pointer, stride in pairs], rest

    def outermost(
        self, length: int, size: int, views: Sequence[View], strides: Sequence[int]
    ) -> Iterator[tuple[list[str], int]]:
        return self.tiles(length, size, list(map(self.start_of, views)), strides)

    def vectors(self, views: Sequence[View]) -> Iterator[tuple[list[str], list[int], int]]:
        """The caller's code for every vector of views of one shape: pointers, strides, width."""
        axes = _merged_axes(views)

        def nest(depth: int, starts: Any) -> Iterator[tuple[list[str], list[int], int]]:
            length, strides = axes[depth]
            is_last, tiles = depth == len(axes) - 1, self.tiles if depth else self.outermost
            for inner, width in tiles(length, WIDTH if is_last else 1, starts, strides):
                yield from [(inner, strides, width)] if is_last else nest(depth + 1, inner)

        return nest(0, views)

    def load(self, pointer: str, stride: int, dtype: str, width: int) -> Vector:
        blank = Vector("poison", dtype, width)
        if width == 1 or stride == (4 if dtype == FLOAT else 8):
            return blank._replace(name=self.let(f"load {blank.type}, ptr {pointer}, align 4"))
        if stride:
            return self.collect([self.moved(pointer, i, stride) for i in range(width)], dtype)
        one = self.load(pointer, 0, dtype, 1)
        spread = f"shufflevector {one}, {one.type} poison, <{width} x i32> zeroinitializer"
        return blank._replace(name=self.let(spread))

    def collect(self, pointers: Sequence[str], dtype: str) -> Vector:
        vector, scalar = Vector("poison", dtype, len(pointers)), _TYPES[dtype]
        for i, pointer in enumerate(pointers):
            value = self.let(f"load {scalar}, ptr {pointer}")
            name = self.let(f"insertelement {vector}, {scalar} {value}, i32 {i}")
            vector = vector._replace(name=name)
        return vector

    def store(self, value: Vector, pointer: str, stride: int) -> None:
        if value.width == 1 or stride == (4 if value.dtype == FLOAT else 8):
            self.add(f"store {value}, ptr {pointer}, align 4")
            return
        for i in range(value.width):
            one = self.let(f"extractelement {value}, i32 {i}")
            self.add(f"store {_TYPES[value.dtype]} {one}, ptr {self.moved(pointer, i, stride)}")

    def cast(self, x: Vector, dtype: str) -> Vector:
        if x.dtype == dtype:
            return x
        result = x._replace(dtype=dtype)
        how = "sitofp" if x.dtype == WHOLE else _CASTS[dtype]
        return result._replace(name=self.let(f"{how} {x} to {result.type}"))

    def select(self, test: str, a: Vector, b: Vector, yes: Vector, no: Vector) -> Vector:
        how = f"icmp {_WHOLE_TESTS[test]}" if a.dtype == WHOLE else f"fcmp {test}"
        holds = self.let(f"{how} {a}, {b.name}")
        return yes._replace(name=self.let(f"select <{a.width} x i1> {holds}, {yes}, {no}"))

    def call(self, function: str, *args: Vector) -> Vector:
        x = args[0]
        name = f"@llvm.{function}.v{x.width}f{x.dtype[-2:]}"
        self.declared.add(f"declare {x.type} {name}({', '.join([x.type] * len(args))})")
        return x._replace(name=self.let(f"call {x.type} {name}({', '.join(map(str, args))})"))

    def operate(self, op: str, *args: Vector) -> Vector:
        a = args[0]
        zero, one = (_literal(value, a.dtype, a.width) for value in (0, 1))
        if instruction := (_ON_WHOLE if a.dtype == WHOLE else _INSTRUCTIONS).get(op):
            names = ", ".join(x.name for x in args)
            return a._replace(name=self.let(f"{instruction} {a.type} {names}"))
        if op in _TESTS:
            return self.select(_TESTS[op], a, args[1], one, zero)
        if op in _EXACT:
            return self.call(_EXACT[op], *args)
        if op in _FROM_LIBM:  # in float64, so that every system rounds it alike
            wide = (self.cast(x, DOUBLE) for x in args)
            return self.cast(self.call(_FROM_LIBM[op], *wide), a.dtype)
        if op in ("where", "choice"):
            return self.select("une", a, zero, *args[1:])
        if op in ("maximum", "minimum"):  # NaN on either side gives NaN
            winner = self.select("ogt" if op == "maximum" else "olt", a, args[1], a, args[1])
            return self.select("uno", a, a, a, winner)
        return a  # a copy, or a cast, which the caller makes

    def elementwise(self, loop: Elementwise) -> None:
        targets = [view for _, view in loop.stores]
        views = [*targets, *(view.broadcast(targets[0].shape) for view in loop.loads.values())]
        for pointers, strides, width in self.vectors(views):
            places = list(zip(pointers, strides, strict=True))
            values: dict[Node, Vector] = {
                x: self.load(*place, x.dtype, width)
                for x, place in zip(loop.loads, places[len(targets) :], strict=True)
            }
            for x in loop.nodes:
                for a in x.args:
                    if a.op == "number":
                        values[a] = _literal(graph.value_of(a).item(), a.dtype, width)
                values[x] = self.cast(self.operate(x.op, *map(values.__getitem__, x.args)), x.dtype)
            for (x, _), place in zip(loop.stores, places, strict=False):
                self.store(values[x], *place)

    def reduction(self, loop: Reduction) -> None:
        dtype, length = loop.target.dtype, loop.factors[0].shape[loop.axis]
        views = [*(replace(x, shape=loop.target.shape) for x in loop.factors), loop.target]
        for pointers, strides, width in self.vectors(views):
            with self.loop(length, [_literal(_NEUTRAL[loop.op], dtype, width)]) as (at, total):
                terms = [
                    self.load(self.moved(first, at, x.strides[loop.axis]), stride, x.dtype, width)
                    for x, first, stride in zip(loop.factors, pointers, strides, strict=False)
                ]
                term = self.operate("multiply", *terms) if terms[1:] else terms[0]
                total[0] = self.operate(loop.op, total[0], self.cast(term, dtype))
            self.store(total[0], pointers[-1], strides[-1])

    def product(self, loop: Product) -> None:
        """A tile of the result stays in registers while the inner index runs."""
        a, b, c = loop.left, loop.right, loop.target
        rows, columns, lanes = c.shape
        across = WIDTH // lanes  # columns in one vector
        room = (24 if "+avx512f" in native.processor()[1] else 6) * 4 // c.itemsize  # vectors
        wide = min(max(1, math.isqrt(room) - (room < 16)), -(-columns // across))
        tall = min(room // wide, 10)
        tall = -(-rows // -(-rows // tall))  # even tiles
        by_column, by_row = (0, b.strides[1], c.strides[1]), (a.strides[0], 0, c.strides[0])
        for strip, count in self.outermost(columns, wide * across, (a, b, c), by_column):
            pieces = [(j, min(across, count - j) * lanes) for j in range(0, count, across)]
            for corner, height in self.tiles(rows, tall, strip, by_row):
                self._tile(loop, corner, height, pieces)

    def _tile(
        self, loop: Product, corner: list[str], height: int, pieces: list[tuple[int, int]]
    ) -> None:
        a, b, c = loop.left, loop.right, loop.target
        axis = 2 if c.shape[2] > 1 else 1  # along which a vector lies
        cells = [(i, j, width) for i in range(height) for j, width in pieces]
        zeros = [_literal(0.0, c.dtype, width) for *_, width in cells]
        with self.loop(a.shape[1], zeros) as (k, sums):
            column, row = (
                self.moved(corner[0], k, a.strides[1]),
                self.moved(corner[1], k, b.strides[0]),
            )
            rights = {
                j: self.load(self.moved(row, j, b.strides[1]), b.strides[axis], b.dtype, width)
                for j, width in pieces
            }
            for at, (i, j, width) in enumerate(cells):
                pointer = self.moved(column, i, a.strides[0])
                left = self.load(pointer, a.strides[2] if axis == 2 else 0, a.dtype, width)
                sums[at] = self.operate("multiply_add", left, rights[j], sums[at])
        for (i, j, _), total in zip(cells, sums, strict=True):
            self.store(
                total, self.moved(corner[2], i * c.strides[0] + j * c.strides[1]), c.itemsize
            )

    def gather(self, batch: View, first_lane: str, step: str | int) -> None:
        """Copy each lane's rows for this step into `batch`."""
        count, columns, lanes = batch.shape
        own = self.moved("%starts", first_lane, 8)
        picks = self.moved("%picks", step, 8 * count)
        starts = [self.let(f"load i64, ptr {self.moved(own, lane, 8)}") for lane in range(lanes)]
        with self.loop(count) as (row, _):
            at = self.moved(picks, row, 8)
            picked = (self.let(f"load i64, ptr {self.moved(at, start, 8)}") for start in starts)
            pointers = [self.moved("%rows", position, 4 * columns) for position in picked]
            pointers.append(self.moved(self.start_of(batch), row, batch.strides[0]))
            strides = [*[4] * lanes, batch.strides[1]]
            for (*sources, target), width in self.tiles(columns, WIDTH // lanes, pointers, strides):
                if lanes > 1:
                    self.store(self.collect(sources, FLOAT), target, 4)
                else:
                    self.store(self.load(sources[0], 4, FLOAT, width), target, 4)
