import json
import subprocess
import sys
import zipfile

import pytest

from d2l_ext import get_data_ch11, train_ch11
from d2l_ext.resources import ROOT
from tools.site.assets import browser_files
from tools.site.embedding import cells_of
from tools.site.figures import FIGURES
from tools.site.live.answering import MOST_PRINTED, respond
from tools.site.live.experiments import RIVALS, shipped

BY_NAME = {figure.experiment: figure for figure in FIGURES}


def request(name, edit=("", ""), code=None, **settings):
    figure = BY_NAME[name]
    original = figure.code(cells_of(figure))
    assert edit[0] in original
    code = original.replace(*edit) if code is None else code
    return json.dumps({"experiment": name, "code": code, "settings": figure.settings | settings})


def ask(*arguments, **keywords):
    return json.loads(respond(request(*arguments, **keywords)))


def test_every_figure_runs_on_the_browsers_files_with_numpy_alone(tmp_path):
    with zipfile.ZipFile(tmp_path / "files.zip", "w") as archive:
        for file, name in browser_files().items():
            archive.write(file, name)
    with zipfile.ZipFile(tmp_path / "files.zip") as archive:
        archive.extractall(tmp_path)
    script = """if True:
        import json, sys, numpy
        standard = [p for p in sys.path if p.startswith(sys.base_prefix) and "-packages" not in p]
        sys.path[:] = [".", *standard]
        from tools.site.live.answering import respond
        print(json.dumps([json.loads(respond(line))["error"] for line in sys.stdin]))
    """
    requests = "\n".join(map(request, BY_NAME))
    errors = subprocess.check_output(
        [sys.executable, "-c", script], input=requests, cwd=tmp_path, text=True
    )
    assert json.loads(errors) == [None] * len(FIGURES)


@pytest.mark.parametrize("name", BY_NAME)
@pytest.mark.parametrize("end", [0, -1])
def test_every_slider_can_go_to_its_end(name, end):
    ends = {c.name: c.stops[end] for c in BY_NAME[name].controls if hasattr(c, "stops")}
    answer = ask(name, **ends)
    assert answer["error"] is None
    assert answer["panels"] and "nan" not in answer["report"]


def test_the_lesson_reports_the_trainers_loss_and_the_checks_verdict():
    run = train_ch11(*shipped("adadelta"), {"rho": 0.5, "eps": 1e-4}, *get_data_ch11(), plot=False)
    answer = ask("adadelta", rho=0.5, eps=1e-4)
    assert answer["panels"][0]["curves"][1]["y"] == pytest.approx(run.losses, abs=1e-5)
    assert f"{run.loss:.4f}" in answer["report"] and "passed" in answer["report"]


def test_the_effective_rate_is_that_of_the_edited_rule():
    answer = ask("adadelta", ("p -= lr * d", "p -= 0.03 * lr * g"))
    for weight in answer["panels"][-1]["curves"]:
        assert weight["y"] == pytest.approx([0.03] * 150, rel=0.05)


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (("u[:] =", "u ="), "Likely mistake"),
        (("p -= lr", "p += lr"), "ROSE"),
        (("p -= lr * d", "p -= 1e9 * lr * d"), "diverged"),
        (("p -= lr * d", "p = p - lr * d"), "in place"),
        (('hyperparams.get("eps", 1e-5)', "1e-8"), "never reads eps"),
        (("def adadelta(", "def renamed("), "passed"),
        (("g = p.grad", "g = p.grad; print('x' * 99)"), "Your code printed"),
    ],
)
def test_an_edit_is_explained(edit, said):
    report = ask("adadelta", edit)["report"]
    assert said in report and len(report) < MOST_PRINTED + 1000


@pytest.mark.parametrize(
    "wrong",
    ["p.grad + oops", "p.grad +", "p.grad ^ 2", 'hyperparams["beta"]', "__import__('sys').exit()"],
)
def test_an_error_points_to_the_readers_line(wrong):
    answer = ask("adadelta", ("g = p.grad", f"g = {wrong}"))
    code = json.loads(request("adadelta"))["code"].split("\n")
    assert code[answer["error"]["line"] - 1].strip() == "g = p.grad"
    assert wrong in answer["report"] and "Traceback" not in answer["report"]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("x = 1", "Define a rule"),
        ("import missing_library", "only NumPy"),
        ("from d2l_ext.rules.adadelta import *", 'hyperparams = {"rho"'),
    ],
)
def test_the_playground_says_what_is_missing(code, said):
    assert said in ask("race", code=code)["report"]


@pytest.mark.parametrize(
    "code",
    [
        "def f(ps, ss, hp):\n    for p in ps: p -= hp['lr'] * p.grad",
        "from d2l_ext.rules.sgd import sgd\ndef clip(x, low, high): return x",
    ],
)
def test_the_rule_is_found_under_any_names_and_among_helpers(code):
    rivals = {rival: rival == "sgd" for rival in RIVALS}
    answer = ask("race", code=code, lr=RIVALS["sgd"].rates["linear"], **rivals)
    _, theirs, mine = answer["panels"][0]["curves"]
    assert mine["y"] == theirs["y"]


@pytest.mark.parametrize("name", ["sgd", "adamw", "muon", "schedule_free"])
def test_a_rule_pasted_from_a_lesson_ties_with_the_shipped_one(name):
    code = (ROOT / "d2l_ext" / "rules" / f"{name}.py").read_text(encoding="utf-8")
    code = code.replace("from .", "from d2l_ext.rules.")
    rivals = {rival: rival == name for rival in RIVALS}
    answer = ask("race", code=code, lr=RIVALS[name].rates["linear"], **rivals)
    _, theirs, mine = answer["panels"][0]["curves"]
    assert mine["y"] == theirs["y"]


def test_only_two_epsilons_make_adadelta_ignore_the_parameters_scale():
    for method, same in {"Adadelta": False, "Adadelta, two ε": True}.items():
        _, scaled, usual = ask("scaled_parameters", c=100, method=method)["panels"][0]["curves"]
        assert (scaled["y"] == pytest.approx(usual["y"], abs=1e-4)) == same
