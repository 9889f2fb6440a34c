"""For every rule, `sweep` gives `train_ch11`'s numbers or an error that names the cause."""

import copy
import dataclasses
import functools
import inspect
import itertools
import math
import random
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy
import pytest

from d2l_ext import MLP, backends, final, get_data_ch11, np, sweep, train_ch11
from d2l_ext.rules.adadelta import adadelta, init_adadelta_states
from d2l_ext.rules.clipping import with_clipping
from d2l_ext.rules.momentum import init_momentum_states
from d2l_ext.rules.schedules import cosine, with_decay, with_warmup
from d2l_ext.rules.sgd import sgd

DATA, _ = get_data_ch11(25, 110)
RATES = {"lr": [0.01, 0.3]}
SINGLY = "one run at a time"
ROUNDING = 2e-6  # for a rule with a sum or a matrix product, which each library orders its own way


def compare(make_rule, init, grid, *, seeds=(2,), data=DATA, model=None, within=1e-12):
    """`make_rule` gives the rule afresh, as it was before any run."""
    runs = final(sweep(make_rule(), init, grid, data, 5, seeds=seeds, model=model))
    rows = (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))
    expected = [
        train_ch11(make_rule(), init, row, data, 5, seed=seed, plot=False, model=model).loss
        for row in rows
        for seed in seeds
    ]
    assert runs.loss.tolist() == pytest.approx(expected, rel=within, abs=within)
    return runs


def stepping_along(direction):
    def rule(params, states, hyperparams):
        hyperparams["t"] = hyperparams.get("t", 0) + 1
        for p, state in zip(params, states, strict=True):
            p[:] -= hyperparams["lr"] * direction(p.grad, state, hyperparams)

    return lambda: rule


@pytest.mark.parametrize("model", [None, MLP([6, 3])])
@pytest.mark.parametrize(
    ("name", "grid", "within"),
    [
        ("sgd", {"lr": [0.01, 0.1, 50.0]}, 1e-12),
        ("momentum", {"lr": [0.01], "momentum": [0.5, 0.9]}, 1e-12),
        ("adagrad", {"lr": [0.1, 1]}, 1e-12),
        ("rmsprop", {"lr": [0.3], "gamma": [0.5, 0.999]}, 1e-12),
        ("adadelta", {"rho": [0.9, 0.999], "eps": [1.0]}, 1e-12),
        ("adam", {"lr": [1.0], "beta2": [0.9, 0.999], "t": [1]}, 1e-12),
        ("adamw", {"lr": [0.1], "weight_decay": [0, 0.5]}, 1e-12),
        ("lion", {"lr": [0.01, 0.1]}, 1e-12),
        ("schedule_free", {"lr": [0.01, 0.1]}, 1e-12),
        ("dog", {"reps_rel": [1e-6, 0.1]}, ROUNDING),
        ("adafactor", {"lr": [0.01, 0.5]}, ROUNDING),
        ("muon", {"lr": [0.01, 0.1]}, ROUNDING),
        ("prodigy", {"lr": [0.5, 1]}, ROUNDING),
    ],
)
def test_every_shipped_rule_stacks(name, grid, within, model, capsys):
    module = import_module(f"d2l_ext.rules.{name}")
    rule, init = getattr(module, name), getattr(module, f"init_{name}_states")
    compare(lambda: rule, init, grid, model=model, within=within)
    assert capsys.readouterr().err == ""


def test_wrappers_stack_with_their_settings_swept(capsys):
    rule = with_clipping(with_warmup(with_decay(adadelta, cosine)))
    grid = {"rho": [0.9], "max_norm": [0.1, math.inf], "warmup_steps": [0, 4]}
    compare(lambda: rule, init_adadelta_states, grid, within=ROUNDING)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("model", [None, MLP(16)])
def test_a_long_run_is_equal_even_where_it_is_chaotic(model):
    grid, data = {"rho": [0.999], "eps": [1e-5, 1.0]}, get_data_ch11(20)[0]
    with backends.using("numpy"):
        compare(
            lambda: adadelta, init_adadelta_states, grid, seeds=range(3), data=data, model=model
        )


def slices(g, s, h):
    s[:1] += g[:1]
    s[-1:] = 0.5 * s[-1:]
    return g + 0.1 * s


