"""Adadelta behind the opfunc/config/state interface of Torch's `optim` package."""

import copy
from collections.abc import Callable, MutableMapping
from contextlib import nullcontext
from numbers import Real
from typing import Any

import numpy as np

from d2l_ext import backends
from d2l_ext.compiler.jit import QuietlyFused
from d2l_ext.contract.settings import check_ranges
from d2l_ext.errors import UserError
from d2l_ext.rules import adadelta as rule

DEFAULTS = {"rho": 0.9, "eps": 1e-6, "weightDecay": 0.0}
AVERAGES = ("paramVariance", "accDelta")  # s and u
SCRATCH = ("paramStd", "delta")  # Torch's working memory, which carries nothing between steps
STATE_KEYS = (*AVERAGES, "evalCounter", *SCRATCH)

Settings = MutableMapping[str, Any]


def adadelta(
    opfunc: Callable[[Any], tuple[Any, Any]],
    x: Any,
    config: Settings | None = None,
    state: Settings | None = None,
) -> tuple[Any, Any]:
    """Take one step on `x`, an MXNet, NumPy or PyTorch array, in place.

    Returns `x` and f(x) from before the step.

    `opfunc(x)` returns f(x) and df/dx. `config` may set `rho` (0.9), `eps` (1e-6) and
    `weightDecay` (0; adds weightDecay * x to the gradient). The running averages `paramVariance`
    and `accDelta`, and `evalCounter`, are kept in `state` or, without one, in `config`.
    """
    state = config if state is None else state
    if state is None:
        raise UserError("pass a config or a state dictionary, to hold the running averages")
    hyperparams = _hyperparams({} if config is None else config, state)
    backend = backends.of(x)
    if backend is None or backend.view(x).dtype not in (np.float32, np.float64):
        raise UserError(f"x must be an array of float32 or float64, got {_describe(x)}")
    # MXNet needs its NumPy mode for a scalar value. PyTorch's stepping would turn autograd off.
    with backend.stepping() if backend.NAME == "mxnet" else nullcontext():
        value, gradient = opfunc(x)
        library = backends.of(value)
        value = backends.convert(value, library) if library else copy.copy(value)  # it may view x
        p = backend.view(x)
        if backends.of(gradient) or isinstance(gradient, Real):
            gradient = backends.view(gradient).astype(p.dtype, copy=False)
        averages = [
            state[key] if key in state else backend.array(np.zeros_like(p), p.dtype)
            for key in AVERAGES
        ]
        for name, array in zip(("the gradient", *AVERAGES), (gradient, *averages), strict=True):
            if _describe(array) != _describe(p):
                raise UserError(f"{name} must be like x, {_describe(p)}; got {_describe(array)}")
        p, g, s, u = (np.atleast_1d(backends.view(a)) for a in (p, gradient, *averages))
        g = g.copy() if np.may_share_memory(p, g) else g
        _step([backends.get("numpy").as_parameter(p, g)], [(s, u)], hyperparams)
    state.update(zip(AVERAGES, averages, strict=True), evalCounter=state.get("evalCounter", 0) + 1)
    return x, value


def _describe(array: Any) -> str:
    if not backends.of(array):
        return f"a {type(array).__name__}"
    values = backends.view(array)
    return f"{values.dtype} of shape {values.shape}"


def _hyperparams(config: Settings, state: Settings) -> dict[str, float]:
    if state is config:
        _refuse_unknown("config", config, (*DEFAULTS, *STATE_KEYS))
    else:
        _refuse_unknown("config", config, tuple(DEFAULTS))
        _refuse_unknown("state", state, STATE_KEYS)
    if (AVERAGES[0] in state) != (AVERAGES[1] in state):
        raise UserError(f"the state must have both {' and '.join(AVERAGES)}, or neither")
    hyperparams = {key: config.get(key, default) for key, default in DEFAULTS.items()}
    for key, value in hyperparams.items():
        if not isinstance(value, Real):
            raise UserError(f"{key} must be a number, got {value!r}")
    check_ranges("adadelta", hyperparams)
    return {key: float(value) for key, value in hyperparams.items()}


def _refuse_unknown(name: str, given: Settings, known: tuple[str, ...]) -> None:
    for key in given:
        if key not in known:
            raise UserError(f"{name} has an unknown key {key!r}; it takes {', '.join(known)}")


@QuietlyFused
def _step(params: list[Any], states: list[Any], hyperparams: dict[str, float]) -> None:
    """The lesson's own rule, with the decay added to the gradient."""
    (x,), decay = params, hyperparams["weightDecay"]
    same = x[...]  # so that the caller's gradient stays as it is
    same.grad = x.grad + decay * x if decay else x.grad
    rule.adadelta([same], states, hyperparams)
