"""What differs when a check runs in the grader, where the student's code is in another process."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Occasion:
    seed: int | None = None  # of this submission's hidden inputs; None outside the grader
    rehearsal: bool = False  # the instructor's own answers are being tried
    errors: list[BaseException] | None = None  # where to leave those that a check catches


OCCASION = Occasion()


def beside_the_answer(function: Callable[..., Any]) -> Callable[..., Any]:
    """Run `function` in the process of its first argument. It must be given no secret."""

    @functools.wraps(function)
    def relayed(answer: Any, *arguments: Any) -> Any:
        if relay := getattr(type(answer), "_relay", None):
            return relay(answer, function, arguments)
        return function(answer, *arguments)

    return relayed