@dataclasses.dataclass
class Fading:
    keep: float

    @property
    def lose(self):
        return 1 - self.keep

    def __call__(self, g, s, h):
        s[:] = self.keep * s + self.lose * g
        return s


def through_a_view(g, s, h):
    flat = s.reshape(-1)
    flat += 1
    return g / (1 + s)


def through_out(g, s, h):
    numpy.sqrt(g * g, out=s)
    return g / (s + 1)


STACKED = [
    lambda g, s, h: np.clip(g, -0.1, 0.1) + np.zeros_like(g),
    lambda g, s, h: np.where(g > 0, g, 0.5 * g) * np.where(g > 0.1, 1.2, 0.5),
    lambda g, s, h: (g > 0) * g + g * (g < -0.1) + (g == 0).astype("float32") * 0.5,
    lambda g, s, h: np.sign(g) * abs(g) ** 0.7 / h["t"] ** 0.5,
    lambda g, s, h: g / np.maximum(1, (g**2).mean()) / g.size,
    lambda g, s, h: g / (1 + np.linalg.norm(g)),
    lambda g, s, h: g / (1 + np.linalg.norm(g)) if h["t"] == 5 else g,
    lambda g, s, h: g if h["lr"] < 0.05 or h["t"] % 3 else g / 2,
    lambda g, s, h: g / max(0.2, abs(g).max()),
    lambda g, s, h: g * min(1, h["t"] / (30 * h["lr"])) * math.sqrt(h["lr"]),
    lambda g, s, h: g * 0.5 ** (h["t"] // 4) / float(1 + abs(g).sum()),
    lambda g, s, h: g + 0.1 * g.sum(axis=0) + 0.1 * g[0],
    lambda g, s, h: g + 0.1 * g[::-1] if g.ndim < 2 else g - 0.1 * g @ (g.T @ g),
    lambda g, s, h: g + (np.eye(g.size) @ g.reshape(-1)).reshape(g.shape) / 9,
    slices,
    through_a_view,
    through_out,
    lambda g, s, h: g * ~(g > 0.1) * math.isfinite(h["lr"]) * 2 ** -(h["t"] // 3),
    lambda g, s, h: g * np.where(g > 0, h["lr"], 2 * h["lr"]),
    lambda g, s, h: g * 0.5 ** int(h["t"] / 3) if h["t"] > 2 else 0,
    lambda g, s, h: g * np.isfinite(g) / (2 if (g > 0).all() else 1),
    lambda g, s, h: g * (1 - h["t"] / (2 * len(DATA))) * DATA.batch_size / 25,
    Fading(0.9),
    Fading(0.5).__call__,
]


@pytest.mark.parametrize("direction", STACKED)
def test_ordinary_operations_stack(direction, capsys):
    compare(stepping_along(direction), init_momentum_states, RATES, model=MLP(3), within=ROUNDING)
    assert capsys.readouterr().err == ""


def catching(g, s, h):
    try:
        return g * (1e-4 / (h["lr"] - 0.01))
    except ZeroDivisionError:
        return g


SINGLE = [
    catching,
    lambda g, s, h: g * math.log(h["t"] + 1, 2),
    lambda g, s, h: g if isinstance(h["lr"], float) else 0 * g,
    lambda g, s, h: g if hasattr(g, "dtype") else 0 * g,
    lambda g, s, h: g if f"{h['lr']}" == "0.3" else g / 2,
    lambda g, s, h: g if type(g).__name__ == "Symbol" else g / 2,
    lambda g, s, h: g if (h["lr"] > 0.1) is True else g / 2,
    lambda g, s, h: copy.copy(g) / 2,
    lambda g, s, h: g / numpy.abs(g.asnumpy()).max(),
    lambda g, s, h: g + np.random.normal(size=g.shape),
    lambda g, s, h: g * random.random(),
    lambda g, s, h: g / sum(range(1, 2 + int(10 * h["lr"]))),
]


@pytest.mark.parametrize("direction", SINGLE)
def test_anything_else_runs_singly_and_says_which_line(direction, capsys):
    compare(stepping_along(direction), init_momentum_states, RATES, seeds=[2, 3])
    said = capsys.readouterr().err
    assert said.count(SINGLY) == 1
    assert said.splitlines()[1].strip() in inspect.getsource(direction)


def test_only_the_runs_that_reach_an_unknown_path_go_singly(capsys):
    direction = stepping_along(lambda g, s, h: copy.copy(g) if h["lr"] > 1 else g)
    compare(direction, init_momentum_states, RATES)
    assert capsys.readouterr().err == ""
    compare(direction, init_momentum_states, {"lr": [0.1, 1.01]})
    assert SINGLY in capsys.readouterr().err


def test_an_error_in_some_runs_is_raised_as_train_ch11_raises_it():
    rule = stepping_along(lambda g, s, h: g * (1 / (h["t"] - h["at"])))()
    with pytest.raises(ZeroDivisionError):
        sweep(rule, init_momentum_states, {"lr": 0.01, "at": [0.5, 7]}, DATA, 5)


def test_an_assigned_gradient_is_used():
    def decaying(params, states, hyperparams):
        for p in params:
            p.grad = p.grad + hyperparams["decay"] * p
        sgd(params, states, hyperparams)

    runs = compare(lambda: decaying, None, {"lr": [0.1], "decay": [0, 1]})
    assert runs.loss[0] < runs.loss[1]


def test_the_sign_of_nan_follows_the_library():
    direction = stepping_along(lambda g, s, h: g + np.sign(np.sqrt(g)))
    compare(direction, init_momentum_states, RATES)


def test_settings_keep_their_own_types(capsys):
    def direction(g, state, h):
        return (np.sign(g) if h["kind"] == "sign" else g) * (h["scale"] or 1)

    grid = {"lr": [0.01, 0.02], "kind": ["sign", "plain"], "scale": [None, 0.5]}
    compare(stepping_along(direction), init_momentum_states, grid)
    assert capsys.readouterr().err == ""
    mixed = stepping_along(lambda g, s, h: g / len(str(h["lr"])))
    compare(mixed, init_momentum_states, {"lr": [1, 0.5]})


steps_so_far = 0


def counting_in_a_global():
    def rule(params, states, hyperparams):
        global steps_so_far
        steps_so_far += 1
        sgd(params, states, {"lr": hyperparams["lr"] / steps_so_far})

    globals()["steps_so_far"] = 0
    return rule


def counting_in_a_closure():
    t = 0

    def rule(params, states, hyperparams):
        nonlocal t
        t += 1
        sgd(params, states, {"lr": hyperparams["lr"] / t})

    return rule


def counting_in_a_default():
    def rule(params, states, hyperparams, seen=[]):  # noqa: B006
        seen.append(1)
        sgd(params, states, {"lr": hyperparams["lr"] / len(seen)})

    return rule


class CountingInSelf:
    t = 0

    def __call__(self, params, states, hyperparams):
        self.t += 1
        sgd(params, states, {"lr": hyperparams["lr"] / self.t})


def counting_in_a_class():
    class Counter(CountingInSelf):
        calls = 0

        def step(self, params, states, hyperparams):
            Counter.calls += 1
            super().__call__(params, states, {"lr": hyperparams["lr"] / Counter.calls})

    return functools.partial(Counter().step)


@pytest.mark.parametrize(
    "make_rule",
    [
        counting_in_a_global,
        counting_in_a_closure,
        counting_in_a_default,
        CountingInSelf,
        counting_in_a_class,
    ],
)
def test_each_run_has_its_own_counter(make_rule):
    assert compare(make_rule, None, {"lr": [0.3] * 3}).loss.nunique() == 1


def anchored_by_its_init():
    anchors = []

    def init(params):
        anchors[:] = [1 * p for p in params]

    def rule(params, states, hyperparams):
        for p, anchor in zip(params, anchors, strict=True):
            p -= hyperparams["lr"] * (p.grad + p - anchor)

    return rule, init


def rescaled_by_its_init():
    def init(params):
        for p in params:
            p *= 0.1

    return sgd, init


def with_a_coin_in_its_states():
    def rule(params, states, hyperparams):
        sgd(params, None, {"lr": hyperparams["lr"] / states["coin"]})

    return rule, lambda params: {"coin": 1 + (random.Random(random.random()).random() < 0.2)}


def with_a_constant_changed_on_another_path():
    scale = np.ones(1)

    def rule(params, states, hyperparams):
        hyperparams["t"] = hyperparams.get("t", 0) + 1
        if hyperparams["t"] % 1000 == 0:
            scale[:] *= 0.1
        sgd(params, None, {"lr": hyperparams["lr"] * scale})

    return rule, None


def remembering_in_grad():
    class Optimistic:
        grad = (0, 0, 0, 0)

        def __call__(self, params, states, hyperparams):
            for p, last in zip(params, self.grad, strict=True):
                p -= hyperparams["lr"] * (2 * p.grad - last)
            self.grad = [p.grad for p in params]

    return Optimistic(), None


def adding_to_a_numpy_scalar():
    def rule(params, states, hyperparams):
        for p in params:
            length = more = numpy.linalg.norm(p.grad)
            more += 1
            p -= hyperparams["lr"] * p.grad * length / more

    return rule, None


@pytest.mark.parametrize(
    "make",
    [
        anchored_by_its_init,
        rescaled_by_its_init,
        with_a_coin_in_its_states,
        with_a_constant_changed_on_another_path,
        remembering_in_grad,
        adding_to_a_numpy_scalar,
    ],
)
def test_memory_in_odd_places(make):
    options = {"data_iter": get_data_ch11(25, 50)[0], "feature_dim": 5, "model": MLP(3)}
    runs = final(sweep(*make(), {"lr": 0.1}, seeds=range(6), **options))
    alone = [train_ch11(*make(), {"lr": 0.1}, seed=s, plot=False, **options).loss for s in range(6)]
    assert runs.loss.tolist() == pytest.approx(alone, rel=ROUNDING)


def test_a_kept_gradient_is_not_overwritten(capsys):
    def optimistic(keep):
        def rule(params, states, hyperparams):
            for at, p in enumerate(params):
                p -= hyperparams["lr"] * (2 * p.grad - states[at])
                states[at] = keep(p.grad)

        return compare(lambda: rule, lambda d: list(init_momentum_states(d)), RATES).loss.tolist()

    assert optimistic(lambda g: g) == optimistic(lambda g: 1 * g)
    assert capsys.readouterr().err == ""


def test_memory_or_noise_that_cannot_be_given_to_each_run_is_an_error():
    rng, counter = numpy.random.default_rng(0), (t for t in range(1, 999))
    for direction, cause in [
        (lambda g, s, h: g * rng.random(), "generator of its own"),
        (lambda g, s, h: g / next(counter), "its own copy"),
        (lambda g, s, h: g * numpy.random.default_rng().random(), "two results"),
    ]:
        with pytest.raises(ValueError, match=cause):
            sweep(stepping_along(direction)(), init_momentum_states, RATES, DATA, 5, seeds=[0, 1])


def test_states_may_hold_numbers_and_follow_the_seed(capsys):
    def init(params):
        return {"t": 0, "anchors": [1 * p for p in params], "tilt": np.random.normal(size=1)}

    def rule(params, states, hyperparams):
        states["t"] += 1
        for p, anchor in zip(params, states["anchors"], strict=True):
            p -= hyperparams["lr"] * (p.grad + (p - anchor + states["tilt"]) / states["t"])

    compare(lambda: rule, init, RATES, seeds=range(3), model=MLP(2))
    assert capsys.readouterr().err == ""


@pytest.mark.mxnet
def test_mxnets_own_spelling_stacks_in_threads_and_leaves_mxnet_alone(capsys):
    import mxnet as mx
    from mxnet.numpy import sqrt

    before = dict(vars(mx.np))
    rule = stepping_along(lambda g, s, h: g / sqrt(mx.np.square(g) + 1))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: compare(rule, init_momentum_states, RATES), range(2)))
    assert (capsys.readouterr().err, vars(mx.np)) == ("", before)
    noisy = stepping_along(lambda g, s, h: g if mx.np.random.uniform() < 0.5 else 0 * g)
    compare(noisy, init_momentum_states, RATES, seeds=[0, 1])


@pytest.mark.torch
def test_pytorchs_own_spelling_stacks(capsys):
    import torch

    @torch.no_grad()
    def rule(params, states, hyperparams):
        for p, s in zip(params, states, strict=True):
            s.mul_(0.9).addcmul_(p.grad, p.grad, value=0.1)
            with torch.no_grad():
                p.data -= hyperparams["lr"] * p.grad / torch.sqrt(s + 1).clamp(max=1.1)
            p.data = p.data - 1e-3 * torch.max(p, s).view(p.shape) / (1 + s.norm(p=2))
            p.grad.data.zero_()

    compare(lambda: rule, init_momentum_states, RATES, model=MLP(3), within=ROUNDING)
    assert capsys.readouterr().err == ""
