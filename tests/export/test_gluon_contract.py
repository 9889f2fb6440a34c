"""What a `gluon.Trainer` asks of an optimizer."""

import copy

import pytest

from d2l_ext import as_gluon_optimizer, by_name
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


def test_a_new_multiplier_keeps_prodigys_distance():
    run = Gluon(RULES["prodigy"], START)
    run.run(GRADIENTS[:3])
    run.params[0].lr_mult = 1 - 1e-9
    expected = plainly(*RULES["prodigy"], START, GRADIENTS)
    assert run.run(GRADIENTS[3:]) == pytest.approx(expected, abs=1e-5)


def test_wd_mult_reaches_a_rule_inside_by_name():
    run = Gluon((*by_name(pair("adamw")), {"lr": 0.1, "adamw.weight_decay": 2}), START)
    run.params[0].wd_mult = 0
    expected = plainly(*RULES["adam"], START, GRADIENTS)
    assert run.run(GRADIENTS)[:6] == pytest.approx(expected[:6], abs=1e-5)


def test_going_back_to_a_checkpoint_takes_the_schedule_back():
    run = Gluon(
        as_gluon_optimizer(*ADAM, lr_scheduler=mx.lr_scheduler.FactorScheduler(2, 0.5)), START
    )
    run.run(GRADIENTS[:3])
    saved = run.save()
    run.run(GRADIENTS)
    run.load(saved)
    assert run.trainer.learning_rate == 0.05
    with pytest.raises(ValueError, match="lr_scheduler"):
        Gluon(ADAM, START).load(saved)


def test_states_stay_with_their_parameters_in_a_new_trainer_and_in_a_copy():
    run = Gluon(ADAM, START)
    run.run(GRADIENTS[:3])
    run.params = run.params[1:]
    run.trainer = mx.gluon.Trainer(run.params, run.optimizer)
    twin = copy.copy(run)
    twin.params, twin.trainer = copy.deepcopy((run.params, run.trainer))
    for p in twin.params:
        p._init_grad()
    for each in (run, twin):
        result = each.run([gradients[1:] for gradients in GRADIENTS[3:]])
        assert result == pytest.approx(plainly(*ADAM, START, GRADIENTS)[6:], abs=1e-5)


def test_a_gradient_on_the_second_context_alone_is_enough():
    class OnTwo(Gluon):
        contexts = 2

    run = OnTwo(RULES["sgd"], START)
    run.params[1].list_grad()[1][:], run.params[1].list_data()[1]._fresh_grad = 1, True
    run.trainer.step(1, ignore_stale_grad=True)
    assert flat(run.params[1].list_data()) == pytest.approx(flat([START[1] - 0.1] * 2))


def test_what_it_would_get_wrong_is_refused():
    first, second = Gluon(ADAM, START), Gluon(ADAM, START)
    mx.gluon.Trainer(second.params, first.optimizer)
    with pytest.raises(ValueError, match="newer Trainer"):
        first.step(GRADIENTS[0])
    second.optimizer.wd = 0.1
    with pytest.raises(ValueError, match="weight_decay in hyperparams"):
        second.step(GRADIENTS[0])

    class Unsummed(Gluon):
        contexts, options = 2, {"kvstore": None}

    (run := Unsummed(ADAM, START)).step(GRADIENTS[0])
    run.params[0].list_grad()[1][:] = 0
    with pytest.raises(ValueError, match="need a kvstore"):
        run.trainer.step(1, ignore_stale_grad=True)


def test_a_pattern_may_name_a_frozen_layer_and_another_trainer_is_left_alone():
    run = Gluon(RULES["by_name"], START)
    run.params[0].grad_req = "null"
    del run.params[0]
    run.run([each[1:] for each in GRADIENTS])
    other = mx.gluon.Trainer(run.params, "sgd", {"learning_rate": 1})
    run.load(run.save())
    before, run.trainer = flat(run.arrays()), other
    assert run.run([GRADIENTS[0][1:]]) == pytest.approx(before - flat(GRADIENTS[0][1:]), abs=1e-6)
