"""The dictionary of settings that a rule is given, and the ranges of our own rules' settings."""

import copy
import math
import warnings
from collections import UserDict
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from d2l_ext.errors import MissingHyperparam, UnreadHyperparams, UserError

RUN_LENGTH = "total_steps"
_DECAY_RATES = {"rho", "gamma", "gamma1", "beta1", "beta2"}
_FINITE = {"lr", "learning_rate", "eps", "epsilon", "wd", "weight_decay", "weightDecay"}
_ABOVE_ZERO = {"d0", "max_norm", RUN_LENGTH}
_NOT_NEGATIVE = {"momentum", "reps_rel", "eps1", "eps2", "warmup_steps", "decay_steps"}


class Hyperparams(UserDict[str, Any]):
    """A dictionary that notes which keys the rule reads, also through any copy of it."""

    def __init__(self, given: Mapping[str, Any], unread: set[str] | None = None) -> None:
        self.data, self.unread = dict(given), set(given) if unread is None else unread

    def __contains__(self, key: Any) -> bool:
        self.unread.discard(key)
        return key in self.data

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise MissingHyperparam(_missing(key, self.data))
        return self.data[key]

    def __or__(self, other: Any) -> Any:
        return Hyperparams({**self.data, **other}, self.unread)

    def __ror__(self, other: Any) -> Any:
        return Hyperparams({**other, **self.data}, self.unread)

    def __deepcopy__(self, memo: dict) -> "Hyperparams":
        return Hyperparams(copy.deepcopy(self.data, memo), self.unread)


def _missing(key: Any, given: Iterable[str]) -> str:
    if not isinstance(key, str):
        return (
            f"the rule asks for hyperparams[{key!r}]. The name goes in the brackets, and the value "
            f"in the trainer's call, as in {{{next(iter(given), 'lr')!r}: {key!r}}}."
        )
    return f"the rule needs hyperparams[{key!r}], but got only {list(given)}"


def refuse_unread(keys: Iterable[str]) -> None:
    if keys := sorted(keys, key=repr):
        raise UnreadHyperparams(keys)


def warn_of_schedule(total: Any, steps: int, must_equal: bool = False) -> None:
    """If a decay over `total` steps would end before the run does."""
    if isinstance(total, Real) and (total < steps or (must_equal and total != steps)):
        effect = "the weights stop when a decay ends" if total < steps else "its decay is cut short"
        warnings.warn(
            f"{RUN_LENGTH} is {total}, but a run has {steps} steps, so {effect}. Leave it out, "
            "and it follows the epochs and the batch size.",
            stacklevel=4,
        )


def check_ranges(optimizer: str, settings: Mapping[str, Any]) -> None:
    """Refuse what the optimizer of that name, ours or a framework's, could not mean."""
    for name, value in settings.items():
        if name in _DECAY_RATES | _FINITE and isinstance(value, str):
            raise UserError(f"{name} must be a number, got the text {value!r}")
        if isinstance(value, Real) and (demand := _unmet(optimizer, name, float(value))):
            raise UserError(f"{name} must {demand}, got {value}")


def _unmet(optimizer: str, name: str, value: float) -> str | None:
    is_plain_averaging = (optimizer, name, value) == ("schedule_free", "beta1", 1)
    if name in _DECAY_RATES and not (0 <= value < 1 or is_plain_averaging):
        return "be at least 0 and below 1"
    if name in _FINITE and not 0 <= value < math.inf:
        return "be finite and not negative"
    if "adadelta" in optimizer and name in ("eps", "epsilon") and value == 0:
        return "be above 0: it sets the size of Adadelta's first step"
    if name in _ABOVE_ZERO and value <= 0:
        return "be above 0"
    return "not be negative" if name in _NOT_NEGATIVE and value < 0 else None
