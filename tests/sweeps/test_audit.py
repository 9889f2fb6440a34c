"""Where a recording and a library could disagree, a sweep still gives `train_ch11`'s numbers."""

import itertools
import os

import numpy
import pytest

from d2l_ext import MLP, final, get_data_ch11, np, sweep
from d2l_ext.compiler import machine
from d2l_ext.rules.momentum import init_momentum_states
from d2l_ext.rules.sgd import sgd
from d2l_ext.sweeps.stacking import Stacking
from tests import planted_faults
from tests.generated_rules import EACH_SPELLING, generated
from tests.sweeps.test_exactness import DATA, RATES, ROUNDING, SINGLY, compare, stepping_along

GENERATED = int(os.getenv("GENERATED_RULES", 12))  # for each spelling


def stacks(capsys, rule, init=init_momentum_states, grid=RATES, model=MLP(3), **options):  # noqa: B008
    """Whether it did. Either way it must give the right numbers."""
    compare(lambda: rule, init, grid, model=model, within=ROUNDING, **options)
    print(said := capsys.readouterr().err)  # pytest shows it on a failure
    return SINGLY not in said


@pytest.mark.parametrize("seed", range(GENERATED))
@pytest.mark.parametrize("spelling", EACH_SPELLING)
def test_a_generated_rule_stacks_and_agrees(spelling, seed, capsys):
    grid, data = {"lr": [0.05], "k": [1, 2.5]}, get_data_ch11(20, 50)[0]
    model = MLP(2) if seed % 2 else None
    assert stacks(capsys, *generated(spelling, seed), grid, model, data=data)


@pytest.mark.parametrize("plant", planted_faults.FAULTS)
def test_the_audit_finds_a_fault_in_the_compiler(plant, monkeypatch, capsys):
    arguments = planted_faults.rule, init_momentum_states, {"lr": [0.1, 0.2]}, DATA, 5, 20
    right = final(sweep(*arguments)).loss.tolist()
    assert capsys.readouterr().err == ""
    plant(monkeypatch)
    monkeypatch.setattr(machine, "lowered", machine.lowered.__wrapped__)  # without its cache
    assert final(sweep(*arguments)).loss.tolist() == pytest.approx(right, rel=ROUNDING)
    assert "the compiled step and a step on real arrays disagree" in capsys.readouterr().err
    monkeypatch.setattr(Stacking, "audit", lambda *_: None)
    assert final(sweep(*arguments)).loss.tolist() != pytest.approx(right, rel=ROUNDING)


def test_states_are_matched_by_their_keys(capsys):
    def init(params):
        return [{"m": 0 * p, "v": 0 * p + 1} for p in params]

    def rule_taking(unpack):
        def rule(params, states, h):
            for i, p in enumerate(params):
                m, v = unpack(states[i])
                m, v = 0.9 * m + 0.1 * p.grad, 0.9 * v + 0.1 * p.grad**2
                p -= h["lr"] * m / np.sqrt(abs(v) + 1)
                states[i] = {"v": v, "m": m}

        return rule

    assert stacks(capsys, rule_taking(lambda state: (state["m"], state["v"])), init)
    assert stacks(capsys, rule_taking(lambda state: state.values()), init)


def test_states_that_the_first_step_makes(capsys):
    def rule(params, states, h):
        for i, p in enumerate(params):
            states[i] = 0.5 * states.get(i, 0) + p.grad
            p -= h["lr"] * states[i]

    assert stacks(capsys, rule, lambda params: {})


@pytest.mark.torch
def test_no_axes_mean_every_axis_to_pytorch_alone(capsys):
    import torch

    def rows(g):
        return tuple(range(1, g.ndim))

    for direction in (
        lambda g, s, h: g / (1 + torch.norm(g, dim=rows(g), keepdim=True)),
        lambda g, s, h: (
            g.clone() / (1 + (g * g).mean(rows(g), True) + g.abs().amax(dim=rows(g)).sum())
        ),
        lambda g, s, h: g.clone() / (1 + np.sum(g * g, axis=rows(g), keepdims=True)),
    ):
        assert stacks(capsys, stepping_along(direction)())


@pytest.mark.torch
@pytest.mark.parametrize("rebinds", [True, False])
def test_a_second_name_for_a_tensor(rebinds, capsys):
    def rule(params, states, h):
        for p, s in zip(params, states, strict=True):
            old = p.detach()
            if rebinds:
                p.data = p.data - h["lr"] * p.grad + s / 2
            else:
                p.data.sub_(h["lr"] * p.grad - s / 2)
            s.copy_(p - old)

    assert stacks(capsys, rule)


def test_overlapping_slices(capsys):
    def direction(g, s, h):
        s += g
        if len(s) > 1:
            s[1:] += s[:-1]
        return s / 9

    stacks(capsys, stepping_along(direction)(), model=None)


