"""PyTorch's optimizers as steppers, and a rule as one of PyTorch's optimizers."""

import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import optim

from d2l_ext import backends
from d2l_ext.backends import torch as backend
from d2l_ext.errors import UserError

_SGD = {"learning_rate": 0.01, "momentum": 0.0}
_ADADELTA = {"rho": 0.9, "epsilon": 1e-5}
# Gluon's defaults, for each setting that PyTorch can match exactly.
_GLUON: dict[str, dict[str, float]] = {
    "sgd": _SGD | {"wd": 0.0},
    "nag": _SGD,  # its weight decay is unlike PyTorch's
    "adagrad": {"learning_rate": 0.01, "eps": 1e-7},
    "rmsprop": {"learning_rate": 0.001, "gamma1": 0.9, "epsilon": 1e-8, "wd": 0.0},
    "adadelta": _ADADELTA,
    "fusedadadelta": _ADADELTA | {"learning_rate": 1.0},
    "adam": {"learning_rate": 0.001, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8, "wd": 0.0},
}


class BuiltIn:
    """A class of `torch.optim` with its own defaults, or the match for a name of Gluon's."""

    def __init__(self, name: Any, settings: Mapping[str, Any], network: Any) -> None:
        self._is_torchs = network.backend is backend
        self.params = [
            p if self._is_torchs else backends.convert(p, backend) for p in network.params
        ]
        if isinstance(name, str):
            self._optimizer = _like_gluon(name.lower(), settings, self.params)
        elif unknown := settings.keys() - (takes := inspect.signature(name).parameters.keys()):
            raise UserError(f"{name.__name__} takes {', '.join(list(takes)[1:])}; got {unknown}")
        else:
            self._optimizer = name(self.params, **settings)

    @property
    def states(self) -> Any:
        held = (self._optimizer.state[p] for p in self.params)
        return tuple(tuple(x for key, x in state.items() if key != "step") for state in held)

    def step(self, params: Sequence[Any], batch_size: int) -> None:
        if self._is_torchs:
            self._optimizer.step()
            return
        for own, p in zip(self.params, params, strict=True):
            own.grad = backends.convert(p.grad, backend)
        self._optimizer.step()
        for own, p in zip(self.params, params, strict=True):
            backends.assign(p, own)


def _like_gluon(name: str, given: Mapping[str, Any], params: list[Any]) -> optim.Optimizer:
    if name not in _GLUON:
        raise UserError(
            f"on PyTorch, tr_name must be a class of torch.optim or one of {', '.join(_GLUON)}; "
            f"{name!r} has no exact match"
        )
    if name == "adadelta" and "learning_rate" in given:
        raise UserError(
            "Gluon's Adadelta accepts learning_rate and then ignores it. Leave it out, or use "
            "'fusedadadelta' or the from-scratch rule, which apply a rate."
        )
    if others := [k for k in given if k not in _GLUON[name] and (k, given[k]) != ("wd", 0)]:
        raise UserError(
            f"on PyTorch, {name} takes {', '.join(_GLUON[name])}; {others[0]!r} has no exact "
            "match. Pass a class of torch.optim to use PyTorch's own settings."
        )
    s = _GLUON[name] | dict(given)
    lr = s.get("learning_rate", 1.0)
    match name:
        case "sgd" | "nag":
            ahead = name == "nag" and s["momentum"] > 0
            return optim.SGD(params, lr, s["momentum"], weight_decay=s.get("wd", 0), nesterov=ahead)
        case "adagrad":  # Gluon's eps is under the root, so it may as well start the sum
            return optim.Adagrad(params, lr, initial_accumulator_value=s["eps"], eps=0)
        case "adam":
            return _adam(params, lr, (s["beta1"], s["beta2"]), s["epsilon"], s["wd"])
        case "rmsprop":
            return _rmsprop(params, lr, s["gamma1"], s["epsilon"], s["wd"])
    return optim.Adadelta(params, lr, s["rho"], s["epsilon"])


