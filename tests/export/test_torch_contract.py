"""What PyTorch asks of an optimizer, and what its users do to one."""

import copy
import pickle
import subprocess
import sys
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from d2l_ext import as_torch_optimizer, backends, declare
from d2l_ext.compiler.jit import Attempt
from d2l_ext.resources import ROOT
from d2l_ext.rules.clipping import with_clipping
from d2l_ext.rules.schedules import with_decay
from d2l_ext.rules.sgd import sgd
from tests.export.table import RULES, Torch, flat, pair, plainly, values

torch = pytest.importorskip("torch")
nn, optim = torch.nn, torch.optim
START, GRADIENTS = values(0), [values(step) for step in range(1, 7)]
TWINS = {
    "adamw": lambda params: optim.AdamW(params, 0.1, eps=1e-6, weight_decay=0.1),
    "momentum": lambda params: optim.SGD(params, 0.1, 0.5),
    "adadelta": lambda params: optim.Adadelta(params, eps=1e-3),
}


def twins(name, groups=lambda params: params):
    ours, theirs = Torch(RULES[name], START), Torch(RULES[name], START)
    ours.optimizer = as_torch_optimizer(*RULES[name], groups(ours.params))
    theirs.optimizer = TWINS[name](groups(theirs.params))
    return ours, theirs


def ones(*shapes, **options):
    return [nn.Parameter(torch.ones(shape, **options)) for shape in shapes]


def step(optimizer, gradient=1.0):
    for group in optimizer.param_groups:
        for p in group["params"]:
            p.grad = torch.zeros_like(p) + torch.tensor(gradient, dtype=p.dtype)
    optimizer.step()


@given(
    st.sampled_from(list(TWINS)),
    st.lists(st.lists(st.booleans(), min_size=4, max_size=4), min_size=6, max_size=6),
)
def test_any_pattern_of_missing_gradients_gives_pytorchs_own_result(name, present):
    gradients = [
        [g if is_there else None for g, is_there in zip(each, row, strict=True)]
        for each, row in zip(GRADIENTS, present, strict=True)
    ]
    ours, theirs = twins(name, lambda p: [{"params": p[:1], "lr": 0.03}, {"params": p[1:]}])
    assert ours.run(gradients) == pytest.approx(theirs.run(gradients), abs=1e-5)


def test_a_groups_decay_and_maximize_are_used_and_it_may_be_empty_or_have_a_label():
    ours, theirs = twins(
        "adamw",
        lambda p: [
            {"params": p[:2], "weight_decay": 0.7, "name": "body"},
            {"params": []},
            {"params": p[2:], "maximize": True, "lr": torch.tensor(0.2)},
        ],
    )
    assert ours.run(GRADIENTS) == pytest.approx(theirs.run(GRADIENTS), abs=1e-5)
    assert flat(p.grad for p in ours.params) == pytest.approx(flat(GRADIENTS[-1]))


@pytest.mark.parametrize("key", ["weight_decay", "betas", "nesterov", "differentiable"])
def test_a_groups_unread_setting_is_refused_before_anything_moves(key):
    params = ones(2)
    with pytest.raises(ValueError, match=f"never read.*'{key}'"):
        step(as_torch_optimizer(*RULES["adam"], [{"params": params, key: 0.5}]))
    assert params[0].tolist() == [1, 1]
    rule = declare(settings=[key])(RULES["adam"][0])
    step(as_torch_optimizer(rule, *RULES["adam"][1:], [{"params": params, key: 0.5}]))
    assert params[0].tolist() == pytest.approx([0.9, 0.9])


@pytest.mark.parametrize(
    "make",
    [
        lambda o: optim.lr_scheduler.OneCycleLR(o, 0.5, total_steps=8),
        lambda o: optim.lr_scheduler.CosineAnnealingLR(o, 6),
        lambda o: optim.swa_utils.SWALR(o, 0.01, anneal_epochs=3),
    ],
)
def test_schedulers_set_the_rate_and_the_momentum(make):
    runs = twins("momentum")
    for run in runs:
        scheduler = make(run.optimizer)
        for gradients in GRADIENTS:
            run.step(gradients)
            scheduler.step()
    assert flat(runs[0].params) == pytest.approx(flat(runs[1].params), abs=1e-5)


def test_a_schedule_follows_the_run_for_a_group_that_is_added_later():
    first, later = ones(1, 1)
    optimizer = as_torch_optimizer(with_decay(sgd), None, {"lr": 1, "total_steps": 4}, [first])
    step(optimizer), step(optimizer)
    optimizer.add_param_group({"params": [later]})
    step(optimizer)
    assert (first.item(), later.item()) == (1 - 1 - 0.75 - 0.5, 1 - 0.5)


