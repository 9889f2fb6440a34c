"""What learners get wrong in Adagrad, as edits to its rule."""

from d2l_ext.checks.catalogue import shared
from d2l_ext.checks.reference import Mistake, Reference, source_of
from d2l_ext.rules.adagrad import adagrad, init_adagrad_states

MISTAKES = (
    *shared.DIVIDING_BY_ROOT_S,
    shared.no_eps(),
    shared.eps_outside(),
    shared.other_eps("1e-6"),
    shared.stale_s("s += g * g", shared.SCALED_STEP),
    Mistake(
        "past gradients forgotten",
        "s holds only the latest gradient. Adagrad's remembers them all.",
        {"s += ": "s[:] = "},
    ),
)

REFERENCE = Reference(
    source_of(adagrad, init_adagrad_states),
    [{"lr": lr, "eps": 1e-6} for lr in (0.1, 0.03)],
    MISTAKES,
    optional={"eps": 1e-3},
    states=["s"],
    steps=shared.STEPS,
)
