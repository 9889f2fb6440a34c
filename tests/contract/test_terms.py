"""Right rules are neither refused nor misjudged, and a guess is named where it may be the cause."""

import copy
import importlib
import inspect
import sys
import types
import warnings

import numpy
import pytest

from d2l_ext import MLP, backends, declare, descend, final, get_data_ch11, np, sweep, train_ch11
from d2l_ext.contract import reading
from d2l_ext.rules import adadelta as adadelta_file
from d2l_ext.rules import schedules
from d2l_ext.rules.adadelta import adadelta, init_adadelta_states
from d2l_ext.rules.schedules import with_decay
from d2l_ext.rules.sgd import sgd

DATA, _ = get_data_ch11(25, 100)
INSTALLED = [name for name in backends.NAMES if backends.installed(name)]


def train(rule, states=None, hyperparams=None, data=DATA, epochs=2, **options):
    hyperparams = {"lr": 0.1} if hyperparams is None else hyperparams
    return train_ch11(rule, states, hyperparams, data, 5, epochs, plot=False, **options)


def library_of(*arguments, **options):
    return backends.of(train(*arguments, **options).params[0]).NAME


def in_a_cell(module, old="", new=""):
    names = {"__name__": "__main__"}
    exec(inspect.getsource(module).replace(old, new), names)
    return types.SimpleNamespace(**names)