def test_clipping_spans_the_groups_also_in_a_rule_that_cannot_be_compiled():
    def talking(params, states, hyperparams):
        print(end="")
        sgd(params, states, hyperparams)

    for rule in (sgd, talking):
        params = ones(2, 2, dtype=torch.float64)
        groups = [{"params": [p]} for p in params]
        step(as_torch_optimizer(with_clipping(rule), None, {"lr": 1, "max_norm": 0.01}, groups))
        assert np.linalg.norm(flat(params) - 1) == pytest.approx(0.01)


@pytest.mark.parametrize("name", ["dog", "prodigy"])
def test_there_is_one_distance_and_a_newcomer_does_not_upset_it(name):
    def distances(run):
        held = [x for x in run.optimizer.state.values() if "shared.1.0" in x]
        return len(held), {x["shared.1.0"].item() for x in held}

    run = Torch(RULES[name], [100 * x for x in START], groups=[0, 0, 1, 1], rates=(0.5, 1))
    run.run([[*each[:3], None] for each in GRADIENTS])
    count, (before,) = distances(run)
    run.run(GRADIENTS[:1])
    assert (count, distances(run)[0]) == (3, 4)
    assert before <= max(distances(run)[1]) == min(distances(run)[1]) < 2 * before


def test_a_rule_that_counts_its_parameters_or_makes_states_as_it_goes_sees_them_all():
    def by_depth(params, states, hyperparams):
        for at, p in enumerate(params):
            states[at] = hyperparams["fade"] * states.get(at, 0) + p.grad
            p -= (at + 1) / len(params) * states[at]

    params = ones(1, 1)
    groups = [{"params": params[:1]}, {"params": params[1:], "fade": 1.0}]
    optimizer = as_torch_optimizer(by_depth, lambda params: {}, {"fade": 0.5}, groups)
    step(optimizer), step(optimizer)
    assert flat(params).tolist() == [1 - (1 + 1.5) / 2, 1 - (1 + 2)]


def test_nothing_can_join_states_that_cannot_be_told_apart():
    def appending(params, states, hyperparams):
        states += [0 * p for p in params[len(states) :]]
        RULES["momentum"][0](params, states, hyperparams)

    optimizer = as_torch_optimizer(appending, lambda params: [], RULES["momentum"][2], ones(1, 1))
    step(optimizer)
    optimizer.add_param_group({"params": ones(1)})
    with pytest.raises(ValueError, match="no place for it"):
        step(optimizer)


def test_float16_neither_underflows_nor_loses_small_steps():
    (p,) = ones((2, 2), dtype=torch.float16)
    step(as_torch_optimizer(*pair("adafactor"), {"lr": 0.01}, [p]), [[0, 0], [1, 2]])
    assert flat([p]) == pytest.approx([1, 1, 0.990, 0.990], abs=5e-4)
    step(as_torch_optimizer(*pair("prodigy"), {"lr": 1}, [p]), 0)
    assert flat([p]) == pytest.approx([1, 1, 0.990, 0.990], abs=5e-4)
    (p,) = ones(2, dtype=torch.bfloat16)
    optimizer = as_torch_optimizer(sgd, None, {"lr": 2**-12}, [p])
    for count in range(64):
        p.data[0] = 0 if count == 63 else p.data[0]  # a change by hand is noticed
        step(optimizer)
    assert p.tolist() == [-(2**-12), 1 - 2**-6]
    assert copy.deepcopy(optimizer).state_dict()["state"][0]["float32"].dtype == torch.float32


def test_schedule_free_moves_float64_at_a_tiny_rate():
    (p,) = ones(1, dtype=torch.float64)
    step(as_torch_optimizer(*pair("schedule_free"), {"lr": 1e-8}, [p]))
    assert 1 - p.item() == pytest.approx(1e-8, rel=1e-4)


def test_complex_parameters_are_refused_and_sparse_gradients_are_pytorchs_sum():
    with pytest.raises(ValueError, match="complex64"):
        step(as_torch_optimizer(*RULES["adam"], ones(2, dtype=torch.complex64)))
    nets = [nn.Embedding.from_pretrained(torch.ones(4, 2), False, sparse=True) for _ in range(2)]
    ours = as_torch_optimizer(*pair("adagrad"), {"lr": 0.1, "eps": 1e-20}, nets[0].parameters())
    for net, optimizer in zip(nets, [ours, optim.Adagrad(nets[1].parameters(), 0.1)], strict=True):
        for rows in ([0, 0, 2], [1, 2]):
            optimizer.zero_grad()
            net(torch.tensor(rows)).square().sum().backward()
            optimizer.step()
    assert flat([nets[0].weight]) == pytest.approx(flat([nets[1].weight]))


