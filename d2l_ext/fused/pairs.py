"""Fuse an elementwise rule whose states begin with a pair of arrays, and refuse unfit arrays."""

from typing import Any

from d2l_ext import backends
from d2l_ext.backends.nested import map_arrays
from d2l_ext.compiler.branches import CannotCompile
from d2l_ext.compiler.capture import Arguments
from d2l_ext.compiler.in_place import UnfitArray
from d2l_ext.compiler.jit import Fused
from d2l_ext.errors import UserError

_NUMPY = backends.get("numpy")


def hides_subnormals(eps: float) -> bool:
    """A decaying average ends among the subnormal numbers, which many x86 cores handle slowly."""
    return eps >= 1e-30


class FusedOnPairs(Fused):
    numbers = 0  # how many follow the pair in each parameter's state

    def shown(self, given: Arguments) -> Arguments:
        """As NumPy's flat views, so that scalars and MXNet's classic arrays can be stepped."""
        self._check(given)
        return map_arrays(lambda x: backends.view(x).reshape(-1), given)

    def instead(self, given: Arguments, hyperparams: Any, reason: CannotCompile) -> None:
        views = self.shown(given)
        if isinstance(reason, UnfitArray) and given.params:
            raise UserError(f"{reason}: each parameter and state needs writable memory of its own")
        params = list(map(_NUMPY.as_parameter, views.params, views.gradients))
        super().instead(views._replace(params=params), hyperparams, reason)

    def _check(self, given: Arguments) -> None:
        params, gradients, states, _ = given
        if len(states) != len(params):
            raise UserError(
                f"expected a state for each of {len(params)} parameters, got {len(states)}"
            )
        for k, (p, g, state) in enumerate(zip(params, gradients, states, strict=True)):
            if g is None and backends.of(p):
                raise UserError(f"parameter {k} has no gradient: call attach_grad() or backward()")
            if not isinstance(state, list | tuple) or len(state) != 2 + self.numbers:
                raise UserError(f"the state of parameter {k} must be a pair of arrays, (s, u)")
            for role, x in zip(
                ("parameter", "gradient", "state", "state"), (p, g, *state), strict=False
            ):
                if not (library := backends.of(x)) or library is not backends.of(params[0]):
                    like = "any library" if x is params[0] else "the same library as parameter 0"
                    raise TypeError(
                        f"{role} {k} must be an array of {like}, got {type(x).__name__}"
                    )
                if _described(
                    x
                ) != f"{backends.type_of(p)} of shape {tuple(p.shape)}" or backends.type_of(
                    x
                ) not in ("float32", "float64"):
                    like = f", like its parameter: {_described(p)}" * (x is not p)
                    raise UserError(
                        f"{role} {k} is {_described(x)}. It must be a dense, contiguous float32 or "
                        f"float64 array on the CPU{like}"
                    )


def _described(x: Any) -> str:
    flaws = backends.adapter(backends.of(x), "memory").flaws(x)
    return f"{backends.type_of(x)} of shape {tuple(x.shape)}{flaws}"
