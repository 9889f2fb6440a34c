"""A rule as a real optimizer of PyTorch or Gluon, for a training loop of your own."""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import cloudpickle

from d2l_ext import backends
from d2l_ext.backends.nested import map_arrays
from d2l_ext.contract.cloning import Clone, memory_of
from d2l_ext.contract.settings import refuse_unread
from d2l_ext.contract.terms import Contract, Rule
from d2l_ext.errors import UserError
from d2l_ext.training.single import check_it_trained
from d2l_ext.training.steppers import RuleStepper


def as_torch_optimizer(
    rule: Rule, init_states: Any, hyperparams: Mapping[str, Any], params: Iterable[Any]
) -> Any:
    """A `torch.optim.Optimizer` over `params`, which may be groups.

    A scheduler sets the rule's `lr` or, if `hyperparams` has none, scales its step.
    """
    optimizers = backends.adapter(backends.get("torch"), "optimizers")
    first = Portable(rule, init_states, hyperparams)
    return optimizers.RuleOptimizer(params, first.defaults, first)


def as_gluon_optimizer(
    rule: Rule, init_states: Any, hyperparams: Mapping[str, Any], **options: Any
) -> Any:
    """An optimizer for `gluon.Trainer`. The options are Gluon's own, such as `lr_scheduler`.

    The Trainer's rate is the rule's `lr` or, if `hyperparams` has none, scales its step.
    """
    optimizers = backends.adapter(backends.get("mxnet"), "optimizers")
    portable = Portable(rule, init_states, hyperparams)
    return optimizers.RuleOptimizer(portable, hyperparams.get("lr"), **options)


class Portable:
    """A rule that meets its parameters at its first step, and can be saved between steps."""

    def __init__(self, rule: Rule, init_states: Any, hyperparams: Mapping[str, Any]) -> None:
        self._rule, self._init_states = rule, init_states
        self._contract = Contract(rule, init_states)
        self.defaults = self._contract.hyperparams(hyperparams).data
        self._stepper: RuleStepper | None = None
        self._saved: dict[str, Any] = {}
        self._rate: float | None = None  # the last one given; the rule may have changed its own
        self._members: Sequence[Any] = ()
        self._memory = self._own_memory()

    def _own_memory(self) -> bytes | None:
        with suppress(UserError):
            return memory_of(self._rule)
        return None

    @property
    def remembers_elsewhere(self) -> bool:
        """Whether the rule has changed an attribute, a closure or a global since it was given."""
        return self._own_memory() != self._memory

    def for_group(self, own: Mapping[str, Any], is_first: bool) -> "Portable":
        """Another run of the rule, with a group's own settings. Call it before any step."""
        code = (self._rule, self._init_states)
        rule, init_states = code if is_first else Clone(*code).things
        named = self._contract.named
        return Portable(rule, init_states, self.defaults | {k: own[k] for k in own.keys() & named})

    def step(
        self,
        params: Sequence[Any],
        members: Sequence[Any],
        rate: float,
        settings: Mapping[str, Any],
    ) -> dict[str, Any]:
        """Returns the hyperparameters besides the rate, with whatever the rule counts there.

        `members` tells the parameters apart, from step to step and across a checkpoint.
        """
        if self._members and list(members) != self._members:
            raise UserError(
                "the rule's states were made for other parameters: after freezing or unfreezing "
                "layers, make a new optimizer (or, in PyTorch, keep them in a group of their own)"
            )
        stepper, has_a_rate = self._stepper or self._start(params), "lr" in self.defaults
        stepper.hyperparams.update(settings)
        if has_a_rate and rate != self._rate:
            stepper.hyperparams["lr"] = rate
        self._rate, self._members = rate, list(members)
        is_scaled, is_new = not has_a_rate and rate != 1, not (stepper.steps or self._saved)
        with backends.of(params[0]).stepping():  # type: ignore[union-attr]
            before = [1 * p for p in params] if is_scaled or is_new else []
            with stepper.backend.stepping():
                stepper.step(params)
            if is_new:
                self._check_the_first_step(stepper, list(map(backends.to_numpy, before)))
            for p, old in zip(params, before if is_scaled else (), strict=False):
                p -= (1 - rate) * (p - old)
        return {key: value for key, value in stepper.hyperparams.data.items() if key != "lr"}

    def _check_the_first_step(self, stepper: RuleStepper, start: list[Any]) -> None:
        """Only what is already certain: a rule may read a key, or start to move, much later."""
        refuse_unread(stepper.hyperparams.unread - self._contract.named)
        if isinstance(stepper.states, list | tuple) and len(stepper.states) < len(start):
            check_it_trained(stepper, start)

    def evaluating(self, params: Sequence[Any]) -> AbstractContextManager[None]:
        if not (self._stepper or self._saved):
            return nullcontext()
        return (self._stepper or self._start(params)).evaluating(params)

    def _start(self, params: Sequence[Any]) -> RuleStepper:
        settings = self._contract.hyperparams(self.defaults)
        library = self._contract.library(params, settings.data, None, backends.of(params[0]))
        stepper = self._stepper = RuleStepper(self._contract, settings, params, library)
        if self._saved:
            stepper.states = _in(stepper.backend, self._saved["states"])
            stepper.hyperparams.update(self._saved["hyperparams"])
        return stepper

    def saved(self, backend: backends.Backend) -> dict[str, Any]:
        if self._stepper is None:
            return self._saved
        states, hyperparams = (
            _in(backend, self._stepper.states),
            dict(self._stepper.hyperparams.data),
        )
        return {
            "states": states,
            "hyperparams": hyperparams,
            "rate": self._rate,
            "members": self._members,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._stepper, self._saved = None, saved
        self._rate, self._members = saved.get("rate"), saved.get("members", ())

    def __reduce__(self) -> tuple[Any, ...]:
        # Plain pickle refuses a wrapped rule.
        code = cloudpickle.dumps((self._rule, self._init_states, self.defaults))
        return _unpickled, (code, self.saved(backends.get("numpy")))


def _unpickled(code: bytes, saved: dict[str, Any]) -> Portable:
    portable = Portable(*pickle.loads(code))
    portable.restore(saved)
    return portable


def _in(backend: backends.Backend, states: Any) -> Any:
    return map_arrays(lambda array: backends.convert(array, backend), states)
