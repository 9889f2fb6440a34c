import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from d2l_ext import backends
from d2l_ext.closure import adadelta


def bowl(x):
    return (x * x).sum() / 2, x  # the gradient is x itself


@pytest.fixture(
    scope="module", params=[name for name in backends.NAMES if backends.installed(name)]
)
def backend(request):
    return backends.get(request.param)


def point(backend, dtype="float64"):
    return backend.array([1.0, -2.0, 3.0], dtype)


@given(
    rho=st.floats(0, 0.999),
    eps=st.floats(1e-10, 1),
    decay=st.floats(0, 1),
    start=st.floats(-100, 100),
)
def test_matches_the_formula_in_plain_floats(backend, rho, eps, decay, start):
    x, config = (
        backend.array([start], "float64"),
        {"rho": rho, "eps": eps, "weightDecay": decay},
    )
    s = u = 0.0
    for _ in range(5):
        adadelta(bowl, x, config)
        g = start + decay * start
        s = rho * s + (1 - rho) * g**2
        d = ((u + eps) / (s + eps)) ** 0.5 * g
        start, u = start - d, rho * u + (1 - rho) * d**2
    ours = x.item(), config["paramVariance"].item(), config["accDelta"].item()
    assert ours == pytest.approx((start, s, u), rel=1e-9, abs=1e-12)
    assert config["evalCounter"] == 5


def test_steps_in_place_and_returns_the_earlier_value_even_if_that_is_a_view_of_x(backend):
    x = point(backend)
    returned, value = adadelta(lambda x: (x[0:1], x), x, {})
    assert returned is x
    assert x[0:1].item() < value.item() == 1


def test_leaves_the_gradient_and_a_separate_config_alone(backend):
    gradient, config, state = point(backend), {"weightDecay": 0.5}, {}
    adadelta(lambda x: (0.0, gradient), point(backend), config, state)
    assert gradient.tolist() == point(backend).tolist()
    assert config == {"weightDecay": 0.5}
    assert set(state) == {"paramVariance", "accDelta", "evalCounter"}


def test_no_config_means_the_defaults_but_something_must_hold_the_state(backend):
    explicit, _ = adadelta(bowl, point(backend), {"rho": 0.9, "eps": 1e-6, "weightDecay": 0})
    assert adadelta(bowl, point(backend), None, {})[0].tolist() == explicit.tolist()
    with pytest.raises(ValueError, match="config or a state"):
        adadelta(bowl, point(backend), None)


@pytest.mark.parametrize("shape", [(), (0,), (2, 3), (2**15 + 5,)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_pickled_state_resumes_exactly(backend, shape, dtype):
    with backend.stepping():
        x, state = backend.array(np.ones(shape), dtype), {}
        adadelta(bowl, x, None, state)
        twin, twin_state = pickle.loads(pickle.dumps((x, state)))
        for _ in range(2):
            adadelta(bowl, x, None, state)
            adadelta(bowl, twin, None, twin_state)
        assert backend.view(twin).dtype == dtype
        assert np.array_equal(backend.view(twin), backend.view(x))
        assert (backend.view(x) < 0.995).all()


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"weight_decay": 0.1}, "weight_decay"),
        ({"rho": 1.5}, "rho"),
        ({"rho": -0.1}, "rho"),
        ({"rho": "0.9"}, "rho"),
        ({"eps": 0}, "eps"),
        ({"eps": float("nan")}, "eps"),
        ({"weightDecay": -1}, "weightDecay"),
        ({"accDelta": np.zeros(3)}, "both"),
        ({"accDelta": np.zeros(3, "float32"), "paramVariance": np.zeros(3)}, "accDelta"),
    ],
)
def test_a_bad_config_is_named_and_changes_nothing(backend, config, named):
    x, keys = point(backend), set(config)
    with pytest.raises(ValueError, match=named):
        adadelta(bowl, x, config)
    assert (x.tolist(), set(config)) == (point(backend).tolist(), keys)


def test_refuses_a_wrong_x_or_gradient(backend):
    for x in ([1.0, 2.0], point(backend, "int32")):
        with pytest.raises(ValueError, match="x must be"):
            adadelta(bowl, x, {})
    with pytest.raises(ValueError, match=r"gradient.*\(1,\)"):
        adadelta(lambda x: (0, x[:1]), point(backend), {})


def test_a_state_from_torch_keeps_its_scratch_keys(backend):
    state = {"paramStd": point(backend), "delta": point(backend)}
    stepped, _ = adadelta(bowl, point(backend), None, state)
    assert stepped.tolist() == adadelta(bowl, point(backend), {})[0].tolist()


def test_a_strided_x_and_a_gradient_that_overlaps_it():
    whole = np.random.default_rng(0).normal(size=(2**15 + 5, 2))
    expected, _ = adadelta(lambda x: (0, x[::-1].copy()), whole[:, 0].copy(), {})
    adadelta(lambda x: (0, x[::-1]), whole[:, 0], {})
    assert np.array_equal(whole[:, 0], expected)


@pytest.mark.torch
def test_opfunc_may_use_torchs_autograd():
    torch = backends.get("torch").torch
    x, twin = (torch.tensor([1.0, -2.0], requires_grad=True) for _ in range(2))
    optimizer, config = torch.optim.Adadelta([twin], weight_decay=0.1), {"weightDecay": 0.1}

    def quartic(x):
        value = (x**4).sum()
        return value, torch.autograd.grad(value, x)[0]

    for _ in range(5):
        adadelta(quartic, x, config)
        twin.grad = quartic(twin)[1]
        optimizer.step()
    assert x.tolist() == pytest.approx(twin.tolist(), abs=1e-6)
