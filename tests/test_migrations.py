import json

import pytest

from weaktag import migrations
from weaktag.errors import WeaktagError

NOTE = migrations.Format("note", (lambda old: {"words": old["text"].split()}, lambda old: {**old, "author": None}))


@pytest.mark.parametrize(
    "stored",
    [
        {"format": 1, "text": "a b"},
        {"format": 2, "words": ["a", "b"]},
        NOTE.stamp({"words": ["a", "b"], "author": None}),
    ],
)
def test_each_version_is_read_as_the_newest(stored, tmp_path):
    (tmp_path / "note").write_text(json.dumps({"kind": "note", **stored}), encoding="utf-8-sig")
    assert NOTE.read(tmp_path / "note") == {"kind": "note", "format": 3, "words": ["a", "b"], "author": None}


@pytest.mark.parametrize(
    "text",
    ["[]", '{"kind": "note', '{"kind": "other", "format": 9}', '{"kind": "note", "format": 0}', '{"kind": "note"}'],
)
def test_another_programs_file_is_not_of_the_kind(text, tmp_path):
    (tmp_path / "note").write_text(text)
    assert NOTE.read(tmp_path / "note") is None


@pytest.mark.parametrize(("version", "cause"), [(1, "is damaged"), (4, "is in format 4.*Upgrade weaktag")])
def test_a_file_that_cannot_be_upgraded_is_refused_by_name(version, cause):
    with pytest.raises(WeaktagError, match=f"my.json {cause}"):
        NOTE.upgrade({"kind": "note", "format": version}, "my.json")


def test_a_released_students_report_has_all_that_it_had(released):
    path = released("e37006e") / "export/onnx/student.json"
    assert migrations.STUDENT_REPORT.read(path) == migrations.STUDENT_REPORT.stamp(json.loads(path.read_bytes()))
