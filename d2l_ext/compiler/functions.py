"""The array libraries' functions and methods, for symbols."""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from d2l_ext.compiler import graph
from d2l_ext.compiler.graph import DOUBLE, FLOAT, WHOLE
from d2l_ext.compiler.symbols import (
    ARRAY,
    MASK,
    NUMBER,
    Symbol,
    Unrecordable,
    elementwise,
    floats,
    library,
    lift,
    recording,
    whole_part,
)

Function = Callable[..., Any]


def _unary(op: str) -> Function:
    return lambda x: elementwise(op, x)


def _binary(op: str) -> Function:
    return lambda a, b: elementwise(op, a, b)


def _where(condition: Any, yes: Any, no: Any) -> Symbol:
    holds = lift(condition)._node
    if lift(yes)._node.dtype == lift(no)._node.dtype == WHOLE:
        raise Unrecordable("chooses between whole numbers, whose type depends on the library")
    if lift(condition)._kind != MASK:  # a cast could round a tiny value to zero
        holds = graph.apply("not_equal", holds, graph.constant(0, holds.dtype))
    return elementwise("where", Symbol(graph.cast(holds, FLOAT)), yes, no)


def _sign(x: Any) -> Symbol:
    rest = x if library() == "numpy" else 0.0  # NaN's sign is NaN in NumPy and 0 in the others
    return _where(x > 0, 1.0, _where(x < 0, -1.0, rest))


def _clip(x: Any, low: Any = None, high: Any = None, **named: Any) -> Symbol:
    low = named.pop("min", named.pop("a_min", low))
    high = named.pop("max", named.pop("a_max", high))
    if named or low is high is None:
        raise Unrecordable("clips in an unusual way")
    if library() == "mxnet" and low is not None and high is not None:
        return _where(
            x > high, high, elementwise("maximum", x, low)
        )  # it shows if they are crossed
    x = x if low is None else elementwise("maximum", x, low)
    return x if high is None else elementwise("minimum", x, high)


def _reduction(op: str) -> Function:
    def along(
        x: Symbol,
        axis: Any = None,
        *,
        keepdims: bool = False,
        keepdim: bool = False,
    ) -> Symbol:
        axes = range(x.ndim) if axis is None else [range(x.ndim)[a] for a in np.atleast_1d(axis)]
        x = x * 1 if x._kind == MASK else x
        result = graph.reduce(op, x._node, axes)
        kept = tuple(n for a, n in enumerate(x.shape) if a not in axes)
        return Symbol(result if keepdims or keepdim else graph.reshape(result, kept), x._kind)

    return along


_sum = _reduction("sum")


