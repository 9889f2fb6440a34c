"""Scalars, other precisions, unused layers and batch norm, in the trainers and in `sweep`."""

import numpy as np
import pytest

from d2l_ext import backends, final, get_data_ch11, sweep, train_ch11, train_concise_ch11
from tests.export.table import RULES, flat

DATA = get_data_ch11(16, 64)[0]
FRAMEWORKS = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("torch", "mxnet")]


@pytest.fixture
def framework(request):
    if request.param == "torch":
        yield "torch"
    else:
        util = backends.get("mxnet").mx.util
        with util.np_shape(True), util.np_array(True):
            yield "mxnet"


def odd_network(framework, kind="float32"):
    """A learned scalar, and a layer that is never used."""
    if framework == "torch":
        torch = backends.get("torch").torch

        class Network(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.scale = torch.nn.Parameter(torch.tensor(1.0))
                self.used, self.unused = torch.nn.Linear(5, 1), torch.nn.Linear(2, 2, bias=False)
                torch.nn.init.ones_(self.unused.weight)

            def forward(self, x):
                return self.scale * self.used(x)

        return Network().to(getattr(torch, kind))
    mx = backends.get("mxnet").mx

    class Block(mx.gluon.Block):
        def __init__(self):
            super().__init__()
            self.scale = self.params.get("scale", shape=(), init=mx.init.Uniform())
            self.used = mx.gluon.nn.Dense(1, in_units=5)
            self.unused = mx.gluon.nn.Dense(
                2, in_units=2, use_bias=False, weight_initializer="ones"
            )

        def forward(self, x):
            return self.scale.data() * self.used(x)

    (net := Block()).initialize()
    backends.assign(net.scale.data(), np.array(1.0))
    net.cast(kind)
    return net


@pytest.mark.parametrize("framework", FRAMEWORKS, indirect=True)
@pytest.mark.parametrize("name", [name for name in RULES if name != "by_name"])
def test_a_scalar_trains_and_an_unused_layer_stays(framework, name):
    options = {"model": lambda: odd_network(framework), "plot": False, "record": ["gradients"]}
    history = train_ch11(*RULES[name], DATA, 5, **options)
    assert history.loss < history.losses[0]
    assert history.params[0].shape == ()
    assert flat(history.params[:1]) != 1
    assert list(flat(history.params[-1:])) == [1] * 4


@pytest.mark.parametrize(
    ("framework", "kind"),
    [
        *(pytest.param("torch", kind, marks=pytest.mark.torch) for kind in ("bfloat16", "float16")),
        *(pytest.param(*x.values, "float64", marks=x.marks) for x in FRAMEWORKS),
    ],
    indirect=["framework"],
)
@pytest.mark.parametrize("name", ["adamw", "adafactor", "prodigy", "schedule_free"])
def test_another_precision_trains_alike_in_the_trainer_and_a_sweep(framework, kind, name):
    usual = train_ch11(*RULES[name], DATA, 5, model=lambda: odd_network(framework), plot=False)
    model = {"model": lambda: odd_network(framework, kind)}
    history = train_ch11(*RULES[name], DATA, 5, plot=False, **model)
    assert history.loss == pytest.approx(usual.loss, rel=0.03)
    types = set(map(backends.type_of, backends.nested.arrays_in(history.states)))
    assert types == {"float64" if kind == "float64" else "float32"}
    assert final(sweep(*RULES[name], DATA, 5, **model)).loss[0] == pytest.approx(history.loss)


@pytest.mark.parametrize("framework", FRAMEWORKS, indirect=True)
def test_a_built_in_optimizer_leaves_an_unused_layer_too(framework):
    settings, model = {"learning_rate": 0.1, "wd": 0.5}, lambda: odd_network(framework)
    history = train_concise_ch11("sgd", settings, DATA, model=model, plot=False)
    assert list(flat(history.params[-1:])) == [1] * 4


@pytest.mark.parametrize("framework", FRAMEWORKS, indirect=True)
def test_schedule_frees_average_is_scored_with_its_own_batch_statistics(framework):
    def model():
        if framework == "torch":
            nn = backends.get("torch").torch.nn
            return nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.Linear(3, 1))
        nn = backends.get("mxnet").mx.gluon.nn
        (net := nn.HybridSequential()).add(
            nn.Dense(3), nn.BatchNorm(), nn.Dropout(0.5), nn.Dense(1)
        )
        net.hybridize()
        return net

    data, rule = get_data_ch11(100, 400)[0], RULES["schedule_free"]
    history = train_ch11(*rule, data, 5, 5, model=model, plot=False)
    weights, bias = map(backends.to_numpy, history.params[:2])
    hidden, norm = data.rows.values[:, :5] @ weights.T + bias, history.network[1]
    mean, variance = (
        flat([x if framework == "torch" else x.data()])
        for x in (norm.running_mean, norm.running_var)
    )
    assert mean == pytest.approx(hidden.mean(axis=0), abs=1e-4)
    assert variance == pytest.approx(hidden.var(axis=0), rel=0.03)
    rarely_scored = final(sweep(*rule, data, 5, 5, model=model, points=1))
    assert rarely_scored.loss[0] == pytest.approx(history.loss, rel=1e-5)


@pytest.mark.parametrize("framework", FRAMEWORKS[1:], indirect=True)
def test_statistics_that_training_leaves_alone_are_not_measured(framework):
    def model():
        nn = backends.get("mxnet").mx.gluon.nn
        (net := nn.Sequential()).add(nn.BatchNorm(momentum=1.0), nn.Dense(1))
        return net

    history = train_ch11(*RULES["schedule_free"], DATA, 5, model=model, plot=False)
    assert list(flat([history.network[0].running_var.data()])) == [1] * 5


@pytest.mark.torch
def test_a_layer_may_join_late_with_the_books_states_or_with_states_made_as_it_goes():
    nn = backends.get("torch").torch.nn

    class Growing(nn.Module):
        def __init__(self):
            super().__init__()
            self.late, self.early, self.steps = nn.Linear(5, 1), nn.Linear(5, 1), 0

        def forward(self, x):
            self.steps += self.training
            return self.early(x) + self.late(x) if self.steps > 3 else self.early(x)

    rule, init, settings = RULES["momentum"]

    def lazily(params, states, hyperparams):
        pairs = zip(params, states, strict=True)
        rule(params, [own.setdefault("v", 0 * p) for p, own in pairs], hyperparams)

    options = {"model": Growing, "plot": False, "record": ["states"]}
    usual = train_ch11(rule, init, settings, DATA, 5, **options)
    books = train_ch11(rule, init(5), settings, DATA, 5, **options)
    lazy = train_ch11(lazily, lambda params: [{} for _ in params], settings, DATA, 5, **options)
    assert books.loss == lazy.loss == usual.loss
    assert list(np.isnan(lazy.recorded["states"][1]["v"][:5, 0])) == [True] * 3 + [False] * 2
