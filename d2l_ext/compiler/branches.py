"""Record every path through a function, and join them into one graph in which each run chooses."""

import itertools
import random
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from d2l_ext import backends
from d2l_ext.compiler import graph
from d2l_ext.compiler.graph import WHOLE, Node
from d2l_ext.compiler.symbols import MOST_DECISIONS, Recording, Unrecordable, recorded
from d2l_ext.contract.reading import readers_lines

MOST_PATHS = 600
_TRIED_IN_FULL = 4  # the last so many decisions of a path are tried in every combination
_SAMPLED_PATHS = 48
_NO, _YES = graph.constant(0, WHOLE), graph.constant(1, WHOLE)
UNDEFINED = "a number in the rule is undefined, as on dividing by zero, or passes 63 bits"


class Branch(NamedTuple):
    condition: Node
    outcome: bool
    line: int


class Rebound(NamedTuple):
    """The rule puts a new array in this place, and leaves the old one to whoever holds it."""

    path: tuple[Any, ...]


class _Fault(NamedTuple):
    reason: str
    demand: Node | None = None


# Besides the function's own results, a flag for each of the three above: 0 where it is absent.
_Results: TypeAlias = dict[Any, Node]


class _Path(NamedTuple):
    decisions: list[tuple[Node, bool]]
    results: _Results


class CannotCompile(Exception):
    """The message says where in the rule, and why."""


class Paths:
    """`results` is what `follow` returns, on whichever path a run takes.

    `branches` has a flag for each, which is 1 in a run that takes it. `fault` is 0, unless a run
    comes to a path that could not be recorded or on which Python would raise. Then it is a
    position in `reasons`, and that step must be taken on real arrays.
    """

    def __init__(self, follow: Callable[[], dict[Any, Node]], library: backends.Backend) -> None:
        self._function, self._library, self._has_a_result = follow, library, False
        for self._presumes in (True, False):
            self._count, self._has_presumed = 0, False
            first = self._follow({})
            joined = self._below(first, 0)
            if not self._has_presumed or self._holds_elsewhere(joined, len(first.decisions)):
                break
        del self._function  # it may hold the caller's arrays
        self.results = {key: x for key, x in joined.items() if isinstance(key, Node)}
        self.branches = {key: x for key, x in joined.items() if isinstance(key, Branch)}
        self.rebound = {key.path: x for key, x in joined.items() if isinstance(key, Rebound)}
        faults = {key: x for key, x in joined.items() if isinstance(key, _Fault)}
        self.reasons = list(dict.fromkeys(["", *(fault.reason for fault in faults)]))
        self.fault = _NO
        for fault, flag in faults.items():
            position = graph.constant(self.reasons.index(fault.reason), WHOLE)
            self.fault = graph.apply("where", flag, position, self.fault)
        if not self.results:
            raise CannotCompile(self.reasons[1])

    def _follow(self, decided: dict[Node, bool], otherwise: Iterable[bool] = ()) -> _Path:
        if (count := self._count + 1) > (MOST_PATHS if self._has_a_result else 2 * MOST_DECISIONS):
            raise CannotCompile("the rule has too many branches on values that vary")
        self._count, path = count, Recording(self._library, dict(decided), [*otherwise])
        results: _Results
        try:
            with recorded(path), path.library.stepping():
                results = dict(self._function())
        except (Exception, Unrecordable) as failure:
            return _Path(list(path.decisions.items()), {_Fault(explained(failure)): _YES})
        self._has_a_result = True
        for demand in path.demands:
            results[_Fault(UNDEFINED, demand)] = graph.apply("equal", demand, _NO)
        results |= {Branch(x, path.decisions[x], line): _YES for x, line in path.lines.items()}
        return _Path(list(path.decisions.items()), results)

    def _below(self, path: _Path, depth: int, leaving: int = 0) -> _Results:
        """The join of all the paths that share its first `depth` decisions, and its last few."""
        taken = path.decisions
        joined = {max(depth, len(taken) - leaving): path.results}
        for at in reversed(range(depth, len(taken) - leaving)):
            other, no = self._follow(dict(taken[:at]) | {taken[at][0]: False}), None
            # A test on each of n arrays makes 2**n paths. Where a turn leads back to the same later
            # decisions, and changes no result that they change, presume that it never does.
            pairs = zip(taken[:at:-1], other.decisions[:at:-1], strict=False)
            common = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
            if self._presumes and not leaving and common >= _TRIED_IN_FULL:
                own, later = self._below(other, at + 1, common), joined[len(taken) - common]
                changed = {k for k in path.results | own if path.results.get(k) is not own.get(k)}
                if all(later.get(key) is path.results.get(key) for key in changed):
                    self._has_presumed = True
                    no = {key: x for key, x in later.items() if key not in changed}
                    no |= {key: x for key, x in own.items() if key in changed}
            no = no or self._below(other, at + 1, leaving)
            joined[at] = _either(taken[at][0], joined[at + 1], no)
        return joined[depth]

    def _holds_elsewhere(self, joined: _Results, count: int) -> bool:
        """Try what was presumed with each number of decisions turned, and often with half."""
        rng = random.Random(0)
        for turned in (*range(2, count + 1), *[count // 2] * _SAMPLED_PATHS):
            outcomes = rng.sample([False] * turned + [True] * (count - turned), count)
            decisions, results = self._follow({}, outcomes + rng.choices([True, False], k=count))
            values = graph.substituted(joined.values(), {}, dict(decisions))
            expected = dict(zip(joined, values, strict=True))
            if any(expected.get(key, _NO) is not results.get(key, _NO) for key in joined | results):
                return False
        return True


def _either(condition: Node, yes: _Results, no: _Results) -> _Results:
    """A path that has failed has no results, and may as well have the other's."""
    done: dict[tuple[Node, Node], Node] = {}
    joined = {}
    for key, either in (yes | no).items():
        absent = either if isinstance(key, Node) else _NO
        joined[key] = graph.choose(condition, yes.get(key, absent), no.get(key, absent), done)
    return joined


def explained(failure: BaseException) -> str:
    is_foreseen = isinstance(failure, Unrecordable)
    what = str(failure) if is_foreseen else "does something that cannot be recorded"
    if not (place := getattr(failure, "place", None) or [None, *readers_lines(failure)][-1]):
        return f"the rule {what}"
    _, number, text = place
    return f"line {number} of the rule {what}" + (f":\n    {text}" if text else "")
