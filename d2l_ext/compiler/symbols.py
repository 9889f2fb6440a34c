"""Stand-ins for arrays and numbers, which record what is done to them as a graph."""

import math
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

import numpy as np

from d2l_ext import backends
from d2l_ext.compiler import graph
from d2l_ext.compiler.graph import DOUBLE, FLOAT, WHOLE, Node

# In MXNet, a comparison times a number is an array of integers, and still counts as a MASK.
ARRAY, MASK, NUMBER = "array", "comparison", "number"
COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
MOST_DECISIONS = 64  # on one path
_MAY_OVERFLOW = {"add", "subtract", "multiply"}
_ALWAYS_DEFINED = {"negative", "abs", "where", *_MAY_OVERFLOW, *COMPARISONS}
_ON_A_MASK = "does arithmetic on a comparison, whose type depends on the library"
_Route: TypeAlias = tuple[tuple[str, Any], ...]  # the graph's views, from an array to a part of it


class Unrecordable(BaseException):
    """Not an Exception, so that Python's own `hasattr` or `iter` cannot mistake it for a no."""

    needs: tuple[Node, ...] = ()  # if these were constants, the recording could go on
    place: tuple[str, int, str] | None = None  # the line, if the traceback does not show it


@dataclass
class Recording:
    """One path through the code being recorded."""

    library: backends.Backend  # whose arrays the symbols stand for
    decisions: dict[Node, bool] = field(default_factory=dict)
    outcomes: list[bool] = field(default_factory=list)  # of new decisions; after these, True
    lines: dict[Node, int] = field(default_factory=dict)  # where each decision was first needed
    # Each is 0 in a run where Python would differ, as by raising on a division by zero.
    demands: dict[Node, None] = field(default_factory=dict)


recording: ContextVar[Recording] = ContextVar("recording")


@contextmanager
def recorded(path: Recording) -> Iterator[Recording]:
    token = recording.set(path)
    try:
        yield path
    finally:
        recording.reset(token)


def library() -> str:
    return recording.get().library.NAME


def demand(holds: "Symbol") -> "Symbol":
    recording.get().demands[holds._node] = None
    return holds


def lift(value: Any) -> "Symbol":
    if isinstance(value, Symbol):
        return value
    if isinstance(value, Integral) and abs(int(value)) >= 2**63:
        raise Unrecordable("uses a whole number of more than 63 bits")
    if isinstance(value, Real):
        dtype = WHOLE if isinstance(value, Integral) else DOUBLE
        return Symbol(graph.constant(value, dtype), NUMBER)
    raise Unrecordable(f"mixes arrays with a {type(value).__name__}")


def floats(value: Any) -> Node:
    symbol = lift(value)
    if symbol._kind == MASK:
        raise Unrecordable(_ON_A_MASK)
    return symbol._node


def whole_part(x: "Symbol") -> "Symbol":
    if x._node.dtype == WHOLE:
        return x
    safe = elementwise("where", demand(abs(x) < 2.0**53), x, 0.0)
    return Symbol(graph.cast(safe._node, WHOLE), NUMBER)


def elementwise(op: str, *operands: Any) -> "Symbol":
    """Work in the widest type among the arrays."""
    symbols = list(map(lift, operands))
    types = {x._node.dtype for x in symbols if x._kind == ARRAY}
    masks = sum(x._kind == MASK for x in symbols)
    if not (types or masks):
        return _between_numbers(op, [x._node for x in symbols])
    kind = MASK if op in COMPARISONS else ARRAY
    if masks and (op not in (*_MAY_OVERFLOW, "divide") or (masks > 1 and op != "multiply")):
        raise Unrecordable(_ON_A_MASK)
    if masks > 1 or (not types and op != "divide" and library() == "mxnet"):
        kind, symbols = MASK, [whole_part(x) if x._kind == NUMBER else x for x in symbols]
    is_wide = DOUBLE in types or (not types and kind == ARRAY and library() == "numpy")
    nodes = [graph.cast(x._node, DOUBLE if is_wide else FLOAT) for x in symbols]
    if op == "power" and nodes[1] is graph.constant(2, nodes[1].dtype):
        op, nodes = "multiply", nodes[:1] * 2
    elif op == "power" and nodes[1] is graph.constant(0.5, nodes[1].dtype):
        op, nodes = "sqrt", nodes[:1]
    return Symbol(graph.apply(op, *nodes), kind)