def _adam(params: list[Any], lr: float, betas: Any, eps: float, wd: float) -> optim.Optimizer:
    """Gluon adds eps before it corrects the average, so in PyTorch's terms eps shrinks."""
    adam = optim.Adam(params, lr, betas, weight_decay=wd)

    def set_eps(*_: Any) -> None:
        t = int(adam.state[params[0]].get("step", 0)) + 1
        adam.param_groups[0]["eps"] = eps / (1 - betas[1] ** t) ** 0.5

    adam.register_step_pre_hook(set_eps)
    return adam


def _rmsprop(params: list[Any], lr: float, gamma: float, eps: float, wd: float) -> optim.Optimizer:
    """Gluon's eps is under the root, so PyTorch's average has to carry it."""
    if gamma == 0:
        raise UserError("on PyTorch, rmsprop with gamma1 0 has no exact match")
    rmsprop = optim.RMSprop(params, lr, gamma, eps=0, weight_decay=wd)
    for p in params:
        rmsprop.state[p].update(step=torch.zeros(()), square_avg=torch.full_like(p, eps))

    def top_up(*_: Any) -> None:
        for p in params:
            rmsprop.state[p]["square_avg"] += eps * (1 - gamma) / gamma

    rmsprop.register_step_pre_hook(top_up)
    return rmsprop


class RuleOptimizer(optim.Optimizer):
    """Each group of parameters has a run of the rule to itself, with the group's settings."""

    def __init__(self, params: Any, defaults: dict[str, Any], portable: Any) -> None:
        self._unused = portable
        self._portables: list[Any] = []
        super().__init__(params, {"lr": 1.0} | defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        own = {key: value for key, value in param_group.items() if key not in _BOOKKEEPING}
        portable = self._unused.for_group(own, is_first=not self._portables)
        super().add_param_group(param_group)
        self._portables.append(portable)

    def _groups(self) -> Iterator[tuple[dict[str, Any], Any, dict[int, Any]]]:
        """Each group, its rule, and its parameters that are not frozen."""
        for group, portable in zip(self.param_groups, self._portables, strict=True):
            yield group, portable, {i: p for i, p in enumerate(group["params"]) if p.requires_grad}

    def step(self, closure: Any = None) -> Any:  # type: ignore[override]
        with torch.enable_grad():
            loss = closure() if closure else None
        for group, portable, learned in self._groups():
            params = list(learned.values())
            missing = [p for p in params if p.grad is None]
            if len(missing) == len(params):
                continue
            for p in missing:  # the rule sees all its parameters at every step
                p.grad = torch.zeros_like(p)
            settings = {key: group[key] for key in group if key not in _BOOKKEEPING}
            with torch.device(params[0].device):
                group.update(portable.step(params, list(learned), settings.pop("lr"), settings))
        return loss

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Within it, the network holds the rule's result: for Schedule-Free, the average."""
        with ExitStack() as stack:
            for _, portable, learned in self._groups():
                stack.enter_context(portable.evaluating(list(learned.values())))
            yield

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values only, which `torch.load` takes with its safe default."""
        saved = super().state_dict()
        for group, portable in zip(saved["param_groups"], self._portables, strict=True):
            if portable.remembers_elsewhere:
                warnings.warn(
                    "the rule keeps memory outside its states and hyperparams, and a state_dict "
                    "cannot hold that: move it there, or save the whole optimizer with pickle",
                    stacklevel=2,
                )
            saved["state"][group["params"][0]] = portable.saved(backend)
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"state": {}})
        for group, portable in zip(state_dict["param_groups"], self._portables, strict=True):
            portable.restore(state_dict["state"][group["params"][0]])

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_unused": self._unused, "_portables": self._portables}


_BOOKKEEPING = {"params", "param_names", "initial_lr", "max_lr", "min_lr"}
