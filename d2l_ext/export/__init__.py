"""A rule as a real optimizer of PyTorch or Gluon, for a training loop of your own."""

from collections.abc import Iterable, Mapping
from typing import Any

from d2l_ext import backends
from d2l_ext.contract.terms import Rule
from d2l_ext.export.portable import Portable


def as_torch_optimizer(
    rule: Rule, init_states: Any, hyperparams: Mapping[str, Any], params: Iterable[Any]
) -> Any:
    """A `torch.optim.Optimizer` over `params`, which may be groups, and may have names.

    A scheduler sets the rule's `lr` or, if `hyperparams` has none, scales its step.
    """
    exported = backends.adapter(backends.get("torch"), "exported")
    return exported.RuleOptimizer(params, Portable(rule, init_states, hyperparams))


def as_gluon_optimizer(
    rule: Rule, init_states: Any, hyperparams: Mapping[str, Any], **options: Any
) -> Any:
    """An optimizer for `gluon.Trainer`. The options are Gluon's own, such as `lr_scheduler`.

    The Trainer's rate is the rule's `lr` or, if `hyperparams` has none, scales its step.
    """
    exported = backends.adapter(backends.get("mxnet"), "exported")
    return exported.RuleOptimizer(Portable(rule, init_states, hyperparams), **options)
