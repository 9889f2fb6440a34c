"""`resuming.py`, run with release 0.2.0, wrote the files in of_0.2.0."""

from pathlib import Path

import pytest

from tests.export.resuming import CASES, HALF


@pytest.mark.parametrize(
    ("library", "name"),
    [
        pytest.param(library, name, marks=getattr(pytest.mark, library))
        for library, (_, names) in CASES.items()
        for name in names
    ],
)
def test_a_checkpoint_of_the_last_release_resumes(library, name):
    unbroken, resumed, fresh = (CASES[library][0](name) for _ in range(3))
    resumed.load(str(Path(__file__).with_name("of_0.2.0") / f"{library}-{name}"))
    expected, second_half = unbroken.moves(range(2 * HALF)), range(HALF, 2 * HALF)
    assert resumed.moves(second_half) == pytest.approx(expected, abs=1e-6)
    assert fresh.moves(second_half) != pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("library", [pytest.param(x, marks=getattr(pytest.mark, x)) for x in CASES])
def test_a_rate_that_is_set_after_loading_holds(library):
    resumed = CASES[library][0]("wrapped")
    resumed.load(str(Path(__file__).with_name("of_0.2.0") / f"{library}-wrapped"))
    if library == "torch":
        resumed.optimizer.param_groups[0]["lr"] = 0
    else:
        resumed.trainer.set_learning_rate(0)
    assert (resumed.moves([HALF]) == 1).all()