@pytest.mark.parametrize("name", ["adam", "muon"])
def test_parameters_need_not_be_contiguous(name):
    run = Torch(RULES[name], START)
    for p in run.params:
        p.data = p.data.transpose(0, -1).contiguous().transpose(0, -1)
    assert run.run(GRADIENTS) == pytest.approx(plainly(*RULES[name], START, GRADIENTS), abs=2e-5)
    assert not run.params[0].is_contiguous()


def clear(run):
    run.optimizer.state.clear()


def forget_one(run):
    del run.optimizer.state[run.params[1]]


def restart_one(run):
    for value in filter(torch.is_tensor, (record := run.optimizer.state[run.params[1]]).values()):
        value.zero_()
    record["step"] *= 0


def transpose(run):
    run.params[2].data = run.params[2].data.transpose(0, 2)


def halve(run):
    for record in run.optimizer.state.values():
        record |= {k: x / 2 for k, x in record.items() if torch.is_tensor(x) and x.ndim}


def move(run):
    run.params[0].data = run.params[0].data.clamp(max=0.2)


@pytest.mark.parametrize("change", [clear, forget_one, restart_one, halve, move, transpose])
def test_the_state_can_be_changed_as_pytorchs_own_can(change):
    runs = twins("adamw")
    for run in runs:
        run.run(GRADIENTS[:3])
        change(run)
    assert runs[0].run(GRADIENTS[3:]) == pytest.approx(runs[1].run(GRADIENTS[3:]), abs=1e-5)
    ours, theirs = (run.optimizer.state[run.params[1]] for run in runs)
    assert ours["step"] == theirs["step"]
    assert flat([ours["state.1"]]) == pytest.approx(flat([theirs["exp_avg_sq"]]), rel=1e-4)


def test_hooks_run_and_a_closure_gives_its_loss():
    (p,), seen = ones(1), []
    optimizer = as_torch_optimizer(*RULES["adam"], [p])
    optimizer.register_step_post_hook(lambda o, *_: seen.append(o.state[p]["state.0"].item()))
    optimizer.register_load_state_dict_pre_hook(lambda o, saved: seen.append(len(saved["state"])))
    optimizer.register_load_state_dict_post_hook(lambda o: seen.append(o.state[p]["step"]))

    def closure():
        (loss := 3 * p.sum()).backward()
        return loss

    with torch.no_grad():
        assert optimizer.step(closure) == 3
    optimizer.load_state_dict(optimizer.state_dict())
    assert seen == pytest.approx([0.3, 1, 1])
    assert "lr: 0.1" in repr(optimizer)


@pytest.mark.parametrize("flattened", [False, True])
@pytest.mark.parametrize("name", ["prodigy", "by_name"])
def test_pytorchs_checkpoint_tools_and_pickle_resume_it(flattened, name):
    from torch.distributed.checkpoint import state_dict as tools

    run, resumed = (Torch(RULES[name], START) for _ in range(2))
    run.run(GRADIENTS[:3])
    net, other = (
        nn.ParameterDict({f"p{at}": p for at, p in enumerate(x.params)}) for x in (run, resumed)
    )
    options = tools.StateDictOptions(flatten_optimizer_state_dict=flattened)
    saved = tools.get_optimizer_state_dict(net, run.optimizer, options=options)
    tools.set_optimizer_state_dict(other, resumed.optimizer, saved, options=options)
    other.load_state_dict(net.state_dict())
    copied = copy.copy(run)
    copied.params, copied.optimizer = pickle.loads(pickle.dumps((run.params, run.optimizer)))
    for each in (run, resumed, copied):
        expected = plainly(*RULES[name], START, GRADIENTS)
        assert each.run(GRADIENTS[3:]) == pytest.approx(expected, abs=1e-5)


def test_another_optimizers_checkpoint_is_refused():
    ours, theirs = twins("adamw")
    ours.run(GRADIENTS), theirs.run(GRADIENTS)
    later = ours.optimizer.state_dict()
    later["param_groups"][0]["checkpoint_format"] += 1
    for saved in (theirs.optimizer.state_dict(), later):
        with pytest.raises(ValueError, match="another optimizer"):
            ours.optimizer.load_state_dict(saved)


