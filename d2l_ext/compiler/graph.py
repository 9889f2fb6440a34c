"""One run's arithmetic as a graph. Equal expressions are the same node."""

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

Shape: TypeAlias = tuple[int, ...]
Window: TypeAlias = tuple[range, ...]  # the positions taken along each axis
FLOAT, DOUBLE, WHOLE = "float32", "float64", "int64"  # only Python's numbers are ever WHOLE

SOURCES = {"slot", "batch", "number", "table"}
VIEWS = {"transpose", "window", "reshape"}
REDUCTIONS = {"sum": "add", "max": "maximum", "min": "minimum"}  # each with what it repeats
_STRANDS = 16  # a long row is summed in this many interleaved parts, which fill a vector
_NOT_ELEMENTWISE = {*SOURCES, *VIEWS, *REDUCTIONS, "matmul", "splice"}


@dataclass(eq=False)
class Node:
    """A comparison gives 0 or 1 in its operands' type, so there are no booleans."""

    op: str
    args: tuple["Node", ...]
    shape: Shape
    dtype: str
    detail: Any

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_elementwise(self) -> bool:
        return self.op not in _NOT_ELEMENTWISE


_common_shape = functools.lru_cache(maxsize=1024)(np.broadcast_shapes)
_nodes: WeakValueDictionary[tuple, Node] = WeakValueDictionary()


def node(op: str, args: Sequence[Node], shape: Shape, dtype: str, detail: Any = None) -> Node:
    if 0 in shape and op in _NOT_ELEMENTWISE - {"slot"}:
        raise ValueError("an array is empty")
    key = op, tuple(map(id, args)), tuple(shape), dtype, detail
    return _nodes.get(key) or _nodes.setdefault(key, Node(op, tuple(args), *key[2:]))


def slot(name: Hashable, shape: Shape = (), dtype: str = DOUBLE) -> Node:
    """A value that each run keeps from step to step."""
    return node("slot", (), shape, dtype, name)


def batch(rows: int, columns: int) -> Node:
    return node("batch", (), (rows, columns), FLOAT)


def constant(values: Any, dtype: str = DOUBLE) -> Node:
    with np.errstate(over="ignore"):
        values = np.asarray(values, dtype)
    return node("table" if values.ndim else "number", (), values.shape, dtype, values.tobytes())


def value_of(source: Node) -> np.ndarray:
    return np.frombuffer(source.detail, source.dtype).reshape(source.shape)


def cast(x: Node, dtype: str) -> Node:
    if x.dtype == dtype:
        return x
    return constant(value_of(x), dtype) if x.op == "number" else node("cast", [x], x.shape, dtype)


def apply(op: str, *args: Node) -> Node:
    """An elementwise operation, in the type of its last argument."""
    return node(op, args, _common_shape(*(x.shape for x in args)), args[-1].dtype)


def broadcast(x: Node, shape: Shape) -> Node:
    if _common_shape(x.shape, shape) != shape:
        raise ValueError(f"shape {x.shape} does not fit into shape {shape}")
    return x if x.shape == shape else node("copy", [x], shape, x.dtype)


def reshape(x: Node, shape: Shape) -> Node:
    shape = np.broadcast_to(0, x.size).reshape(shape).shape
    return x if shape == x.shape else node("reshape", [x], shape, x.dtype)


def transpose(x: Node, axes: Sequence[int]) -> Node:
    return node("transpose", [x], tuple(x.shape[a] for a in axes), x.dtype, tuple(axes))


def window(x: Node, taken: Window) -> Node:
    if taken == tuple(map(range, x.shape)):
        return x
    return node("window", [x], tuple(map(len, taken)), x.dtype, taken)


def splice(x: Node, taken: Window, values: Node) -> Node:
    """`x` with `values` in that window."""
    return values if window(x, taken) is x else node("splice", [x, values], x.shape, x.dtype, taken)