def _mean(x: Symbol, *arguments: Any, **keywords: Any) -> Symbol:
    total = _sum(x, *arguments, **keywords)
    return total / (math.prod(x.shape) // math.prod(total.shape))


def norm(
    x: Symbol, ord: Any = None, *given: Any, p: Any = None, overflows: bool = False, **named: Any
) -> Symbol:
    """It `overflows` where the library sums the squares in the array's own type."""
    order = ord if p is None else p
    if order not in (None, "fro") and (order != 2 or (x.ndim > 1 and p is None)):
        raise Unrecordable("takes a norm other than the Euclidean")
    wide, dtype = _astype(x, DOUBLE), floats(x).dtype
    total = _sum(wide * wide, *given, **named)
    total = _astype(total, dtype) if overflows or library() == "torch" else total
    return _astype(elementwise("sqrt", total), dtype)


def _variance(x: Symbol, axis: Any = None, *, ddof: int = 0, **named: Any) -> Symbol:
    centred = x - _mean(x, axis, keepdims=True)
    total = _sum(centred * centred, axis, **named)
    return total / (math.prod(x.shape) // math.prod(total.shape) - ddof)


def _of_tensors(op: str) -> Function:
    """Of one tensor or of two. With an axis, PyTorch would give positions too."""

    def extreme(x: Symbol, other: Symbol | None = None) -> Symbol:
        if other is None:
            return _reduction(op)(x)
        return elementwise(graph.REDUCTIONS[op], x, other[...])

    return extreme


def _as_torch_reduces(reduce: Function, at: int = 0) -> Function:
    """To PyTorch, no axes mean every axis. `at` is their position among the other arguments."""

    def along(x: Symbol, *given: Any, **named: Any) -> Symbol:
        axes = [*given[at : at + 1], named.pop("dim", None), named.pop("axis", None)]
        axis = next((a for a in axes if np.size(a) and a is not None), None)
        return reduce(
            x,
            *given[:at],
            axis=axis,
            **dict(zip(["keepdim"], given[at + 1 :], strict=False)),
            **named,
        )

    return along


def _astype(x: Symbol, dtype: Any) -> Symbol:
    name = np.dtype(dtype).name
    if name not in (FLOAT, DOUBLE):
        raise Unrecordable(f"converts an array to {name}")
    return Symbol(graph.cast(x._node, name))


def _to(x: Symbol, dtype: Any) -> Symbol:
    return x if x._kind == ARRAY and x._node.dtype == dtype else _astype(x, dtype)


def _reshape(x: Symbol, *shape: Any) -> Symbol:
    lengths = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
    if min(lengths, default=1) < -1:
        raise Unrecordable("uses MXNet's own codes in a shape")
    is_copy = library() == "mxnet" or not x._is_dense
    return x._viewed(("reshape", tuple(lengths)), is_copy=is_copy)


def _filled(x: Symbol, value: Any) -> Symbol:
    return Symbol(graph.broadcast(graph.cast(floats(value), floats(x).dtype), x.shape))


def _item(x: Any) -> Symbol:
    return Symbol(graph.cast(graph.reshape(lift(x)._node, ()), DOUBLE), NUMBER)


def _of_a_number(op: str) -> Function:
    return lambda x: elementwise(op, _item(x))


def _int(x: Symbol) -> Symbol:
    return whole_part(x if x._kind == NUMBER else _item(x))


def _of_a_comparison(op: str) -> Function:
    def whole(x: Symbol) -> Symbol:
        if x._kind != MASK:
            raise Unrecordable("takes any or all of something other than a comparison")
        return Symbol(graph.reshape(graph.reduce(op, x._node, range(x.ndim)), ()), MASK)

    return whole


def _extreme(builtin: Function, beats: str) -> Function:
    def of_several(*values: Any) -> Any:
        first, *others = values[0] if len(values) == 1 else values
        if any(isinstance(x, Symbol) and x._kind != NUMBER for x in (first, *others)):
            return builtin([first, *others])  # the result's type depends on which it is: branch
        for other in others:
            first = elementwise("where", elementwise(beats, other, first), other, first)
        return first

    return of_several


def _copy(x: Symbol) -> Symbol:
    return Symbol(x._node, x._kind)


_ROUNDED = ("sqrt", "exp", "log", "tanh", "sin", "cos")
SHARED: dict[str, Function] = {
    **{name: _unary(name) for name in (*_ROUNDED, "abs", "negative", "floor")},
    **{name: _binary(name) for name in ("add", "subtract", "multiply", "divide", "power")},
    **{name: _binary(name) for name in ("maximum", "minimum")},
    "absolute": _unary("abs"),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "sign": _sign,
    "isnan": lambda x: x != x,
    "isfinite": lambda x: abs(x) < math.inf,
    "any": _of_a_comparison("max"),
    "all": _of_a_comparison("min"),
    "clip": _clip,
    "where": _where,
    "sum": _sum,
    "mean": _mean,
    "amax": _reduction("max"),
    "amin": _reduction("min"),
    "norm": norm,
    "matmul": lambda a, b: a @ b,
    "dot": lambda a, b: a @ b,
    "outer": lambda a, b: _reshape(a, -1, 1) * _reshape(b, 1, -1),
    "reshape": _reshape,
    "ravel": lambda x: _reshape(x, -1),
    "zeros_like": lambda x: _filled(x, 0),
    "ones_like": lambda x: _filled(x, 1),
    "full_like": _filled,
}
NUMPY: dict[str, Function] = SHARED | {
    "max": _reduction("max"),
    "min": _reduction("min"),
    "transpose": lambda x: x.T,
    "vdot": lambda a, b: _sum(_reshape(a, -1) * _reshape(b, -1)),
    "var": _variance,
    "std": lambda *given, **named: elementwise("sqrt", _variance(*given, **named)),
    "astype": _astype,
    "copy": _copy,
    "flatten": lambda x: _copy(_reshape(x, -1)),
    "item": _item,
}
TORCH: dict[str, Function] = SHARED | {
    **{name: _as_torch_reduces(SHARED[name]) for name in ("sum", "mean", "amax", "amin")},
    "norm": _as_torch_reduces(norm, at=1),
    "var": _as_torch_reduces(partial(_variance, ddof=1)),
    "std": lambda *given, **named: elementwise("sqrt", TORCH["var"](*given, **named)),
    "clamp_min": _binary("maximum"),
    "clamp_max": _binary("minimum"),
    "unsqueeze": lambda x, dim: _reshape(x, np.expand_dims(np.empty(x.shape, bool), dim).shape),
    "add": lambda a, b, *, alpha=1: a + (b if alpha == 1 else alpha * b),
    "sub": lambda a, b, *, alpha=1: a - (b if alpha == 1 else alpha * b),
    "mul": _binary("multiply"),
    "div": _binary("divide"),
    "pow": _binary("power"),
    "neg": _unary("negative"),
    "rsqrt": lambda x: 1 / elementwise("sqrt", x),
    "addcmul": lambda x, a, b, *, value=1: x + value * a * b,
    "addcdiv": lambda x, a, b, *, value=1: x + value * a / b,
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "clamp": _clip,
    "max": _of_tensors("max"),
    "min": _of_tensors("min"),
    "view": _reshape,
    "mm": lambda a, b: a @ b,
    "t": lambda x: x.T,
    "flatten": lambda x: _reshape(x, -1),
    "clone": _copy,
    "detach": lambda x: x.data,
    "float": lambda x: _to(x, FLOAT),
    "dim": lambda x: x.ndim,
    "numel": lambda x: math.prod(x.shape),
    "item": _item,
}
_TENSOR_METHODS: dict[str, Function] = TORCH | {
    "where": lambda x, condition, other: _where(condition, x, other),
    "to": _to,
    "norm": lambda x, p=2, *given, **named: TORCH["norm"](x, None, *given, p=p, **named),
    "copy": lambda x, source: lift(source),
    "zero": lambda x: _filled(x, 0),
    "fill": _filled,
}
MATH: dict[str, Function] = {
    **{name: _of_a_number(name) for name in _ROUNDED},
    "floor": lambda x: _int(elementwise("floor", _item(x))),
    "pow": lambda base, exponent: _item(base) ** _item(exponent),
    "isfinite": lambda x: abs(_item(x)) < math.inf,
    "isnan": lambda x: _item(x) != _item(x),
    "fabs": _of_a_number("abs"),
    "ceil": lambda x: -_int(elementwise("floor", -_item(x))),
}
BUILTINS: dict[str, Function] = {
    "min": _extreme(min, "less"),
    "max": _extreme(max, "greater"),
    "float": _item,
    "int": _int,
}


def table(values: Any) -> Symbol:
    """An array that is the same in every run."""
    if values.dtype.name not in (FLOAT, DOUBLE):
        raise Unrecordable(f"uses an array of {values.dtype}")
    return Symbol(graph.constant(values, values.dtype.name))


# What code of our own calls in place of NumPy.
xp = SimpleNamespace(**NUMPY, asarray=table)


def _attribute(x: Symbol, name: str) -> Any:
    """The attribute, if the real array has it and we know it."""
    if x._kind != NUMBER and hasattr(recording.get().library.ARRAY, name):
        methods = _TENSOR_METHODS if library() == "torch" else NUMPY
        if name == "mT" and x.ndim == 2:
            return x.T
        if name == "dtype":
            return np.dtype(floats(x).dtype)
        if name == "size":
            return (
                math.prod(x.shape) if methods is NUMPY else lambda axis=slice(None): x.shape[axis]
            )
        if name in methods:
            return partial(methods[name], x)
        if name.endswith("_") and (method := methods.get(name[:-1])):
            return lambda *given, **named: x._write(floats(method(x, *given, **named)), *given[:1])
    if name == "name":  # the parameter has none
        raise AttributeError(name)
    raise Unrecordable(f"uses .{name}")


Symbol.__getattr__ = _attribute  # type: ignore[attr-defined]