def _between_numbers(op: str, nodes: list[Node]) -> "Symbol":
    """As Python does it: whole numbers stay whole, and the rest are float64."""
    condition = [nodes.pop(0)] if op == "where" else []
    is_whole = all(x.dtype == WHOLE for x in nodes)
    wide = Symbol(graph.apply(op, *condition, *(graph.cast(x, DOUBLE) for x in nodes)), NUMBER)
    if op in COMPARISONS:
        exact = graph.apply(op, *nodes) if is_whole else wide._node
        return Symbol(graph.cast(exact, WHOLE), NUMBER)
    if op not in _ALWAYS_DEFINED:
        demand(abs(wide) < math.inf)
    if not is_whole:
        return wide
    a, b = Symbol(nodes[0], NUMBER), Symbol(nodes[-1], NUMBER)
    if op in _MAY_OVERFLOW:
        demand(abs(wide) < 9e18)
    if op in (*_MAY_OVERFLOW, "where"):
        return Symbol(graph.apply(op, *condition, *nodes), NUMBER)
    if op == "power" and nodes[1].op == "number" and graph.value_of(nodes[1]) >= 0:
        return whole_part(wide)
    if op in ("abs", "maximum", "minimum"):
        other = -a if op == "abs" else b
        return elementwise("where", a < other if op == "minimum" else a > other, a, other)
    return 0 - a if op == "negative" else wide


def _divmod(a: Any, b: Any) -> tuple["Symbol", "Symbol"]:
    a, b = lift(a), lift(b)
    if {a._kind, b._kind} != {NUMBER}:
        raise Unrecordable("takes a remainder of an array")
    dtype = WHOLE if a._node.dtype == b._node.dtype == WHOLE else DOUBLE
    if dtype == DOUBLE:
        demand(abs(a) < 2.0**53)  # to Python, it may have been a whole number all along
    b = elementwise("where", demand(b > 0), b, 1)  # a processor stops at a whole division by zero

    def exactly(op: str, x: Symbol) -> Symbol:
        return Symbol(graph.apply(op, *(graph.cast(y._node, dtype) for y in (x, b))), NUMBER)

    rest = exactly("fmod", a)
    rest = rest + b * (rest < 0)
    quotient = exactly("divide", a - rest)
    return quotient if dtype == WHOLE else elementwise("floor", quotient + 0.5), rest


def _part_of_divmod(at: int) -> tuple[Callable[..., "Symbol"], ...]:
    return lambda a, b: _divmod(a, b)[at], lambda a, b: _divmod(b, a)[at]


def _arithmetic(op: str) -> tuple[Callable[..., "Symbol"], ...]:
    """The forward, reflected and in-place methods of one operator."""

    def in_place(self: "Symbol", other: Any) -> "Symbol":
        result = elementwise(op, self, other)
        if self._kind == NUMBER:
            return result
        if type(self) is Symbol and not (self._route or self.ndim) and library() == "numpy":
            self._memory[0] = None  # it has not changed if it is one of NumPy's scalars
            return result
        return self._write(result._node, other)

    return lambda a, b: elementwise(op, a, b), lambda a, b: elementwise(op, b, a), in_place


def _operator(op: str) -> Callable[..., Any]:
    return lambda *operands: elementwise(op, *operands)


