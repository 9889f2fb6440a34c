"""The autograder's two scripts, in Gradescope's layout. Nothing is installed or downloaded."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from d2l_ext.classroom.course import Course
from d2l_ext.classroom.sandbox.pythons import python_at
from d2l_ext.cli import main
from tests.classroom import samples
from tests.classroom.samples import right

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Gradescope runs Linux")


def others_can_run_python():
    python = python_at(sys.executable)
    folders = [f for path in (python.program, *python.libraries) for f in path.parents]
    return all(folder.stat().st_mode & 1 for folder in folders)


@pytest.fixture(scope="module")
def image(new_course, shipped):
    """As Gradescope builds it, with this Python in place of those that `make grader` fetches."""
    course = new_course()
    assert main(["course", str(course), "--homework", str(shipped), "--gradescope", "hw1"]) == 0
    with tempfile.TemporaryDirectory() as folder:
        top, root = Path(folder), Path(folder, "autograder")
        top.chmod(0o755)
        shutil.unpack_archive(course / "gradescope/hw1.zip", root / "source")
        shutil.copy(root / "source/run_autograder", root)
        (root / "results").mkdir()
        python = f'PYTHONPATH={top}/opt exec {sys.executable} "${{@:2}}"'
        programs = {"bin/apt-get": "", "bin/python3": f'echo "$@" > {top}/made'}
        for name, script in (programs | {"opt/.venv/bin/python": python}).items():
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(f"#!/bin/bash\n{script}")
            (top / name).chmod(0o755)
        settings = {"D2L_EXT_HOME": f"{top}/opt", "PATH": f"{top}/bin:{os.environ['PATH']}"}
        subprocess.run(["bash", root / "source/setup.sh"], env=os.environ | settings, check=True)
        yield course, root, os.environ | settings


@pytest.fixture
def submit(image):
    if os.geteuid() or not others_can_run_python():
        pytest.skip("needs root, and a Python that another user can run")
    _, root, environment = image

    def run(files):
        shutil.rmtree(root / "submission", ignore_errors=True)
        for name, work in files.items():
            samples.make_folders(root, {"submission": work}, name)
        subprocess.run(["bash", "run_autograder"], cwd=root, env=environment, check=True)
        return json.loads((root / "results/results.json").read_text())

    return run


def test_the_zip_has_both_scripts_at_its_root_and_installs_no_secret(image):
    course, root, _ = image
    with zipfile.ZipFile(course / "gradescope/hw1.zip") as archive:
        for script in ("setup.sh", "run_autograder"):
            assert archive.getinfo(script).external_attr >> 16 & 0o111
            assert b"\r" not in archive.read(script)
        assert not any(Course.open(course).seed in archive.read(n) for n in archive.namelist())
    assert (root.parent / "made").read_text().split() == [f"{root.parent}/opt/make.py", "grader"]
    assert (root.parent / "opt/d2l_ext/classroom/gradescope.py").exists()
    assert not list((root.parent / "opt").rglob("*.ipynb"))


def test_a_student_gets_marks_and_hints(image, submit):
    results = submit({"hw1 (2).ipynb": right(image[0], sgd=samples.UPHILL), "notes.pdf": b"%PDF"})
    tests = results["tests"]
    marks = [(test["name"], test["score"], test["max_score"]) for test in tests]
    assert (results["score"], marks) == (3, [("Descent", 0, 4), ("Doubling", 3, 3)])
    assert "Likely mistake: wrong sign" in tests[0]["output"]
    assert results["output"] == "hw1 (2).ipynb: used\nnotes.pdf: not a notebook"
    assert results["output_format"] == results["test_output_format"] == "text"


@pytest.mark.parametrize(
    ("files", "told"),
    [
        ({"hw1.ipynb": b'{"cells": ['}, "corrupt file"),
        ({"hw1.pdf": b"%PDF"}, "No copy of hw1.ipynb"),
        ({"hw1.ipynb": "import absent\ndouble = lambda x: absent.f(x)"}, "needs absent"),
        ({"hw1.ipynb": "import os\nos._exit(1)"}, "the kernel died in cell double"),
        ({"hw1.ipynb": "def double(x:"}, "SyntaxError"),
    ],
)
def test_a_student_is_told_why_there_is_no_mark(image, submit, files, told):
    files = {n: right(image[0], double=x) if isinstance(x, str) else x for n, x in files.items()}
    results = submit(files)
    assert results["score"] <= 4
    assert told in json.dumps(results)


def test_the_students_code_reaches_no_secret_and_leaves_no_trace(image, submit):
    course, root, _ = image
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempts = [
            f"open('{root}/source/course/source/hw1/hw1.ipynb')",
            f"open('{root}/results/results.json', 'w')",
            f"open('{root.parent}/opt/d2l_ext/x.py', 'w')",
            "os.kill(os.getppid(), 0)",
            f"socket.create_connection({server.getsockname()})",
        ]
        answer = f"""import os, socket
def double(x):
    open("/tmp/{root.parent.name}.kept", "a").write(str(x))
def refused(code):
    try:
        eval(code)
    except PermissionError:
        return True
kept = os.path.exists("/tmp/{root.parent.name}.kept")
raise Exception([os.getuid() > 0, not kept, *map(refused, {attempts})])"""
        results = submit({"hw1.ipynb": right(course, double=answer)})
    assert f"Exception: {[True] * 7}" in results["tests"][1]["output"]