def reduce(op: str, x: Node, axes: Iterable[int]) -> Node:
    """Keeps the axes, with length one. A sum is taken in float64 and rounded once.

    A sum of products takes both factors, so that the products need no memory.
    """
    is_a_dot = (op, x.op) == ("sum", "multiply") and all(a.shape == x.shape for a in x.args)
    axes, factors = sorted(axes), x.args if is_a_dot else [x]
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
    if math.prod(shape) == 1:
        factors, axes = [reshape(a, (x.size,)) for a in factors], [0]
    for axis in axes:
        factors = [_along(op, factors, axis)]
    return cast(reshape(factors[0], shape), x.dtype) if axes else x


def _along(op: str, factors: Sequence[Node], axis: int) -> Node:
    *rows, length = (x := factors[0]).shape
    if axis < len(rows) or length < 4 * _STRANDS:
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        if shape == x.shape:
            return apply("multiply", *factors) if factors[1:] else x
        return node(op, factors, shape, DOUBLE if op == "sum" else x.dtype, axis)
    even, each_row = length - length % _STRANDS, tuple(map(range, rows))
    strands = [reshape(window(a, (*each_row, range(even))), (*rows, -1, _STRANDS)) for a in factors]
    total = _along(op, [reshape(_along(op, strands, axis), (*rows, _STRANDS))], axis)
    if even == length:
        return total
    rest = _along(op, [window(a, (*each_row, range(even, length))) for a in factors], axis)
    return apply(REDUCTIONS[op], total, cast(rest, total.dtype))


def matmul(a: Node, b: Node) -> Node:
    (rows, inner), (same, columns) = a.shape, b.shape
    if inner != same:
        raise ValueError(f"shapes {a.shape} and {b.shape} cannot be multiplied")
    return (
        apply("multiply", a, b) if inner == 1 else node("matmul", [a, b], (rows, columns), a.dtype)
    )


def choose(condition: Node, yes: Node, no: Node, done: dict[tuple[Node, Node], Node]) -> Node:
    """`yes` in the runs where the 0-d `condition` holds, else `no`.

    The choice sinks to where the two first differ, so that the work they share is done once.
    """
    if yes is no:
        return yes
    if (yes, no) not in done:
        forms = [(x.op, x.detail, [(a.shape, a.dtype) for a in x.args]) for x in (yes, no)]
        if yes.args and forms[0] == forms[1]:
            args = [choose(condition, a, b, done) for a, b in zip(yes.args, no.args, strict=True)]
            done[yes, no] = node(yes.op, args, yes.shape, yes.dtype, yes.detail)
        else:
            done[yes, no] = apply("choice", condition, yes, no)
    return done[yes, no]


def substituted(
    outputs: Iterable[Node],
    replacements: Mapping[Node, Node],
    decisions: Mapping[Node, bool] | None = None,
) -> list[Node]:
    """With some nodes replaced, and each choice made whose condition is among the `decisions`."""
    outputs, new = list(outputs), dict(replacements)
    for x in in_order(outputs):
        if decisions and x.op == "choice" and x.args[0] in decisions:
            new[x] = new[x.args[1 if decisions[x.args[0]] else 2]]
        elif x not in new:
            new[x] = node(x.op, [new[a] for a in x.args], x.shape, x.dtype, x.detail)
    return [new[x] for x in outputs]


def by_reciprocals(outputs: Iterable[Node]) -> list[Node]:
    """An array is divided by a Python number as PyTorch does it on a GPU: quicker, and off by up
    to one last place."""
    outputs, new = list(outputs), dict[Node, Node]()
    for x in in_order(outputs):
        op, args = x.op, [new[a] for a in x.args]
        if op == "divide" and x.shape and (args[1].op, args[1].shape) == ("cast", ()):
            inverse = apply("divide", constant(1), cast(args[1].args[0], DOUBLE))
            op, args[1] = "multiply", cast(inverse, x.dtype)
        new[x] = node(op, args, x.shape, x.dtype, x.detail)
    return [new[x] for x in outputs]


def in_order(outputs: Iterable[Any], needs: Callable[[Any], Any] = attrgetter("args")) -> list[Any]:
    """Every node that the outputs need, each after its arguments."""
    ordered: dict[Any, None] = {}
    waiting = list(outputs)[::-1]
    while waiting:
        if missing := [x for x in needs(waiting[-1]) if x not in ordered]:
            waiting += missing[::-1]
        else:
            ordered[waiting.pop()] = None
    return list(ordered)
