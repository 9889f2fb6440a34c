"""Optimizers as the loop sees them: each takes parameters that have gradients, and steps them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, cast

from d2l_ext import backends
from d2l_ext.backends.nested import copied
from d2l_ext.contract.settings import Hyperparams
from d2l_ext.contract.terms import Contract
from d2l_ext.errors import UserError
from d2l_ext.training.stand_ins import StandIns
from d2l_ext.training.trainable import Network


class Stepper(Protocol):
    params: list[Any]  # in the optimizer's own library

    @property
    def states(self) -> Any: ...

    def step(self, params: Sequence[Any], batch_size: int) -> None: ...


class RuleStepper:
    """A rule in the book's convention, on copies of its states and hyperparameters."""

    def __init__(
        self,
        contract: Contract,
        hyperparams: Hyperparams,
        params: Sequence[Any],
        backend: backends.Backend,
        feature_dim: int | None = None,
        names: Sequence[Any] = (),
    ) -> None:
        self.contract, self.rule, self.steps = contract, contract.rule, 0
        self.hyperparams, self.backend = hyperparams, backend
        self.stand_ins = StandIns(params, names or backends.names_of(params), contract, backend)
        self.params, self.cohorts = self.stand_ins.params, cast(Any, None)
        with self.stand_ins:  # the init function may set them
            self.states = contract.states(self.params, feature_dim)
        self._feature_dim = feature_dim

    def step(self, params: Sequence[Any], batch_size: int = 1) -> None:
        """Call it under `self.backend.stepping()`."""
        self.stand_ins.take_values()
        if self.backend.NAME == "mxnet" and not self.contract.is_shipped:
            for p in self.params:  # the rule may keep it, and MXNet reuses its own
                p.grad = None if p.grad is None else p.grad.copy()
        if self.cohorts or any(p.grad is None for p in self.params):
            self._step_in_cohorts()
        else:
            self.call()

    def call(self) -> None:
        """Step, with the gradients that its own parameters have."""
        try:
            self.rule(list(self.params), self.states, self.hyperparams)
            self.stand_ins.give_values()  # MXNet may raise only now
        except Exception as error:
            first = None if self.steps else (self.params, self.states, self.hyperparams.data)
            self.contract.explain(error, first)
            raise
        self.steps += 1

    def _step_in_cohorts(self) -> None:
        if not self.cohorts:
            from d2l_ext.training.cohorts import Cohorts  # it needs the compiler

            self.cohorts = Cohorts(self.contract, self.params, self.states, None, self._feature_dim)
            self.cohorts.add(range(len(self.params))).steps = self.steps
            self.cohorts.unread = self.hyperparams.unread
        self.cohorts.step([{"hyperparams": self.hyperparams.data}])
        self.stand_ins.give_values()
        self.states, self.steps = self.cohorts.states(self.cohorts.all[0]), self.steps + 1

    def settle(self, params: Sequence[Any]) -> None:
        """Move `params` to the point that counts as the result, if the rule keeps that apart."""
        if hasattr(self.rule, "evaluated_at"):
            with self.backend.stepping():
                if self.cohorts:
                    point = self.cohorts.point([{"hyperparams": self.hyperparams.data}])
                else:
                    point = self.rule.evaluated_at(list(self.params), self.states, self.hyperparams)
                for p, values in zip(params, point, strict=True):
                    backends.assign(p, values)

    @contextmanager
    def evaluating(self, params: Sequence[Any]) -> Iterator[None]:
        """`settle` for a while."""
        kept = [copied(p) for p in params if hasattr(self.rule, "evaluated_at")]
        self.settle(params)
        try:
            yield
        finally:
            for p, values in zip(params, kept, strict=False):
                backends.assign(p, values)


@dataclass(frozen=True)
class Optimizer:
    """What to step with: a rule and its states, or a framework's optimizer by name or class."""

    rule: Any
    states: Any
    hyperparams: Mapping[str, Any]

    @property
    def is_built_in(self) -> bool:
        is_a_frameworks_class = isinstance(self.rule, type) and backends.owner(self.rule)
        return bool(isinstance(self.rule, str) or is_a_frameworks_class)

    def framework(self, network: Network) -> backends.Backend:
        return backends.owner(self.rule) or network.backend or backends.framework()

    def stepper(self, network: Network, feature_dim: int, steps: int) -> Stepper:
        contract = Contract(self.rule, self.states)
        settings = contract.hyperparams(self.hyperparams, steps)
        if self.is_built_in:
            framework = self.framework(network)
            if framework.NAME == "mxnet" and str(self.rule).lower() == "fusedadadelta":
                import d2l_ext.fused.gluon  # noqa: F401  # registers the name
            optimizers = backends.adapter(framework, "optimizers")
            return optimizers.BuiltIn(self.rule, settings.data, network)
        decays = "weight_decay" in contract.named
        for p in getattr(network.adapter, "learned", ()):
            if p.lr_mult != 1 or (decays and p.wd_mult != 1):
                raise UserError("here a rule cannot follow lr_mult or wd_mult: use by_name instead")
        # On many small layers, NumPy is ten times as fast as MXNet.
        choices = network.backend, "numpy" if len(network.params) > 2 else None
        contract.check_names(names := network.names)
        library = contract.library(network.params, settings.data, feature_dim, *choices, names)
        return RuleStepper(contract, settings, network.params, library, feature_dim, names)
