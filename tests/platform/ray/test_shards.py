import pytest

from weaktag.errors import WeaktagError
from weaktag.platform.ray.shards.input import FileRead, Reading
from weaktag.platform.ray.shards.location import Location
from weaktag.platform.ray.shards.output import Labelled, ShardFolder


@pytest.fixture
def begin(tmp_path):
    (tmp_path / "in").mkdir()
    for name in "abc":
        (tmp_path / "in" / name).write_text("text")

    def begin():
        folder = ShardFolder(Location.of(tmp_path / "out"), "jsonl")
        folder.gone = folder.begin({"model": "one"}, Location.of(tmp_path / "in").listing())
        return folder

    return begin


def finish(folder, name, shards, documents=0):
    for number in range(shards):
        folder.add_shard(Labelled(name, number, b"{}\n"))
    folder.add_end(FileRead(name, shards, documents))


def test_after_a_kill_only_the_missing_shards_are_left(begin):
    folder = begin()
    finish(folder, "a", 2, documents=7)
    folder.add_shard(Labelled("b", 1, b"{}\n"))
    folder.add_end(FileRead("c", 1))  # The end of a file may arrive before its last shard.
    assert begin().unfinished(list("abc")) == [Reading("b", 7, frozenset({1})), Reading("c", None)]


def test_a_changed_file_loses_its_shards_and_so_do_files_with_documents(begin, tmp_path):
    folder = begin()
    for name, documents in (("a", 0), ("b", 0), ("c", 3)):
        finish(folder, name, 2, documents)
    assert begin().unfinished(list("abc")) == []
    (tmp_path / "in" / "a").write_text("other text")
    assert [reading.name for reading in begin().unfinished(list("abc"))] == ["a", "c"]
    (tmp_path / "in" / "b").unlink()
    assert begin().gone == {"b"}
    assert sorted(path.name for path in (tmp_path / "out").glob("*.jsonl")) == ["b-00000.jsonl", "b-00001.jsonl"]


def test_a_folder_with_other_files_is_refused(begin, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "a-00000.jsonl").write_text("mine")
    with pytest.raises(WeaktagError, match="holds other files"):
        begin()
    assert (tmp_path / "out" / "a-00000.jsonl").read_text() == "mine"