def test_a_rule_that_counts_in_an_attribute_counts_once_and_is_refused_a_state_dict():
    class Slowing:
        t = 0

        def __call__(self, params, states, hyperparams):
            self.t += 1
            sgd(params, states, {"lr": 1 / self.t})

    params = ones(1, 1)
    optimizer = as_torch_optimizer(Slowing(), None, {}, [{"params": [p]} for p in params])
    step(optimizer), step(optimizer)
    assert flat(params).tolist() == [-0.5, -0.5]
    with pytest.raises(ValueError, match="memory outside"):
        optimizer.state_dict()
    step(again := copy.deepcopy(optimizer))
    assert again.param_groups[1]["params"][0].item() == pytest.approx(-0.5 - 1 / 3)


def test_eval_and_train_swap_the_average_in_also_for_a_frozen_group():
    run = Torch(RULES["schedule_free"], START, groups=[0, 0, 1, 1])
    run.optimizer.eval(), run.optimizer.train()
    y = run.run(GRADIENTS)
    x = flat(run.record(at)["state.1"] for at in range(4))
    run.params[0].requires_grad_(False), run.params[1].requires_grad_(False)
    run.optimizer.eval(), run.optimizer.eval()
    with run.optimizer.evaluating():
        pass
    assert list(flat(run.params)) == list(x) != list(y)
    with pytest.raises(ValueError, match=r"optimizer\.train\(\)"):
        run.step(GRADIENTS[0])
    run.optimizer.train(), run.optimizer.train()
    assert list(flat(run.params)) == list(y)


def test_weights_at_the_average_may_be_loaded_after_the_optimizer():
    run, resumed = (Torch(RULES["schedule_free"], START) for _ in range(2))
    y = run.run(GRADIENTS)
    with run.optimizer.evaluating():
        resumed.load(run.save())
        nn.ParameterList(resumed.params).load_state_dict(nn.ParameterList(run.params).state_dict())
    resumed.optimizer.zero_grad()
    assert list(flat(resumed.params)) == list(y)


@pytest.mark.parametrize("name", RULES)
def test_states_are_made_and_loaded_on_their_parameters_device(name, monkeypatch):
    """The meta device stands for a GPU: it cannot be mixed with the CPU. It reads as 0."""
    read = backends.to_numpy
    monkeypatch.setattr(
        backends, "to_numpy", lambda x: np.zeros(x.shape) if getattr(x, "is_meta", 0) else read(x)
    )
    run = Torch(RULES[name], START)
    run.run(GRADIENTS[:2])
    saved = run.optimizer.state_dict()
    for loads in (False, True):
        params = [(f"p{at}", nn.Parameter(p.to("meta"))) for at, p in enumerate(run.params)]
        optimizer = as_torch_optimizer(*RULES[name], params)
        optimizer.load_state_dict(saved) if loads else step(optimizer)
        with optimizer.evaluating():
            pass
        step(optimizer)
        assert all(x.is_meta for x in backends.nested.arrays_in(list(optimizer.state.values())))
        assert optimizer.state[params[0][1]]["step"] == 2 + loads


def test_apples_gpu_is_seeded_and_waited_for(monkeypatch):
    calls, backend = [], backends.get("torch")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    for name in ("get_rng_state", "manual_seed", "set_rng_state", "synchronize"):
        monkeypatch.setattr(torch.mps, name, lambda *_, name=name: calls.append(name))
    with backend.seeded(1):
        backend.wait()
    assert calls == ["get_rng_state", "manual_seed", "synchronize", "set_rng_state"]


@pytest.mark.parametrize("name", ["sgd", "adamw", "decay", "clipping"])
def test_a_step_allocates_nothing_of_the_parameters_size(name):
    run = Torch(RULES[name], [np.ones((500, 500))] * 2, groups=[0, 1])
    run.run([[np.ones((500, 500))] * 2] * 4)
    tracemalloc.start()
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        run.optimizer.step()
        peak = tracemalloc.get_traced_memory()[1] - before
    tracemalloc.stop()
    assert max(peak, *(event.cpu_memory_usage for event in profile.events())) < 100_000


@pytest.mark.parametrize("name", ["adamw", "adafactor", "muon", "prodigy"])
def test_large_arrays_agree_with_the_plain_rule_in_any_number_of_threads(name, monkeypatch):
    shapes = [(300, 700), (700, 260), (300,)]
    start, gradients = values(0, shapes), [values(step, shapes) for step in range(1, 4)]
    took, attempts, threads = Attempt.took, [], torch.get_num_threads()
    monkeypatch.setattr(Attempt, "took", lambda *a: attempts.append(took(*a)) or attempts[-1])
    for count in (1, threads):
        torch.set_num_threads(count)
        result = Torch(RULES[name], start).run(gradients)
        assert abs(result - plainly(*RULES[name], start, gradients)).max() < 1e-4
        assert all(attempts[-2:])


