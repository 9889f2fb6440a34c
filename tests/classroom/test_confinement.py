"""What code in the sandbox can see, and what it can leave for the next submission."""

import os
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell

from d2l_ext import resources
from d2l_ext.classroom.assignment import notebooks_of
from d2l_ext.classroom.course import Course
from d2l_ext.classroom.grading.examiner import Examiner, walls
from d2l_ext.classroom.releasing import HOMEWORK
from d2l_ext.classroom.restoring import restore
from d2l_ext.classroom.sandbox import bubblewrap
from d2l_ext.classroom.sandbox.limits import Limits
from d2l_ext.classroom.sandbox.pythons import python_at
from d2l_ext.cli import main
from tests.classroom import samples


@pytest.fixture(scope="module")
def sandbox(confinement, new_course):
    course = new_course()
    (course / "source/hw1/given").mkdir()
    (course / "source/hw1/given/a.txt").write_text("abc")
    (assignment,) = notebooks_of(Course.open(course), "hw1")

    def run(*sources):
        """Each cell's outputs, and why the run was stopped."""
        work = samples.filled(course)
        work.cells += map(new_code_cell, sources)
        notebook = restore(assignment, samples.as_bytes(work))
        examiner.examine(notebook, "ann", b"", model)
        return [
            c.outputs for c in notebook.cells[-len(sources) :]
        ], notebook.metadata.d2l_ext.stopped

    with closing(Examiner(assignment, Limits(20, 600), walls(assignment.course))) as examiner:
        model = examiner.rehearse()
        yield course, run


def printed(run):
    return "".join(output["text"] for output in run[0][0]).strip()


def raised(run):
    return run[0][0][0].ename


def test_the_package_its_data_and_the_assignments_files_are_there(sandbox):
    code = (
        "from d2l_ext import load_airfoil\nlen(load_airfoil().target), open('given/a.txt').read()"
    )
    assert printed(sandbox[1](code)) == "(1503, 'abc')"


def test_solutions_gradebook_and_tests_are_not(sandbox):
    course, run = sandbox
    secrets = [course / "source/hw1/hw1.ipynb", course / "gradebook.db", Path(__file__)]
    secrets += [HOMEWORK, resources.ROOT / "pyproject.toml"]
    assert all(path.exists() for path in secrets)
    code = f"import os\n[p for p in {list(map(str, secrets))} if os.path.exists(p)]"
    assert printed(run(code)) == "[]"


def test_the_home_folder_shows_only_the_way_to_python(sandbox):
    home = str(Path.home())
    code = f"import os\nprint(*os.listdir({home!r}) if os.path.isdir({home!r}) else (), sep='\\n')"
    needed = [
        Path(sys.base_prefix).resolve(),
        bubblewrap.PACKAGE,
        *python_at(sys.executable).libraries,
    ]
    ways = {path.relative_to(home).parts[0] for path in needed if path.is_relative_to(home)}
    assert set(printed(sandbox[1](code)).splitlines()) <= ways


def test_the_instructors_environment_is_not_passed_on(sandbox):
    assert "PYTEST_CURRENT_TEST" in os.environ
    assert "PYTEST" not in printed(sandbox[1]("import os\nprint(*os.environ)"))


def test_there_is_no_network(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        socket.create_connection(address).close()
        run = sandbox[1](f"import socket\nsocket.create_connection({address})")
    assert raised(run) == "ConnectionRefusedError"


def test_only_the_scratch_folder_is_writable(sandbox):
    folders = ["/", "/dev", "/usr/lib", str(bubblewrap.PACKAGE), str(resources.DATA), "."]
    code = f"import os\n[f for f in {folders} if os.access(f, os.W_OK)]"
    assert printed(sandbox[1](code)) == "['.']"


def test_no_file_process_or_name_outlives_a_submission(sandbox):
    leave = "import subprocess\nsubprocess.Popen(['sleep', '60'], start_new_session=True)"
    assert printed(sandbox[1](f"{leave}\nmine = open('mine', 'w').write('x')")) == ""
    look = "import os, psutil\nos.path.exists('mine'), len(psutil.pids()), 'mine' in globals()"
    assert printed(sandbox[1](look)) == "(False, 2, False)"


def test_the_server_is_closed_to_its_kernels(sandbox):
    assert raised(sandbox[1]("open('/proc/1/environ').read()")) == "PermissionError"


def test_a_sandbox_that_was_changed_is_replaced(sandbox):
    assert printed(sandbox[1]("import os\nos.chmod('.', 0o500)")) == ""
    assert printed(sandbox[1]("open('new', 'w').write('x')")) == "1"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("bytearray(2**40)", "memory limit"),
        ("for i in range(99):\n    open(str(i), 'wb').write(bytes(2**24))", "memory limit"),
        (
            "import subprocess\n[p.wait() for p in [subprocess.Popen(['sleep', '9']) "
            "for _ in range(40)]]",
            "processes",
        ),
    ],
)
def test_limits(sandbox, code, cause):
    outputs, stopped = sandbox[1]("1", code, "2")
    assert cause in (stopped or f"{outputs[1][0].ename} limit".replace("MemoryError", "memory"))
    assert outputs[0][0].text == "1\n"


def test_pictures_count_toward_the_output_limit(sandbox):
    picture = "display({'image/png': 'A' * 2_000_000}, raw=True)"
    assert "output limit" in sandbox[1](*[picture] * 20)[1]


def test_secrets_inside_a_visible_folder_are_covered(confinement, tmp_path, monkeypatch):
    """As the notebooks are in a wheel, and as a course or a download may be."""
    libraries = tmp_path / "site-packages"
    names = ["library.py", "bundled/data/a", "bundled/notebooks/b", "course/c", "download.zip"]
    for name in names:
        (libraries / name).parent.mkdir(parents=True, exist_ok=True)
        (libraries / name).write_text(name)
    python = replace(python_at(sys.executable), libraries=(libraries,))
    monkeypatch.setattr(resources, "ROOT", libraries / "bundled")
    monkeypatch.setattr(resources, "DATA", libraries / "bundled/data")
    monkeypatch.setattr(resources, "NOTEBOOKS", libraries / "bundled/notebooks")
    words = bubblewrap.command(python, [libraries / "course", libraries / "download.zip"])
    seen = subprocess.run(
        [*words, "/bin/cat", *(libraries / n for n in names)], capture_output=True
    )
    assert seen.stdout == b"library.pybundled/data/a"


def test_where_bubblewrap_is_blocked_the_remedy_is_named(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'uid map: Permission denied' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for word in ("Permission denied", "apparmor-profiles", "bwrap-userns-restrict"):
        assert word in bubblewrap.obstacle()


def test_without_bubblewrap_the_command_refuses_unless_told(course, tmp_path, monkeypatch, capsys):
    download = samples.make_folders(tmp_path / "class", {"ann": samples.right(course)})
    monkeypatch.setenv("PATH", str(tmp_path))
    command = ["grade", str(course), "hw1", str(download)]
    assert main(command) == 1
    assert "--unconfined" in capsys.readouterr().err
    assert not (course / "submitted").exists()
    assert main([*command, "--unconfined"]) == 0
    assert samples.table(course)[0]["score"] == "7"
