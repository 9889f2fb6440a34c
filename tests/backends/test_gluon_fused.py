import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from d2l_ext import get_data_ch11, train_concise_ch11
from d2l_ext.errors import UserError

mx = pytest.importorskip("mxnet")
pytest.importorskip("d2l_ext.fused")
autograd, gluon = mx.autograd, mx.gluon


@pytest.fixture(params=["nd", "np"])
def arrays(request):
    """The array module, with Gluon in the matching mode."""
    with mx.util.np_shape(request.param == "np"), mx.util.np_array(request.param == "np"):
        yield getattr(mx, request.param)


class Fit:
    """A small convolutional network: inference leaves its weights in MKL-DNN's own layout."""

    def __init__(self, arrays, name, **settings):
        random = np.random.default_rng(0)
        self.net = gluon.nn.HybridSequential()
        self.net.add(gluon.nn.Conv2D(16, 3, in_channels=16), gluon.nn.Dense(2, in_units=64))
        self.net.initialize()
        self.params = list(self.net.collect_params().values())
        for p in self.params:
            p.set_data(arrays.array(random.normal(size=p.shape) / 10, dtype="float32"))
        self.x = arrays.array(random.normal(size=(4, 16, 4, 4)), dtype="float32")
        self.trainer = gluon.Trainer(self.params, name, settings)

    def steps(self, count):
        for _ in range(count):
            with autograd.record():
                loss = self.net(self.x) ** 2
            loss.backward()
            self.net(self.x)
            self.trainer.step(4)
        return np.concatenate([p.data().asnumpy().ravel() for p in self.params])


@pytest.mark.parametrize(
    "settings", [{}, {"rho": 0.95, "epsilon": 1e-4, "wd": 0.01, "clip_gradient": 0.1}]
)
def test_trainer_matches_gluons_own_adadelta(arrays, settings):
    expected = Fit(arrays, "adadelta", **settings).steps(5)
    assert_allclose(Fit(arrays, "fusedadadelta", **settings).steps(5), expected, atol=1e-6)


def test_trainer_honours_every_way_of_setting_the_rate(arrays):
    full = Fit(arrays, "fusedadadelta")
    start = full.steps(0)
    expected = start + (full.steps(1) - start) / 4
    given_rate = Fit(arrays, "fusedadadelta", learning_rate=0.25)
    schedule = mx.lr_scheduler.FactorScheduler(10, base_lr=0.25)
    scheduled = Fit(arrays, "fusedadadelta", lr_scheduler=schedule)
    set_later, multiplied = Fit(arrays, "fusedadadelta"), Fit(arrays, "fusedadadelta")
    set_later.trainer.set_learning_rate(0.25)
    multiplied.net.collect_params().setattr("lr_mult", 0.25)
    for fit in (given_rate, scheduled, set_later, multiplied):
        assert_allclose(fit.steps(1), expected, atol=1e-7)


def test_trainer_resumes_from_saved_states(arrays, tmp_path):
    first, second = Fit(arrays, "fusedadadelta", rho=0.5), Fit(arrays, "fusedadadelta")
    first.steps(3)
    first.trainer.save_states(str(tmp_path / "states"))
    first.net.save_parameters(str(tmp_path / "weights"))
    second.net.load_parameters(str(tmp_path / "weights"))
    second.trainer.load_states(str(tmp_path / "states"))
    assert_array_equal(second.steps(3), first.steps(3))


def test_updater_takes_float64_and_refuses_sparse_gradients():
    update = mx.optimizer.get_updater(mx.optimizer.create("fusedadadelta", rho=0.5, epsilon=1))
    weight = mx.nd.ones((2, 2), dtype="float64")
    update(0, 4 * weight, weight)
    assert_allclose(weight.asnumpy(), 1 - 4 / 3, rtol=1e-15)
    with pytest.raises(UserError, match=r"gradient 0 .*row_sparse"):
        update(0, weight.tostype("row_sparse"), weight)


def test_two_weights_may_share_a_gradient_but_one_may_not_come_twice():
    update = mx.optimizer.get_updater(mx.optimizer.create("fusedadadelta"))
    first, second, grad = (mx.nd.ones(3) for _ in range(3))
    update([0, 1], [grad, grad], [first, second])
    assert first[0].asscalar() == second[0].asscalar() < 1
    with pytest.raises(UserError, match="shares memory"):
        update([0, 1], [grad, grad], [first, first])


@pytest.mark.parametrize("epsilon", [-1, 0])
def test_refuses_an_epsilon_that_cannot_move(epsilon):
    with pytest.raises(UserError, match="epsilon must be"):
        mx.optimizer.create("fusedadadelta", epsilon=epsilon)


def test_the_concise_trainer_takes_the_name():
    data, _ = get_data_ch11(n=100)
    plain, fused = (
        train_concise_ch11(name, {"rho": 0.8}, data, plot=False).loss
        for name in ("adadelta", "fusedadadelta")
    )
    assert fused == pytest.approx(plain, abs=1e-6)


def test_an_import_registers_the_name_and_nothing_loads_numba():
    script = """
import sys, d2l_ext.fused, mxnet as mx
optimizer = mx.optimizer.create("fusedadadelta")
mx.optimizer.get_updater(optimizer)(0, mx.nd.ones(1), mx.nd.ones(1))
assert type(optimizer) is d2l_ext.fused.FusedAdaDelta and "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