def lcg(g, s, h):
    h["x"] = (1103515245 * h.get("x", 7) + 12345) % 2**31
    return g * (h["x"] / 2**30)


def doubling(g, s, h):
    h["x"] = 3 * h.get("x", 1)
    return g * (h["x"] % 10) / 5


def test_whole_numbers_stay_exact(capsys):
    assert stacks(capsys, stepping_along(lcg)())
    assert stacks(
        capsys,
        stepping_along(lambda g, s, h: g * ((-h["t"]) // 3 % h["n"]) / 4)(),
        grid={"lr": [0.1], "n": [2, 5]},
    )
    assert not stacks(capsys, stepping_along(doubling)(), model=MLP([2, 2]))


@pytest.mark.parametrize("library", ["numpy", *EACH_SPELLING[2:]])
def test_each_librarys_own_clip_and_masks(library, monkeypatch, capsys):
    monkeypatch.setenv("D2L_EXT_BACKEND", library)
    crossed = stepping_along(lambda g, s, h: np.clip(g, h["low"], 0.05))()
    assert stacks(capsys, crossed, grid={"lr": [0.1], "low": [-0.05, 0.2]})

    def cautious(g, m, h):
        m[:] = 0.9 * m + g
        mask = (m * g > 0) * 1.0
        return m * mask / (mask.mean() + 1) + g * ((g > 0) * 0.5)

    assert stacks(capsys, stepping_along(cautious)())


def test_an_evaluated_at_that_writes(capsys):
    def rule(params, states, h):
        for p, s in zip(params, states, strict=True):
            p -= h["lr"] * (p.grad + s)

    def writing(params, states, h):
        for s in states:
            s += 0.1
        return params

    rule.evaluated_at = writing
    assert not stacks(capsys, rule)


def test_each_of_ten_arrays_is_clipped_by_its_own_norm(capsys):
    def clipped(g, s, h):
        norm = float(np.linalg.norm(g))
        return g * (0.3 / norm) if norm > 0.3 else g

    assert stacks(capsys, stepping_along(clipped)(), model=MLP([3] * 4))


def test_a_test_with_two_parts_on_each_array(capsys):
    def lamb(params, states, h):
        for p in params:
            size, length = np.linalg.norm(p), np.linalg.norm(p.grad)
            p -= h["lr"] * (1.0 if size == 0 or length == 0 else size / length) * p.grad

    assert stacks(capsys, lamb, None, {"lr": [0.01, 0.03]}, MLP([3] * 3))


def test_a_state_that_numpy_widens(capsys):
    def rule(params, states, h):
        for i, p in enumerate(params):
            states[i] = 0.5 * states[i] + numpy.where(p.grad > 0, 1.0, -1.0) * numpy.cos(h["lr"])
            p -= h["lr"] * 0.1 * states[i]

    assert stacks(capsys, rule, lambda params: [0 * p for p in params])


@pytest.mark.torch
def test_more_of_pytorchs_idiom(capsys):
    import torch

    def direction(g, s, h):
        torch.maximum(s, g.abs(), out=s)
        rows = g.reshape(-1).unsqueeze(0).mT.to(torch.float32)
        spread = rows.std() + g.var() if g.numel() > 1 else 0
        return g.clamp_min(-0.2) / (1 + s + g.norm(2) + spread)

    assert stacks(capsys, stepping_along(direction)())


@pytest.mark.parametrize("many", [0, 2, 3])
def test_branches_that_only_seem_independent(many, capsys):
    def rule(params, states, h):
        long = [1 if (p.grad**2).sum() > 0.02 else 0 for p in params]
        sgd(params, states, {"lr": h["lr"] / (4 if sum(long) == many else 1)})

    assert stacks(capsys, rule, None, model=MLP([3, 3]))


def test_only_the_start_of_one_runs_printing_is_shown(capsys):
    def rule(params, states, h):
        h["t"] = h.get("t", 0) + 1
        print(f"lr {h['lr']}, step {h['t']}")
        sgd(params, states, h)

    sweep(rule, None, RATES, DATA, 5, 100, seeds=range(3))
    out, err = capsys.readouterr()
    assert out.splitlines() == [f"lr 0.01, step {t + 1}" for t in range(out.count("\n"))]
    assert 10 < out.count("\n") < 100
    assert SINGLY in err
    assert "what one run printed" in err


@pytest.mark.parametrize("options", [{"seeds": itertools.count()}, {"points": 10**9}])
def test_the_limit_is_checked_before_memory_is_used(options):
    with pytest.raises(ValueError, match="limit"):
        sweep(sgd, None, {"lr": 0.1}, DATA, 5, 10**9, **options)
