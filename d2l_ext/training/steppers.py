"""Optimizers as the loop sees them: each takes parameters that have gradients, and steps them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from d2l_ext import backends
from d2l_ext.contract.settings import Hyperparams
from d2l_ext.contract.terms import Contract
from d2l_ext.errors import UserError
from d2l_ext.training.trainable import Network


class Stepper(Protocol):
    params: list[Any]  # in the optimizer's own library

    @property
    def states(self) -> Any: ...

    def step(self, params: Sequence[Any], batch_size: int) -> None: ...


class RuleStepper:
    """A rule in the book's convention, on copies of its states and hyperparameters.

    If the rule needs another library's arrays, it steps a mirror of the parameters.
    """

    def __init__(
        self,
        contract: Contract,
        hyperparams: Hyperparams,
        params: Sequence[Any],
        backend: backends.Backend,
        feature_dim: int | None = None,
    ) -> None:
        self.contract, self.rule, self.steps = contract, contract.rule, 0
        self.hyperparams, self.backend = hyperparams, backend
        self._is_mirror = backends.of(params[0]) is not backend
        self.params = list(map(self._mirror, params)) if self._is_mirror else list(params)
        self.states = contract.states(self.params, feature_dim)
        self._write_back(params)  # the init function may have set them

    def _write_back(self, params: Sequence[Any]) -> None:
        if self._is_mirror:
            for own, p in zip(self.params, params, strict=True):
                backends.assign(p, own)

    def _mirror(self, p: Any) -> Any:
        values = backends.of(p).view(p)  # type: ignore[union-attr]
        if self.backend.NAME != "numpy":
            return self.backend.parameter(values, values.dtype)
        return self.backend.as_parameter(values, np.zeros_like(values))  # so nothing is copied

    def _gradient_of(self, p: Any) -> Any:
        """A new array, since a rule may keep it and MXNet reuses its own. Ours keep none."""
        if self.contract.is_shipped and self.backend.NAME == "numpy":
            return backends.view(p.grad).view(type(self.params[0]))
        return backends.convert(p.grad, self.backend) if self._is_mirror else p.grad.copy()

    def step(self, params: Sequence[Any], batch_size: int = 1) -> None:
        """Call it under `self.backend.stepping()`."""
        if not self._is_mirror:
            self.params = list(params)
        for own, p in zip(self.params, params, strict=True):
            if self._is_mirror:
                backends.assign(own, p)
            if self._is_mirror or (self.backend.NAME == "mxnet" and not self.contract.is_shipped):
                own.grad = self._gradient_of(p)
        self.call(params)

    def call(self, params: Sequence[Any]) -> None:
        """Step, with the gradients that its own parameters have."""
        try:
            self.rule(list(self.params), self.states, self.hyperparams)
            self._write_back(params)  # MXNet may raise only now
        except Exception as error:
            first = None if self.steps else (self.params, self.states, self.hyperparams.data)
            self.contract.explain(error, first)
            raise
        self.steps += 1

    def settle(self, params: Sequence[Any]) -> None:
        """Move `params` to the point that counts as the result, if the rule keeps that apart."""
        if hasattr(self.rule, "evaluated_at"):
            with self.backend.stepping():
                point = self.rule.evaluated_at(list(self.params), self.states, self.hyperparams)
                for p, values in zip(params, point, strict=True):
                    backends.assign(p, values)

    @contextmanager
    def evaluating(self, params: Sequence[Any]) -> Iterator[None]:
        """`settle` for a while."""
        kept = [backends.to_numpy(p) for p in params if hasattr(self.rule, "evaluated_at")]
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
        if any(p.lr_mult != 1 for p in getattr(network.adapter, "learned", ())):
            raise UserError("a rule has one rate for all parameters, so it cannot follow lr_mult")
        # On many small layers, NumPy is ten times as fast as MXNet.
        choices = network.backend, "numpy" if len(network.params) > 2 else None
        library = contract.library(network.params, settings.data, feature_dim, *choices)
        return RuleStepper(contract, settings, network.params, library, feature_dim)