def _bitwise(op: str, on_masks: str) -> Callable[..., "Symbol"]:
    def operate(a: "Symbol", b: Any) -> "Symbol":
        b = lift(b)
        if a._node.dtype == b._node.dtype == WHOLE:
            return Symbol(graph.apply(op, a._node, b._node), NUMBER)
        if {a._kind, b._kind} != {MASK}:
            raise Unrecordable("uses &, | or ^ on fractions or on arrays of numbers")
        return Symbol(graph.apply(on_masks, *(graph.cast(x._node, FLOAT) for x in (a, b))), MASK)

    return operate


def refusing(what: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise Unrecordable(what)

    return refuse


class Symbol:
    """An array, a comparison of arrays, or a Python number. It has no public state of its own.

    Arrays that share memory in the library share `_memory` here: a list of its one value.
    `functions` gives the class its methods.
    """

    __slots__ = ("_kind", "_memory", "_route", "grad", "name")
    __array_ufunc__ = None  # so that NumPy's scalars leave the arithmetic to us
    grad: "Symbol"

    def __init__(self, value: Node, kind: str = ARRAY) -> None:
        self._memory: list[Node | None] = [value]
        self._kind, self._route = kind, tuple[Any, ...]()

    @property
    def _node(self) -> Node:
        if (value := self._memory[0]) is None:
            raise Unrecordable("relies on whether a scalar is changed in place")
        for view, detail in self._route:
            value = getattr(graph, view)(value, detail)
        return value

    def __deepcopy__(self, memo: dict) -> "Symbol":
        return Symbol(self._node, self._kind)

    def _viewed(self, *route: tuple[str, Any], is_copy: bool = False) -> "Symbol":
        part = type(self)(self._node, self._kind)
        part._memory, part._route = self._memory, self._route + route
        return Symbol(part._node, self._kind) if is_copy else part

    def _write(self, value: Node, source: Any = None) -> "Symbol":
        old, overlaps = self._node, isinstance(source, Symbol) and source._memory is self._memory
        if overlaps and source._route != self._route and library() != "numpy":
            raise Unrecordable("writes one part of an array from another, which may overlap it")
        if self._kind == MASK:
            raise Unrecordable("changes a comparison in place")
        if (new := graph.broadcast(graph.cast(value, old.dtype), old.shape)) is not old:
            self._memory[0] = _written(self._memory[0], self._route, new)
        return self

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __pow__, __rpow__ = _arithmetic("power")[:2]
    __neg__, __abs__ = _operator("negative"), _operator("abs")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __and__ = __rand__ = _bitwise("and", "minimum")
    __or__ = __ror__ = _bitwise("or", "maximum")
    __xor__ = __rxor__ = _bitwise("xor", "not_equal")
    __divmod__ = _divmod
    __floordiv__, __rfloordiv__ = _part_of_divmod(0)
    __mod__, __rmod__ = _part_of_divmod(1)
    __imatmul__ = refusing("uses @=")
    __str__ = __repr__ = __format__ = refusing("turns a value into text")

    def __index__(self, *_: Any, **__: Any) -> NoReturn:
        reason = Unrecordable("needs the actual value of something that varies")
        reason.needs = (self._node,)
        raise reason

    __int__ = __float__ = __round__ = __array__ = __hash__ = __index__

    def __ipow__(self, exponent: Any) -> "Symbol":  # type: ignore[misc]
        if self._kind != NUMBER:
            raise Unrecordable("uses **=, which is in place in some libraries only")
        return self**exponent

    def __invert__(self) -> "Symbol":
        return Symbol(self._node) == 0 if self._kind == MASK else -1 - self

    def __lshift__(self, bits: int) -> "Symbol":
        return self * 2**bits

    def __rshift__(self, bits: int) -> "Symbol":
        return self // 2**bits

    def __matmul__(self, other: Any) -> "Symbol":
        a, b = floats(self), floats(other)
        if not {len(a.shape), len(b.shape)} <= {1, 2}:
            raise Unrecordable("multiplies stacks of matrices")
        dtype = max(a.dtype, b.dtype)
        left = graph.reshape(graph.cast(a, dtype), (-1, a.shape[-1]))
        right = graph.reshape(graph.cast(b, dtype), (b.shape[0], -1))
        return Symbol(graph.reshape(graph.matmul(left, right), a.shape[:-1] + b.shape[1:]))

    def __bool__(self) -> bool:
        path, condition = recording.get(), graph.reshape(self._node, ())
        if condition not in path.decisions:
            if len(path.decisions) > MOST_DECISIONS:
                raise Unrecordable("loops or branches too often on values that vary")
            path.decisions[condition] = path.outcomes.pop(0) if path.outcomes else True
        path.lines.setdefault(condition, sys._getframe(1).f_lineno)
        return path.decisions[condition]

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Symbol"]:
        return (self[i] for i in range(len(self)))

    def _part(self, key: Any) -> "Symbol":
        if key is ... or (isinstance(key, slice) and key == slice(None)):
            return self._viewed()
        parts = key if isinstance(key, tuple) else (key,)
        shape = np.broadcast_to(0, self.shape)[tuple(map(_plain_index, parts))].shape
        parts = tuple(part for part in parts if part is not None)
        at = parts.index(...) if ... in parts else len(parts)
        named = [part for part in parts if part is not ...]
        named[at:at] = [slice(None)] * (self.ndim - len(named))
        taken = (range(length)[part] for length, part in zip(self.shape, named, strict=True))
        window = tuple(range(x, x + 1) if isinstance(x, int) else x for x in taken)
        return self._viewed(("window", window), ("reshape", shape))

    def __getitem__(self, key: Any) -> "Symbol":
        part = self._part(key)
        if library() == "mxnet":
            return part._viewed(is_copy=not part._is_dense)
        return part._viewed(is_copy=library() == "numpy" and self.ndim > part.ndim == 0)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._part(key)._write(floats(value), value)

    @property
    def _is_dense(self) -> bool:
        """Whether its numbers lie in order, with no gaps."""
        probe = np.empty(self._memory[0].shape, bool)  # type: ignore[union-attr]
        for view, detail in self._route:
            if view == "window":
                slices = (slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in detail)
                probe = probe[*slices, ...]
            else:
                probe = getattr(probe, view)(tuple(detail))
        return probe.flags.c_contiguous

    @property
    def shape(self) -> graph.Shape:
        if self._kind == NUMBER:
            raise Unrecordable("treats a number as an array")
        return self._node.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> "Symbol":
        return self._viewed(("transpose", range(self.ndim)[::-1]), is_copy=library() == "mxnet")

    @property
    def data(self) -> "Symbol":
        if library() != "torch":
            raise Unrecordable("uses .data")
        return self._viewed()

    @data.setter
    def data(self, value: "Symbol") -> None:
        """The tensor moves to other memory, and its earlier views stay behind."""
        if (self.data.shape, self._node.dtype) != (value.shape, value._node.dtype):
            raise Unrecordable("gives an array another shape or type")
        self._write(self._node)  # which a constant refuses
        self._memory, self._route = value._memory, value._route


class Stored(Symbol):
    """A parameter, a gradient or a state."""

    __slots__ = ()


def _written(whole: Any, route: _Route, new: Node) -> Node:
    """`whole`, with `new` in the part that the route leads to."""
    if not route:
        return new
    view, detail = route[0]
    part = _written(getattr(graph, view)(whole, detail), route[1:], new)
    if view == "window":
        return graph.splice(whole, detail, part)
    return graph.reshape(part, whole.shape) if view == "reshape" else graph.transpose(part, detail)


def _plain_index(part: Any) -> Any:
    if isinstance(part, bool | list):
        raise Unrecordable("indexes with a list or a truth value")
    return part if part is None or part is ... or isinstance(part, slice) else operator.index(part)
