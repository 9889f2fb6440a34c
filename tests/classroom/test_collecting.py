"""From a download to submitted/. No code is run here."""

import os
import unicodedata
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbformat.v4 import new_code_cell, new_notebook

from d2l_ext.classroom.lms import downloads
from d2l_ext.classroom.lms.collecting import NO_STUDENT, USED, collect
from d2l_ext.classroom.lms.filenames import Sender, senders
from d2l_ext.classroom.lms.register import Register, _safe_id
from d2l_ext.errors import UserError
from tests.classroom import samples
from tests.classroom.samples import as_bytes, make_zip, right


@pytest.fixture
def take(assignment, tmp_path):
    """Collects a folder, or a zip of the given files; returns each file's outcome."""

    def take(files):
        download = make_zip(tmp_path / "d.zip", files) if isinstance(files, dict) else files
        return {f.file: f.outcome for f in collect([Register(assignment)], download)}

    return take


def submitted(course):
    return {p.parts[-3]: p.read_bytes() for p in course.glob("submitted/*/hw1/hw1.ipynb")}


def sender_of(name):
    entry = downloads.Entry(name, 0, 0, open)
    return senders([entry], zipped=True).get(entry)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("roerick_LATE_102_9002_hw1-1.ipynb", ("canvas", "roerick", "102", 9002, "", True)),
        ("müller_7_8_hw_1_2_final.ipynb", ("canvas", "müller", "7", 8)),
        ("roerick_102_text.html", ("canvas", "roerick", "102", 0)),
        ("LATE_anon_aB3x9_9002_hw1.ipynb", ("canvas", "anon_aB3x9", "", 9002, "", True)),
        ("submissions/roe_1_2_hw1.ipynb", ("canvas", "roe", "1", 2)),
        ("Rick Roe_102_assignsubmission_file_/hw1.ipynb", ("moodle", "Rick Roe", "102", 0)),
        ("Rick Roe_102_assignsubmission_file/a/hw1.ipynb", ("moodle", "Rick Roe", "102", 0)),
        ("Rick Roe_102_assignsubmission_file_hw_1_2_x.ipynb", ("moodle", "Rick Roe", "102", 0)),
        (
            "101-55 - Jane Doe - Sep 24, 2024 926 PM/hw1.ipynb",
            ("brightspace", "Jane Doe", "101", 202409242126),
        ),
        (
            "101-55 - Jo Doe - Roe - 3 October, 2024 1205 AM - hw1 - 2024.ipynb",
            ("brightspace", "Jo Doe - Roe", "101", 202410030005),
        ),
        ("student_1_102_9002_hw1.ipynb", ("canvas", "student_1", "102", 9002)),
        ("student_1_LATE_102_9002_hw1.ipynb", ("canvas", "student_1", "102", 9002, "", True)),
        ("roe_102_9002_20241234_hw1.ipynb", ("canvas", "roe", "102", 9002)),
        ("roe_7_9002_1_hw1.ipynb", ("canvas", "roe", "7", 9002)),
        (
            "Al Roe_102_assignsubmission_file_Al Roe_77_assignsubmission_file_hw1.ipynb",
            ("moodle", "Al Roe", "102", 0),
        ),
        (
            "123456-54321 - A00123456_Jane_Doe_Sep 24, 2024 926 PM_hw1.ipynb",
            ("brightspace", "Jane Doe", "123456", 202409242126, "A00123456"),
        ),
        (
            "123456-54321 - N0612345 - Jane Doe- Sep 24, 2024 11_55 AM - hw1.ipynb",
            ("brightspace", "Jane Doe", "123456", 202409241155, "N0612345"),
        ),
        (
            "1-5 - April May - May 2, 2024 12_05 PM/hw1.ipynb",
            ("brightspace", "April May", "1", 202405021205),
        ),
        ("ann_1_2_b/hw1.ipynb", ("folders", "ann_1_2_b", "", 0)),
    ],
)
def test_names(name, expected):
    assert sender_of(name) == Sender(*expected)


def test_the_rest_of_the_class_settles_an_ambiguous_name():
    names = ["roe_7_9002_20241234_hw1.ipynb", "doe_8_9003_hw1.ipynb"]
    found = senders([downloads.Entry(name, 0, 0, open) for name in names], zipped=True)
    assert [sender.number for sender in found.values()] == ["7", "8"]


