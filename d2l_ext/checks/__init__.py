"""Checks that run a student's rule on fixed gradients and say what is wrong with it.

Each returns quietly, or raises `CheckFailed` with the first step and quantity that differ and,
if it recognises the mistake, a line `Likely mistake: <name>. <hint>`.
"""

from typing import Any

from d2l_ext.checks.answers import (
    attempt,
    check_call,
    check_function,
    check_numbers,
    moves_of,
    shares_memory,
)
from d2l_ext.checks.borrowing import own_work
from d2l_ext.checks.catalogue import reference_for
from d2l_ext.checks.failure import CheckFailed, require
from d2l_ext.checks.inputs import hidden_rng
from d2l_ext.checks.reference import Mistake, Reference
from d2l_ext.checks.tracing import InitStates, Rule
from d2l_ext.checks.verdict import check_moves, check_rule

__all__ = [
    "CheckFailed",
    "Mistake",
    "Reference",
    "attempt",
    "check_adadelta",
    "check_adafactor",
    "check_adagrad",
    "check_adam",
    "check_adamw",
    "check_call",
    "check_dog",
    "check_function",
    "check_lion",
    "check_momentum",
    "check_moves",
    "check_muon",
    "check_numbers",
    "check_prodigy",
    "check_rmsprop",
    "check_rule",
    "check_schedule_free",
    "check_sgd",
    "hidden_rng",
    "moves_of",
    "own_work",
    "require",
    "shares_memory",
]


def check_sgd(trainer_fn: Rule, init_states: Any = None) -> None:
    """SGD must read `lr`. It has no states, so `init_states` may be None or a list."""
    make_states = init_states if callable(init_states) else lambda feature_dim: init_states
    check_rule(trainer_fn, make_states, reference_for("sgd"))


def check_momentum(trainer_fn: Rule, init_states: InitStates) -> None:
    """Momentum must read `lr` and `momentum`."""
    check_rule(trainer_fn, init_states, reference_for("momentum"))


def check_adagrad(trainer_fn: Rule, init_states: InitStates) -> None:
    """Adagrad must read `lr`; eps may be fixed at 1e-6."""
    check_rule(trainer_fn, init_states, reference_for("adagrad"))


def check_rmsprop(trainer_fn: Rule, init_states: InitStates) -> None:
    """RMSProp must read `lr` and `gamma`; eps may be fixed at 1e-6."""
    check_rule(trainer_fn, init_states, reference_for("rmsprop"))


def check_adadelta(trainer_fn: Rule, init_states: InitStates) -> None:
    """Adadelta must read `rho`; eps may be fixed at 1e-5, and lr left out."""
    check_rule(trainer_fn, init_states, reference_for("adadelta"))


def check_adam(trainer_fn: Rule, init_states: InitStates) -> None:
    """Adam must read `lr`; the betas may be fixed at 0.9 and 0.999, and eps at 1e-6."""
    check_rule(trainer_fn, init_states, reference_for("adam"))


def check_adamw(trainer_fn: Rule, init_states: InitStates) -> None:
    """AdamW must read `lr` and `weight_decay`; the rest may be fixed as in Adam."""
    check_rule(trainer_fn, init_states, reference_for("adamw"))


def check_dog(trainer_fn: Rule, init_states: InitStates) -> None:
    """DoG must read `reps_rel`; eps may be fixed at 1e-8."""
    check_rule(trainer_fn, init_states, reference_for("dog"))


def check_lion(trainer_fn: Rule, init_states: InitStates) -> None:
    """Lion must read `lr`; the betas may be fixed at 0.9 and 0.99, and weight decay left out."""
    check_rule(trainer_fn, init_states, reference_for("lion"))


def check_adafactor(trainer_fn: Rule, init_states: InitStates) -> None:
    """Adafactor must read `lr`; eps1 may be fixed at 1e-30, and eps2 at 1e-3."""
    check_rule(trainer_fn, init_states, reference_for("adafactor"))


def check_muon(trainer_fn: Rule, init_states: InitStates) -> None:
    """Muon must read `lr`, and give the bias to Adam; the momentum may be fixed at 0.95."""
    check_rule(trainer_fn, init_states, reference_for("muon"))


def check_prodigy(trainer_fn: Rule, init_states: InitStates) -> None:
    """Prodigy must read `lr` and `d0`; the betas may be fixed at 0.9 and 0.999, eps at 1e-8."""
    check_rule(trainer_fn, init_states, reference_for("prodigy"))


def check_schedule_free(trainer_fn: Rule, init_states: InitStates) -> None:
    """Schedule-Free must read `lr`; the betas may be fixed at 0.9 and 0.999, eps at 1e-8."""
    check_rule(trainer_fn, init_states, reference_for("schedule_free"))
