import os
import shutil

import nbformat
import pytest

pytest.importorskip("nbgrader")

from d2l_ext.classroom.assignment import notebooks_of
from d2l_ext.classroom.course import Course
from d2l_ext.classroom.releasing import make_course
from tests.classroom import samples


@pytest.fixture(scope="session", autouse=True)
def one_environment():
    """So that no result depends on which others have been set up."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("D2L_EXT_PYTHONS", "")
        yield


@pytest.fixture(scope="session")
def shipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped")
    nbformat.write(samples.source_notebook(), folder / "hw1.ipynb")
    return folder


@pytest.fixture(scope="session")
def new_course(tmp_path_factory, shipped):
    """Makes courses that hold the tiny assignment."""
    first = tmp_path_factory.mktemp("first")
    list(make_course(first, shipped))
    return lambda: shutil.copytree(first, tmp_path_factory.mktemp("term") / "cours d'été")


@pytest.fixture
def course(new_course):
    return new_course()


@pytest.fixture
def assignment(course):
    return notebooks_of(Course.open(course), "hw1")[0]


@pytest.fixture(scope="session")
def confinement():
    if samples.OBSTACLE:
        verdict = pytest.fail if os.environ.get("CI") else pytest.skip
        verdict(f"confinement is not tested: {samples.OBSTACLE}")
