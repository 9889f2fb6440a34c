"""Momentum, with its states kept in each of the ways that readers keep them."""

from collections import defaultdict

import pytest

from d2l_ext import by_name, np
from d2l_ext.rules.schedules import with_decay
from tests.export.table import DRIVERS, RULES, Torch, flat, pair, values

START, GRADIENTS = values(0), [values(step) for step in range(1, 7)]
GRADIENTS[0][0] = GRADIENTS[1][0] = GRADIENTS[2][0] = GRADIENTS[3][0] = GRADIENTS[1][2] = None
pytestmark = pytest.mark.parametrize("driver", DRIVERS)


def keyed(key):
    def rule(params, states, hyperparams):
        for at, p in enumerate(params):
            if key(at, p) not in states:
                states[key(at, p)] = np.zeros_like(p)
            RULES["momentum"][0]([p], [states[key(at, p)]], hyperparams)

    return rule


def with_a_gift(params, states, hyperparams):
    """Each state is added once, and then set to None."""
    for p, own in zip(params, states, strict=True):
        if own["gift"] is not None:
            own["v"] += own["gift"]
        own["gift"] = None
        RULES["momentum"][0]([p], [own["v"]], hyperparams)


LAYOUTS = {
    "by position": (keyed(lambda at, p: at), lambda params: {}),
    "by id": (keyed(lambda at, p: id(p)), lambda params: defaultdict(dict)),
    "by tensor": (keyed(lambda at, p: p), lambda params: {}),
    "by name": (keyed(lambda at, p: p.name), lambda params: {p.name: 0 * p for p in params}),
    "ready-made": (RULES["momentum"][0], [0 * x.astype("float32") for x in START]),
    "shared out": by_name((*pair("momentum"), "p0"), (*pair("momentum"), "p[123]")),
}


def resumed_half_way(driver, rule, gradients=GRADIENTS, **options):
    first = driver(rule, START, **options)
    first.run(gradients[:3])
    second = driver(rule, [flat([x]).reshape(x.shape) for x in first.arrays()], **options)
    second.load(first.save())
    return second.run(gradients[3:])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_groups_missing_gradients_and_a_checkpoint_change_nothing(driver, layout):
    if layout == "by tensor" and driver is not Torch:
        pytest.skip("MXNet's arrays cannot be keys")
    options = {"groups": [0, 0, 1, 1], "rates": (1, 0.5)}
    expected = driver(RULES["momentum"], START, **options).run(GRADIENTS)
    rule = *LAYOUTS[layout], RULES["momentum"][2]
    assert resumed_half_way(driver, rule, **options) == pytest.approx(expected, abs=1e-6)


def test_a_run_may_begin_with_one_parameter(driver):
    gradients = [[each[1][:1] + START[0], None, None, None] for each in GRADIENTS[:3]] + GRADIENTS[
        3:
    ]
    expected = driver(RULES["momentum"], START).run(gradients)
    for layout in ("shared out", "by name"):
        rule = *LAYOUTS[layout], RULES["momentum"][2]
        assert resumed_half_way(driver, rule, gradients) == pytest.approx(expected, abs=1e-6)


def test_a_state_that_has_become_none_stays_so(driver):
    def init(params):
        return [{"v": 0 * p, "gift": 0 * p + 1} for p in params]

    rule = with_a_gift, init, RULES["momentum"][2]
    assert resumed_half_way(driver, rule) == pytest.approx(driver(rule, START).run(GRADIENTS))


def test_a_schedule_inside_by_name_follows_the_run(driver):
    (sgd, init), settings = pair("sgd"), {"lr": 0.1, "total_steps": 8}
    inside = by_name((with_decay(sgd), init, "p0"), (with_decay(sgd), init))
    expected = driver((with_decay(sgd), init, settings), START).run(GRADIENTS)
    assert driver((*inside, settings), START).run(GRADIENTS) == pytest.approx(expected, abs=1e-6)