@pytest.fixture
def install(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    (folder / "mine-1.0.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(folder)

    def installed(source):
        (folder / "mine.py").write_text(inspect.cleandoc(source))
        return importlib.import_module("mine")

    yield installed
    sys.modules.pop("mine", None)


@pytest.mark.parametrize("library", INSTALLED)
def test_a_rule_in_an_installed_package(library, install, capsys):
    mine = install(f"""
        {"from mxnet import np" if library == "mxnet" else f"import {library} as np"}
        def rule(params, states, h):
            for p in params:
                p -= h["lr"] * p.grad / np.sqrt(1 + p.grad**2)
    """)
    assert library_of(mine.rule) == library
    runs = final(sweep(mine.rule, None, {"lr": [0.1, 0.2]}, DATA, 5))
    assert runs.loss[0] == pytest.approx(train(mine.rule).loss, abs=1e-6)
    assert capsys.readouterr().err == ""


def test_each_run_has_its_own_copy_of_an_installed_packages_memory(install):
    mine = install("""
        steps = 0
        def count():
            global steps
            steps += 1
    """)

    def rule(params, states, h):
        mine.count()
        sgd(params, states, {"lr": h["lr"] / mine.steps})

    runs = final(sweep(rule, None, {"lr": [0.3] * 2}, DATA, 5))
    assert mine.steps == 0
    assert runs.loss.tolist() == [train(rule, None, {"lr": 0.3}).loss] * 2


def test_an_installed_package_that_cannot_be_copied_is_shared(install):
    mine = install("""
        stream = (None for _ in iter(int, 1))
        def log():
            next(stream)
    """)
    runs = final(sweep(lambda *given: (mine.log(), sgd(*given)), None, {"lr": 0.1}, DATA, 5))
    assert runs.loss[0] == train(sgd).loss


def test_copies_share_the_variables_that_the_originals_share():
    def make():
        t = 0

        def count():
            nonlocal t
            t += 1

        return lambda params, states, h: (count(), sgd(params, states, {"lr": h["lr"] / t}))

    assert final(sweep(make(), None, {"lr": 0.1}, DATA, 5)).loss[0] == train(make()).loss


@pytest.mark.parametrize(
    "derive",
    [
        lambda h: h | {"lr": 0.5},
        lambda h: {"lr": 0.5} | h,
        lambda h: {**h, "lr": 0.5},
        lambda h: dict(h, lr=0.5),
        lambda h: copy.deepcopy(h) | {"lr": 0.5},
        lambda h: h.copy() | {"lr": 0.5},
    ],
)
def test_a_setting_that_is_read_from_a_copy_is_read(derive):
    def rule(params, states, h):
        adadelta(params, states, derive(h))

    expected = train(adadelta, init_adadelta_states, {"rho": 0.9, "lr": 0.5}).loss
    assert train(rule, init_adadelta_states, {"rho": 0.9}).loss == expected
    assert final(sweep(rule, init_adadelta_states, {"rho": 0.9}, DATA, 5)).loss[0] == expected


def test_an_unread_setting_is_still_found_through_a_copy_unless_it_is_declared():
    def rule(params, states, h):
        sgd(params, states, h | {"lr": 0.1})

    with pytest.raises(ValueError, match=r"never read.*'late'.*declare"):
        train(rule, None, {"late": 1})
    stated = declare(settings=["late"])(rule)
    runs = final(sweep(stated, None, {"late": 1}, DATA, 5))
    assert runs.loss[0] == train(stated, None, {"late": 1}).loss == train(sgd).loss


@pytest.mark.parametrize("library", INSTALLED)
def test_the_arrays_in_hand_decide(library):
    def rule(params, states, h):
        log = types.SimpleNamespace(data=[])
        log.data.append(numpy.cos(0.1))
        sgd(params, states, h)

    assert library_of(rule, [backends.get(library).array([0])]) == library


@pytest.mark.parametrize("library", INSTALLED)
def test_a_rule_that_hands_its_arrays_to_numpy_gets_numpys(library):
    def rule(params, states, h):
        for p in params:
            p -= h["lr"] * numpy.sign(p.grad)

    assert library_of(rule, [backends.get(library).array([0])]) == "numpy"


@pytest.mark.parametrize("library", INSTALLED)
def test_numpy_on_a_later_path_is_not_missed(library):
    def clamp(x):
        return x

    def rule(params, states, h):
        h["t"] = h.get("t", 0) + 1
        for p in params:
            p -= clamp(p.grad) * (numpy.random.normal(size=p.shape) if h["t"] > 3 else 0.1)

    assert library_of(rule, [backends.get(library).array([0])], {}) == "numpy"


@pytest.mark.torch
def test_a_slip_is_shown_on_the_library_that_gets_furthest():
    def rule(params, states, h):
        params[0].data -= params[0].grad.detach().abs().sqr()

    with pytest.raises(AttributeError, match="'Tensor' object has no attribute 'sqr'"):
        train(rule)


def test_a_declaration_holds_on_a_class_on_its_call_and_through_a_wrapper():
    stated = declare(settings={"lr": (0, 0.01)})

    @stated
    class OnTheClass:
        def __call__(self, *given):
            sgd(*given)

    class OnTheCall:
        @stated
        def __call__(self, *given):
            sgd(*given)

    inner = stated(sgd)
    for rule in (OnTheClass(), OnTheCall(), stated(OnTheCall()), lambda *given: inner(*given)):
        assert train(rule, None, {"lr": 0.01}).loss == train(sgd, None, {"lr": 0.01}).loss
        with pytest.raises(ValueError, match="lr must be from"):
            train(rule)


def test_a_large_package_is_the_readers_only_if_it_holds_the_rule(install, monkeypatch, capsys):
    monkeypatch.setattr(reading, "_is_large", lambda package: True)
    monkeypatch.setattr(reading, "_with_a_rule", set())
    mine = install("""
        def half(x):
            return x / 2
        def rule(params, states, h):
            for p in params:
                p -= half(globals()["half"](h["lr"]) if h["lr"] > 1 else h["lr"]) * p.grad
    """)
    sweep(lambda p, s, h: sgd(p, s, {"lr": mine.half(h["lr"])}), None, {"lr": 0.1}, DATA, 5)
    assert "uses half" in capsys.readouterr().err
    sweep(mine.rule, None, {"lr": [0.1, 0.2]}, DATA, 5)
    assert capsys.readouterr().err == ""
    runs = final(sweep(mine.rule, None, {"lr": 1.2}, DATA, 5))
    assert runs.loss[0] == train(sgd, None, {"lr": 0.3}).loss


def test_an_unrelated_data_attribute_says_nothing():
    def rule(params, states, h):
        log = types.SimpleNamespace(data=[])
        log.data.append(params[0].asnumpy())
        sgd(params, states, h)

    assert library_of(rule) == backends.default().NAME


@pytest.mark.torch
def test_a_rule_on_tensors_may_use_numpy_for_its_numbers():
    import torch

    def rule(params, states, h):
        for p in params:
            p -= h["lr"] * numpy.cos(0.1) * p.grad / (1 + p.grad.norm())

    def books(params, states, h):
        for p in params:
            p.data -= h["lr"] * numpy.cos(0.1) * p.grad

    assert library_of(rule, model=lambda: torch.nn.Linear(5, 1)) == library_of(books) == "torch"


@pytest.mark.parametrize("library", INSTALLED)
def test_a_declared_library_is_taken_at_its_word(library):
    assert library_of(declare(library=library)(sgd), model=MLP(2)) == library
    assert not hasattr(sgd, "declared")


def test_an_error_that_may_come_from_the_guess_names_it():
    with pytest.raises(AttributeError, match=r"(?s)given numpy arrays, since.*declare\(library="):
        train(lambda params, *_: numpy.sign(params[0]).unsqueeze(0))


@pytest.mark.parametrize(
    ("init", "error", "shown", "form"),
    [
        (lambda weights: [np.zeros_lik(w) for w in weights], AttributeError, "zeros_lik", "params"),
        (lambda weights: [zeros(w) for w in weights], NameError, "zeros", "params"),  # noqa: F821
        (lambda params: [w.shap for w in params], AttributeError, "shap", "params"),
        (lambda d: [np.zero((d, 1))], AttributeError, "zero", "feature_dim"),
    ],
)
def test_a_slip_in_an_init_function_is_the_error_shown(init, error, shown, form):
    with pytest.raises(error, match=rf"(?s){shown}.*taken to need {form}"):
        train(sgd, init)


def test_a_declared_init_function_is_called_once_and_one_way():
    seen = []
    train(declare(init="params")(sgd), seen.append)
    assert [len(params) for params in seen] == [2]


@pytest.mark.parametrize("settings", [{"rho": 1}, {"rho": 0.9, "eps": 0}])
def test_an_edited_copy_keeps_its_ranges_unless_it_declares_others(settings):
    cell = in_a_cell(adadelta_file, "Scale each gradient", "Rescale every gradient")
    with pytest.raises(ValueError, match=r"(?s)must be.*taken for a copy"):
        train(cell.adadelta, init_adadelta_states, settings)
    train(declare(settings=["rho", "eps"])(cell.adadelta), init_adadelta_states, settings)


def test_declared_ranges_hold_in_the_trainers_and_in_sweeps():
    rule = declare(settings={"lr": (0, 0.5)})(sgd)
    with pytest.raises(ValueError, match=r"lr must be from 0 to 0\.5"):
        train(rule, None, {"lr": 0.6})
    with pytest.raises(ValueError, match=r"lr must be from 0 to 0\.5"):
        sweep(with_decay(rule), None, {"lr": [0.1, 0.6]}, DATA, 5)
    for wrong in ({"library": "jax"}, {"init": "weights"}, {"settings": {"lr": (1, 0)}}):
        with pytest.raises(ValueError, match="must be"):
            declare(**wrong)


def test_nan_from_the_rule_is_not_blamed_on_the_rate(capsys):
    def rule(params, states, h):
        h["t"] = h.get("t", 0) + 1
        for p in params:
            p -= h["lr"] * np.sqrt(p.grad**2 * (2.5 - h["t"]))

    assert train(rule, None, {"lr": 1e-9}).diverged
    said = capsys.readouterr().out
    assert "At step 3, the rule made NaN" in said
    assert "too long" not in said
    assert train(sgd, None, {"lr": 1e4}, epochs=9).diverged
    assert "too long" in capsys.readouterr().out


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("decay", [with_decay, in_a_cell(schedules).with_decay])
def test_a_schedule_follows_the_epochs_and_the_batch_size(decay):
    runs = final(sweep(decay(sgd), None, {"lr": 0.1, "batch_size": [7, 50]}, DATA, 5, 3))
    for size, steps, loss in zip((7, 50), (45, 6), runs.loss, strict=True):
        data, given = get_data_ch11(size, 100)[0], {"lr": 0.1, "total_steps": steps}
        assert train(decay(sgd), None, given, data, 3).loss == loss
        assert train(decay(sgd), None, None, data, 3).loss == loss
    walk = descend(decay(sgd), None, {"lr": 1}, lambda *_: (-1, 0), (0, 0), 4)
    assert numpy.diff(walk[:, 0]).tolist() == [1, 0.75, 0.5, 0.25]
    with pytest.raises(ValueError, match="total_steps must be above 0"):
        train(decay(sgd), None, {"lr": 0.1, "total_steps": 0})


def test_a_given_length_that_does_not_fit_the_run_is_pointed_out():
    with pytest.warns(UserWarning, match="total_steps is 5, but a run has 8 steps"):
        train(with_decay(sgd), None, {"lr": 0.1, "total_steps": 5})
    grid = {"lr": 0.1, "total_steps": 20, "batch_size": [10, 50]}
    with pytest.warns(UserWarning, match="a run has 4 steps, so its decay is cut short"):
        sweep(with_decay(sgd), None, grid, DATA, 5)
    with warnings.catch_warnings(action="error"):
        sweep(with_decay(sgd), None, grid | {"batch_size": 10}, DATA, 5)