@pytest.mark.parametrize(
    ("downloads", "counts"),
    [
        ([("new", 9), ("old", 8)], "new"),
        ([("old", 8), ("new", 8), ("old", 8)], "new"),
        ([("old", 7), ("new", 8), ("old", 9)], "old"),  # the student went back to it
    ],
)
def test_moodles_latest_download_counts_in_any_order(course, take, tmp_path, downloads, counts):
    for essay, day in downloads:
        entry = zipfile.ZipInfo("A_1_assignsubmission_file/hw1.ipynb", (2030, 1, day, 0, 0, 0))
        with zipfile.ZipFile(tmp_path / "moodle.zip", "w") as archive:
            archive.writestr(entry, as_bytes(right(course, why=essay)))
        (outcome,) = take(tmp_path / "moodle.zip").values()
    assert ("superseded" in outcome) == (essay != counts)
    assert submitted(course) == {"A_1": as_bytes(right(course, why=counts))}


@pytest.mark.parametrize("lms", ["canvas", "brightspace"])
def test_the_latest_attempt_counts_even_if_an_older_download_follows(course, take, lms):
    old, new = (
        samples.ENTRY[lms].format(name="a", number=1, attempt=n, file="x.ipynb") for n in (9, 10)
    )
    outcomes = take({new: right(course, why="new"), old: right(course, why="old")})
    assert outcomes == {new: USED, old: f"superseded by {new}"}
    assert "superseded" in take({old: right(course, why="old")})[old]
    assert submitted(course) == {"a_1": as_bytes(right(course, why="new"))}


def test_attempts_with_unreadable_dates_are_not_guessed_at(course, take):
    names = [f"1-5 - Jo - {day} févr. 2024 0926/hw1.ipynb" for day in (9, 10)]
    outcomes = take({name: right(course, why=name) for name in names})
    assert all("dates" in outcome for outcome in outcomes.values())
    assert not submitted(course)


def test_in_a_folder_the_newest_notebook_that_was_worked_on_counts(course, take, tmp_path):
    works = {
        "z.ipynb": right(course),
        "a.ipynb": right(course, why="!"),
        "hw1.ipynb": samples.filled(course),
    }
    for moment, (file, work) in enumerate(works.items()):
        samples.make_folders(tmp_path / "class", {"ann": work}, file)
        os.utime(tmp_path / "class/ann" / file, (moment, moment))
    assert take(tmp_path / "class")["ann/a.ipynb"] == USED


def test_every_file_has_an_outcome(course, take, tmp_path):
    packed = make_zip(tmp_path / "inner.zip", {"work/final.ipynb": right(course)}).read_bytes()
    expected = {
        "ann/renamed.ipynb.txt": (right(course), USED),
        "ann/.ipynb_checkpoints/hw1-checkpoint.ipynb": (right(course), "checkpoint"),
        "ann/notes.txt": (b"notes", "not a notebook"),
        "bo/hw1.ipynb": (new_notebook(cells=[new_code_cell("1")]), "not a copy of hw1"),
        "cy/hw1.pdf": (b"%PDF", "not a notebook"),
        "di/hw1.zip": (packed, "a zip"),
        "ed/hw1.ipynb": (b"", "empty"),
        "hw1.ipynb": (right(course), NO_STUDENT),
        "__MACOSX/ann/._hw1.ipynb": (b"", "system file"),
    }
    outcomes = take({name: content for name, (content, _) in expected.items()})
    assert outcomes.pop("di/hw1.zip/work/final.ipynb") == USED
    assert outcomes.keys() == expected.keys()
    assert all(expected[name][1] in outcome for name, outcome in outcomes.items())
    assert submitted(course).keys() == {"ann", "di"}


