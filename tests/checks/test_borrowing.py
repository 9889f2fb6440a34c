"""A ready-made optimizer is noticed by what runs, whatever it is called."""

import contextlib
import functools
import sys

import pytest

from d2l_ext import closure
from d2l_ext.checks import CheckFailed, check_adadelta, own_work
from d2l_ext.rules.adadelta import adadelta as renamed
from d2l_ext.rules.adadelta import init_adadelta_states


def wrapped_in_try(params, states, hyperparams):
    with contextlib.suppress(BaseException):
        renamed(params, states, hyperparams)


def through_the_closure(params, states, hyperparams):
    for p, (s, u) in zip(params, states, strict=True):
        config = {"rho": hyperparams["rho"], "eps": 1e-5}
        closure.adadelta(lambda x: (0, x.grad), p, config, {"paramVariance": s, "accDelta": u})


def through_gluon(params, states, hyperparams):
    import mxnet as mx

    optimizer = mx.optimizer.AdaDelta(rho=hyperparams["rho"])
    for p, pair in zip(params, states, strict=True):
        p, g, *pair = (array.as_nd_ndarray() for array in (p, p.grad, *pair))
        optimizer.update(0, p, g, pair)


@pytest.mark.parametrize(
    "rule",
    [
        renamed,
        functools.partial(renamed),
        wrapped_in_try,
        through_the_closure,
        pytest.param(through_gluon, marks=pytest.mark.mxnet),
    ],
)
def test_a_borrowed_rule_is_right_but_is_not_own_work(rule):
    assert check_adadelta(rule, init_adadelta_states) is None
    with pytest.raises(CheckFailed, match=r"\nLikely mistake: borrowed rule\. "):
        check_adadelta(own_work(rule), init_adadelta_states)


def test_gluons_fused_operators_are_borrowed_too():
    mx = pytest.importorskip("mxnet")

    def step(x):
        return mx.nd.sgd_update(x, x, lr=0.1)

    with pytest.raises(CheckFailed, match="sgd_update"):
        own_work(step)(mx.nd.ones(2))


def test_a_students_function_may_have_any_name():
    def adadelta_update(x):
        return 2 * x

    assert own_work(adadelta_update)(3) == 6


def test_the_watch_ends_with_the_call():
    before = sys.gettrace()
    with pytest.raises(ZeroDivisionError):
        own_work(lambda: 1 / 0)()
    assert sys.gettrace() is before


def test_pytorchs_optimizers_are_borrowed():
    torch = pytest.importorskip("torch")
    with pytest.raises(CheckFailed, match="borrowed rule"):
        own_work(lambda: torch.optim.SGD([torch.ones(1)], lr=1))()


def test_loading_a_library_inside_an_answer_borrows_nothing(tmp_path, monkeypatch):
    (tmp_path / "torch/optim").mkdir(parents=True)
    (tmp_path / "torch/optim/lazily.py").write_text("def step(): pass\nstep()")
    monkeypatch.syspath_prepend(tmp_path / "torch/optim")
    library = own_work(lambda: __import__("lazily"))()
    with pytest.raises(CheckFailed, match="borrowed rule"):
        own_work(lambda: library.step())()
