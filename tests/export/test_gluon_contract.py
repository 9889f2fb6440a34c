"""What a `gluon.Trainer` asks of an optimizer."""

import pytest

from d2l_ext import as_gluon_optimizer
from d2l_ext.rules.sgd import sgd
from tests.export.table import RULES, Gluon, flat, pair, plainly, values

mx = pytest.importorskip("mxnet")
START, GRADIENTS = values(0), [values(step) for step in range(1, 7)]
ADAM = *pair("adam"), {"lr": 0.1, "eps": 1e-12}


@pytest.mark.parametrize("options", [{}, {"update_on_kvstore": False}, {"kvstore": "local"}])
def test_two_contexts_train_and_resume_as_gluons_own_adam_does(options):
    class OnTwo(Gluon):
        contexts = 2

    OnTwo.options = options
    ours, theirs = OnTwo(ADAM, START), OnTwo(mx.optimizer.Adam(0.1, epsilon=1e-12), START)
    ours.run(GRADIENTS[:3])
    resumed = OnTwo(ADAM, [x.asnumpy() for x in ours.arrays()])
    resumed.load(ours.save())
    assert resumed.run(GRADIENTS[3:]) == pytest.approx(theirs.run(GRADIENTS), abs=1e-5)
    assert list(flat(p.list_data()[0] for p in resumed.params)) == list(flat(resumed.arrays()))


@pytest.mark.parametrize("name", RULES)
def test_every_rule_trains_on_two_contexts(name):
    class OnTwo(Gluon):
        contexts = 2

    expected = plainly(*RULES[name], START, GRADIENTS)
    assert OnTwo(RULES[name], START).run(GRADIENTS) == pytest.approx(expected, abs=2e-5)


def test_its_options_multipliers_and_freezing_work_as_for_gluons_own_adam():
    def run(make):
        schedule = mx.lr_scheduler.FactorScheduler(2, 0.5)
        options = {"clip_gradient": 0.3, "rescale_grad": 0.5, "multi_precision": True}
        driver = Gluon(make(lr_scheduler=schedule, **options), START)
        driver.run(GRADIENTS[:3])
        driver.params[0].lr_mult, driver.params[3].grad_req = 0.1, "null"
        frozen = driver.params.pop()
        return flat([driver.run([each[:3] for each in GRADIENTS[3:]]), frozen.data()])

    theirs = run(lambda **options: mx.optimizer.Adam(0.1, epsilon=1e-12, **options))
    assert run(lambda **o: as_gluon_optimizer(*ADAM, **o)) == pytest.approx(theirs, abs=1e-5)


def test_wd_mult_multiplies_the_rules_decay_and_wd_is_refused():
    run = Gluon(RULES["adamw"], START)
    run.params[0].wd_mult = 0
    result = run.run(GRADIENTS)
    assert result[:6] == pytest.approx(plainly(*RULES["adam"], START, GRADIENTS)[:6], abs=1e-5)
    assert result[6:] == pytest.approx(plainly(*RULES["adamw"], START, GRADIENTS)[6:], abs=1e-5)
    with pytest.raises(ValueError, match="go in hyperparams"):
        as_gluon_optimizer(*ADAM, wd=0.1)


def test_a_sparse_gradient_is_its_dense_sum():
    with mx.util.np_array(False), mx.util.np_shape(False):
        net = mx.gluon.nn.Embedding(3, 1, sparse_grad=True)
        net.initialize(mx.init.One())
        trainer = mx.gluon.Trainer(net.collect_params(), as_gluon_optimizer(*RULES["sgd"]))
        for rows in ([0, 0], [2]):
            with mx.autograd.record():
                loss = net(mx.nd.array(rows)).sum()
            loss.backward()
            trainer.step(1)
        assert flat([net.weight.data()]) == pytest.approx([0.8, 1, 0.9])


def test_a_rule_that_counts_in_an_attribute_is_saved_with_its_states(tmp_path):
    class Slowing:
        t = 0

        def __call__(self, params, states, hyperparams):
            self.t += 1
            sgd(params, states, {"lr": 1 / self.t})

    run = Gluon((Slowing(), None, {}), START)
    run.run(GRADIENTS[:3])
    resumed = Gluon((Slowing(), None, {}), [x.asnumpy() for x in run.arrays()])
    run.trainer.save_states(tmp_path / "states")
    resumed.trainer.load_states(tmp_path / "states")
    assert list(resumed.run(GRADIENTS[3:])) == list(run.run(GRADIENTS[3:]))