def test_students_with_nothing_to_run_still_get_a_row(course, tmp_path):
    download = samples.make_folders(tmp_path / "class", {"ann": b"{"})
    samples.make_folders(download, {"bo": b"%PDF"}, "hw1.pdf")
    (download / "cy").mkdir()
    (download / "hw1.ipynb").write_bytes(as_bytes(right(course)))
    rows = samples.grade(course, download)
    causes = {"ann": "corrupt", "bo": "hw1.pdf", "cy": "no file", "hw1.ipynb": "whose"}
    assert rows.keys() == causes.keys()
    for name, row in rows.items():
        assert (row["status"], row["score"]) == ("ungraded", "")
        assert causes[name] in row["reason"]


def test_an_accent_has_one_spelling(course, take, tmp_path):
    take({unicodedata.normalize("NFD", "Zoë/hw1.ipynb"): right(course)})
    unflagged = make_zip(tmp_path / "old.zip", {"ZoXX/hw1.ipynb": right(course)})
    unflagged.write_bytes(unflagged.read_bytes().replace(b"ZoXX", "Zoë".encode()))
    take(unflagged)
    assert submitted(course).keys() == {"Zoë"}


def test_a_zipped_class_folder_is_not_one_student(course, take):
    take({f"class/{name}/hw1.ipynb": right(course) for name in ("ann", "bo")})
    assert submitted(course).keys() == {"ann", "bo"}


def test_entries_cannot_leave_the_course(course, take, tmp_path):
    escapes = ["../../out/hw1.ipynb", f"{tmp_path}/out/hw1.ipynb", "ann/../../../out/hw1.ipynb"]
    outcomes = take(dict.fromkeys([*escapes, "ann/hw1.ipynb"], right(course)))
    assert all("leads out" in outcomes[name] for name in escapes)
    assert submitted(course).keys() == {"ann"}
    assert not list(tmp_path.parent.rglob("out"))


def test_a_link_to_the_solutions_is_not_followed(course, take, tmp_path):
    (tmp_path / "class/ann").mkdir(parents=True)
    (tmp_path / "class/ann/hw1.ipynb").symlink_to(course / "source/hw1/hw1.ipynb")
    assert "link" in take(tmp_path / "class")["ann/hw1.ipynb"]
    assert not submitted(course)


def test_an_oversized_zip_is_refused(course, take, tmp_path):
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ann/hw1.ipynb", bytes(2 * downloads.LARGEST_FILE + 1))
    with pytest.raises(UserError, match="too large"):
        take(tmp_path / "big.zip")
    assert not submitted(course)


def test_bad_downloads_are_named(course, take, tmp_path):
    whole = make_zip(tmp_path / "cut.zip", {"ann/hw1.ipynb": right(course)})
    whole.write_bytes(whole.read_bytes()[:-30])
    other = new_notebook(cells=[new_code_cell("1")])
    for download, cause in [
        (whole, "not a zip"),
        (tmp_path / "absent.zip", "does not exist"),
        ({"hw1.ipynb": right(course)}, "found no student"),
        ({"ann/hw2.ipynb": other, "bo/hw2.ipynb": other}, "no copy of hw1"),
    ]:
        with pytest.raises(UserError, match=cause):
            take(download)


def test_a_repair_outlasts_the_same_download_and_is_kept_after_a_new_one(course, take):
    take({"ann/hw1.ipynb": b"{"})
    path = course / "submitted/ann/hw1/hw1.ipynb"
    path.write_bytes(b"repaired")
    take({"ann/hw1.ipynb": b"{"})
    assert path.read_bytes() == b"repaired"
    take({"ann/hw1.ipynb": right(course)})
    assert path.read_bytes() == as_bytes(right(course))
    assert [kept.read_bytes() for kept in path.parent.glob("*.kept")] == [b"repaired"]


@given(st.lists(st.text("./\\*é a_", min_size=1, max_size=60), min_size=2, unique=True))
def test_ids_are_distinct_plain_folder_names(labels):
    ids = set(map(_safe_id, labels))
    assert len(ids) == len(labels)
    assert not any(set(key) & set("/\\*") or key.startswith(".") for key in ids)


def test_an_untouched_handout_never_replaces_work(course, take):
    handout = (course / "release/hw1/hw1.ipynb").read_bytes()
    outcomes = take({"roe_1_8_hw1.ipynb": as_bytes(right(course)), "roe_1_9_hw1.ipynb": handout})
    assert outcomes["roe_1_8_hw1.ipynb"] == USED