@pytest.mark.skipif(sys.platform != "linux", reason="not tried elsewhere")
def test_two_processes_under_ddp_train_as_one_and_shards_are_refused(tmp_path):
    command = [sys.executable, "-m", "tests.export.two_processes", str(tmp_path)]
    assert subprocess.run(command, cwd=ROOT, timeout=200).returncode == 0


def test_a_group_at_a_rate_of_zero_has_no_say_in_prodigys_distance():
    run = Torch(RULES["prodigy"], START, groups=[0, 0, 1, 1], rates=(1, 0))
    expected = plainly(*RULES["prodigy"], START[:2], [each[:2] for each in GRADIENTS])
    assert run.run(GRADIENTS) == pytest.approx(np.r_[expected, flat(START[2:])], abs=1e-5)


def test_one_group_of_a_rule_that_spans_them_may_maximize():
    run = Torch(RULES["prodigy"], START, groups=[0, 0, 1, 1])
    run.optimizer.param_groups[1]["maximize"] = True
    result = run.run([[a, b, -c, -d] for a, b, c, d in GRADIENTS])
    assert result == pytest.approx(plainly(*RULES["prodigy"], START, GRADIENTS), abs=1e-5)


def test_the_shared_states_outlast_the_first_parameters_record():
    run = Torch(RULES["prodigy"], START)
    run.run(GRADIENTS)
    distance = run.optimizer.state.pop(run.params[0])["shared.1.0"].item()
    run.run(GRADIENTS[:1])
    assert run.optimizer.state[run.params[0]]["shared.1.0"] >= distance > 0.03


def test_a_groups_flag_may_choose_code_that_only_its_parameters_can_take():
    def two_ways(params, states, hyperparams):
        for p in params:
            p -= torch.linalg.svdvals(p.grad)[0] if hyperparams["matrices"] else p.grad

    matrix, vector = ones((2, 2), 2)
    groups = [{"params": [vector]}, {"params": [matrix], "matrices": True}]
    step(as_torch_optimizer(two_ways, None, {"matrices": False}, groups))
    assert flat([matrix, vector]) == pytest.approx([-1] * 4 + [0] * 2)


def test_an_edit_inside_states_that_were_made_late_is_noticed():
    def late(params, states, hyperparams):
        for p, own in zip(params, states, strict=True):
            own.setdefault("sum", 0 * p).add_(p.grad)
            p -= own["sum"]

    (p,) = ones(1)
    optimizer = as_torch_optimizer(late, lambda params: [{} for _ in params], {}, [p])
    step(optimizer), step(optimizer), step(optimizer)
    optimizer.state[p]["state"]["sum"] = torch.zeros(1)
    step(optimizer)
    assert p.item() == 1 - (1 + 2 + 3) - 1


def test_parameters_in_one_memory_both_step_or_are_refused():
    for dtype in (torch.float32, torch.bfloat16):
        a, b = ones((2, 3), (3, 2), dtype=dtype)
        b.data = a.data.T
        with (
            pytest.raises(ValueError, match="shares memory")
            if dtype.itemsize == 2
            else nullcontext()
        ):
            step(as_torch_optimizer(sgd, None, {"lr": 1}, [a, b]))
            assert flat([a]).tolist() == [-1] * 6


def halving(params, states, hyperparams):
    sgd(params, states, hyperparams)
    hyperparams["lr"] /= 2


def test_a_rate_that_is_set_after_loading_goes_before_the_rules_own():
    (p,) = ones(1)
    step(optimizer := as_torch_optimizer(halving, None, {"lr": 1}, [p]))
    resumed = as_torch_optimizer(halving, None, {"lr": 1}, [p])
    resumed.load_state_dict(optimizer.state_dict())
    resumed.param_groups[0]["lr"] = 8
    step(resumed)
    assert p.item() == -8


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_keeps_a_rate_that_the_rule_has_changed(tmp_path):
    from torch.distributed import checkpoint
    from torch.distributed.checkpoint import state_dict as tools

    def start():
        net = nn.ParameterList(ones(1))
        return net, as_torch_optimizer(halving, None, {"lr": 1}, net.parameters())

    (net, optimizer), (other, resumed) = start(), start()
    step(optimizer)
    checkpoint.save(tools.get_optimizer_state_dict(net, optimizer), checkpoint_id=tmp_path)
    checkpoint.load(saved := tools.get_optimizer_state_dict(other, resumed), checkpoint_id=tmp_path)
    tools.set_optimizer_state_dict(other, resumed, saved)
    step(resumed)
    assert other[0].item() == 0.5
