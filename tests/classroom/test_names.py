"""The names read from a cell are those that running it binds and looks up."""

from hypothesis import given
from hypothesis import strategies as st

from d2l_ext.classroom.names import binds, uses

FORMS = [
    "{0} = {1}",
    "{0}, *{2} = {1}, {1}",
    "def {0}():\n    {2} = {1}",
    "class {0}:\n    {2} = 1",
    "import os.path as {0}",
    "from math import pi as {0}",
    "for {0} in [{1}]:\n    {2} = 1",
    "[{0} for {0} in [{1}]]",
    "if ({0} := {1}) or True:\n    {2} = 1",
]
NAMES = st.sampled_from("abcde")
LINES = st.builds(str.format, st.sampled_from(FORMS), NAMES, st.sampled_from("xyz"), NAMES)


class Watched(dict):
    def __missing__(self, name):
        self.setdefault("looked up", set()).add(name)
        return 1


@given(st.lists(LINES, max_size=6).map("\n".join))
def test_against_running_the_cell(source):
    exec(source, {}, names := Watched())
    assert names.pop("looked up", set()) <= uses(source)
    assert names.keys() == binds(source)


def test_magics_and_functions_that_run_later():
    source = "%%capture\n%time f(1)\nx = y\ng = lambda: z"
    assert binds(source) == {"x", "g"}
    assert {"f", "y", "z"} <= uses(source)
    assert {"y", "z"} & uses(source, later=True) == {"z"}
