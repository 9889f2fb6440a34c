"""Names, and `by_name`, in the trainers and sweeps. tests/export has them in the exports."""

import numpy as np
import pytest

from d2l_ext import (
    MLP,
    as_torch_optimizer,
    backends,
    by_name,
    final,
    get_data_ch11,
    sweep,
    train_ch11,
)
from d2l_ext.rules.schedules import with_decay
from tests.export.table import flat, pair, plainly, values

DATA = get_data_ch11(16, 64)[0]
OPTIONS = {"model": MLP([4, 3]), "plot": False}


def test_each_parameter_moves_as_under_its_own_rule_with_its_own_settings():
    start, gradients = values(0), [values(step) for step in range(1, 6)]
    both = by_name((*pair("adam"), "p0"), (*pair("dog"), "p[12]"), pair("adam"))
    settings = {"lr": 0.1, "beta1": 0.5, "adam2.beta1": 0.7, "dog.lr_scale": 10, "reps_rel": 0.1}
    expected = [
        plainly(*pair(name), own, start[part], [each[part] for each in gradients])
        for name, own, part in [
            ("adam", {"lr": 0.1, "beta1": 0.5}, slice(0, 1)),
            ("dog", {"reps_rel": 0.1}, slice(1, 3)),
            ("adam", {"lr": 0.1, "beta1": 0.7}, slice(3, 4)),
        ]
    ]
    assert plainly(*both, settings, start, gradients) == pytest.approx(np.hstack(expected))


def test_a_sweep_stacks_it_and_agrees_with_the_trainer(capsys):
    rule, init = by_name((*pair("schedule_free"), "?3"), (*pair("adamw"), "b*"), pair("muon"))
    grid = {"lr": 0.05, "adamw.lr_scale": [0.5, 2], "adamw.weight_decay": 0.3}
    runs = final(sweep(with_decay(rule), init, grid, DATA, 5, model=OPTIONS["model"]))
    assert "one run at a time" not in str(capsys.readouterr())
    alone = [
        train_ch11(with_decay(rule), init, grid | {"adamw.lr_scale": x}, DATA, 5, **OPTIONS).loss
        for x in (0.5, 2)
    ]
    assert list(runs.loss) == pytest.approx(alone, rel=1e-4)
    assert alone[0] != pytest.approx(alone[1], rel=1e-3)


def weights_only(params, states, hyperparams):
    for p in params:
        p -= (hyperparams["lr"] if p.name.lower().startswith("w") else 0) * p.grad


def test_a_rule_reads_names_in_the_trainers_and_in_a_stack(capsys):
    history = train_ch11(weights_only, None, {"lr": 0.1}, DATA, 5, **OPTIONS)
    assert not flat(history.params[1::2]).any()
    runs = final(sweep(weights_only, None, {"lr": [0.1, 0.2]}, DATA, 5, model=OPTIONS["model"]))
    assert runs.loss[0] == pytest.approx(history.loss, rel=1e-5)
    assert "one run at a time" not in str(capsys.readouterr())


@pytest.mark.torch
def test_a_pytorch_optimizer_has_names_only_if_it_is_given_them():
    torch = backends.get("torch").torch
    net = torch.nn.Linear(2, 1)
    net(torch.ones(2)).backward()
    before = flat(net.parameters())
    as_torch_optimizer(weights_only, None, {"lr": 1}, net.named_parameters()).step()
    assert before - flat(net.parameters()) == pytest.approx([1, 1, 0])
    for rule in [(weights_only, None), by_name((*pair("sgd"), "bias"), pair("adam"))]:
        with pytest.raises(ValueError, match="named_parameters"):
            as_torch_optimizer(*rule, {"lr": 1}, net.parameters()).step()


@pytest.mark.parametrize(
    ("shares", "settings", "cause"),
    [
        ([(*pair("adam"), "head*"), pair("sgd")], {}, "'head.' fits no parameter.*W1"),
        ([(*pair("adam"), "W*")], {}, "no rule takes 'b1'"),
        ([(*pair("adam"), "W*"), pair("sgd")], {"adam.lr": 1}, "lr_scale"),
        ([(*pair("adam"), "W*"), pair("sgd")], {"sgd.beta1": 0.5}, "never read"),
        ([(*pair("adam"), "W*"), pair("sgd")], {"adam.beta1": 2}, "below 1"),
        ([pair("adam")[0], pair("sgd")], {}, "takes tuples"),
    ],
)
def test_a_slip_is_named(shares, settings, cause):
    with pytest.raises(ValueError, match=cause):
        train_ch11(*by_name(*shares), {"lr": 0.1} | settings, DATA, 5, **OPTIONS)
