import json
import os
import signal
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

import pytest
import ray
from pyarrow import fs

from weaktag.datasets.files import ReadOptions, read_records, write_records
from weaktag.errors import WeaktagError
from weaktag.platform.ray import shards, tagging
from weaktag.platform.ray.session import Capacity, Machine

RAY = ("--runner", "ray")
LABEL = ("label", "--dictionary", "terms.tsv")
ON_RAY = (*LABEL, "in", *RAY, "-o", "out")
SENTENCE = "We ate apple pie in Oslo that night.\n"
DOCUMENTS = "-DOCSTART- O\n\nOslo O\nslept O\n\nIt O\nwoke O\n\n" * 30


@pytest.fixture(autouse=True)
def small_shards_and_an_input(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_WORDS", 100)
    monkeypatch.chdir(tmp_path)
    Path("terms.tsv").write_text("Oslo\tLOC\napple pie\tFOOD\n")
    Path("in").mkdir()
    Path("in/a.txt").write_text(SENTENCE * 30)


class InThisProcess:
    """The pipeline's own steps without Ray Data. After `most` results comes Ctrl-C."""

    most = None

    def __call__(self, labeller, source, left, size, folder):
        self.labeller = labeller
        items = (item for file in left for item in source.shards(file))
        yield from map(tagging._Worker(labeller.load, folder).labelled, islice(items, self.most))
        if self.most is not None:
            raise KeyboardInterrupt


@pytest.fixture
def pipeline(monkeypatch):
    monkeypatch.setattr(tagging, "ray_session", nullcontext)
    monkeypatch.setattr(tagging, "_results", pipeline := InThisProcess())
    return pipeline


@pytest.fixture
def stored(released, tmp_path):
    """A folder with the tagger `run` and its export `export-crf`."""
    folder = released("e37006e")
    os.chdir(tmp_path)
    return folder


def times(folder="out"):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).glob("*.jsonl")}


def records():
    return [json.loads(line) for name in sorted(times()) for line in Path("out", name).read_text().splitlines()]


def test_an_abbreviation_holds_in_the_later_shards_of_its_document(pipeline, command):
    Path("terms.tsv").write_text("term\ttype\tid\nNew York\tLOC\tQ60\nNY\tLOC\tQ1384\n")
    uses = "NY O\nslept O\n\n" * 50
    Path("in/a.txt").unlink()
    Path("in/a.conll").write_text(f"-DOCSTART- O\n\nNew O\nYork O\n( O\nNY O\n) O\n\n{uses}-DOCSTART- O\n\n{uses}")
    assert command(*ON_RAY).code == 0
    assert len(times()) > 2
    assert records() == command(*LABEL, "in").records
    assert [span["id"] for record in records() for span in record["spans"]] == ["Q60"] * 52 + ["Q1384"] * 50


def test_tag_sends_its_dictionaries_to_the_workers_and_does_not_resume_with_others(pipeline, command, refusal, stored):
    tag = ("tag", stored / "export-crf", "in", "--dictionary", "terms.tsv", "--pattern", "TIME=that night")
    assert command(*tag, *RAY, "-o", "out").code == 0
    assert [span["label"] for span in records()[-1]["spans"][-3:]] == ["FOOD", "LOC", "TIME"]
    Path("terms.tsv").write_text("Oslo\tO\n")
    assert "--dictionary" in refusal(*tag, *RAY, "-o", "out")


def test_tag_from_s3_to_s3_gives_the_local_records(ray_cluster, command, stored, toy, s3_uri):
    model = stored / "export-crf"
    write_records(toy.dev.records(), "in/b.parquet")
    source, output, inside = map(s3_uri, ("in", "out", "in/out"))
    (bucket, prefix), disk = fs.FileSystem.from_uri(s3_uri("")), fs.LocalFileSystem()
    fs.copy_files("in", f"{prefix}/in", disk, bucket)

    refused = command("tag", model, source, *RAY, "-o", inside)
    assert "would become part of the input" in refused.err
    ended = command("tag", model, source, *RAY, "-o", output, "--to", "parquet")
    assert ended.code == 0
    assert "hunter2" not in refused.err + ended.err
    assert not [actor for actor in ray.util.list_named_actors(all_namespaces=True) if "usage" in str(actor).lower()]
    Path("out").mkdir()
    fs.copy_files(f"{prefix}/out", str(Path("out").resolve()), bucket, disk)
    assert len(list(Path("out").glob("b.parquet-*.parquet"))) > 1
    local, joined = command("tag", model, "in").records, command("convert", "out").records
    scores = [[span.pop("score") for record in side for span in record["spans"]] for side in (local, joined)]
    assert scores[0]
    assert joined == local
    assert scores[1] == pytest.approx(scores[0], abs=0.02)  # Other batches round otherwise.


def test_a_shard_that_keeps_killing_its_worker_is_given_up(ray_cluster, tmp_path, monkeypatch):
    def die():
        with (tmp_path / "attempts").open("a") as file:
            file.write("x")
        os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(tagging, "ATTEMPTS", 2)
    monkeypatch.setattr(tagging, "_pool", lambda *arguments, **options: (1, 0))
    Path("one.txt").write_text(SENTENCE)
    labeller = tagging._Labeller(load=die, identity={}, files=[])
    with pytest.raises(WeaktagError, match=r"gave up on a shard after 2 attempts.*memory"):
        tagging._write_shards(labeller, "one.txt", "out", ReadOptions(), None, keep_labels=False)
    assert Path("attempts").read_text() == "xx"


def test_ray_data_accepts_the_pipeline_for_gpus(ray_cluster, command, monkeypatch):
    monkeypatch.setattr(tagging, "_pool", lambda *arguments, **options: (1, 1))
    monkeypatch.setattr("ray.data.Dataset.iter_batches", lambda *arguments, **options: ())
    assert "Starting up to 1 worker on GPUs" in command(*ON_RAY).err


@pytest.mark.parametrize(("model", "workers_and_gpus"), [("run", (2, 1)), ("export-crf", (8, 0))])
def test_a_tagger_takes_the_gpus_and_an_export_the_cores(command, stored, pipeline, model, workers_and_gpus):
    assert command("tag", stored / model, "in", *RAY, "-o", "out").code == 0
    cluster = Capacity((Machine(4, 1, 16e9),) * 2, Machine(8, 2))
    assert tagging._pool(pipeline.labeller, cluster, shards=100) == workers_and_gpus
    assert len(records()) == 30


def test_label_gives_the_local_records_and_goes_on_after_a_bad_one(command, refusal, pipeline):
    Path("in/more").mkdir()
    lines = [json.dumps({"id": n, "text": f"Apple pie {n} in Oslo.", "about": {"n": [n]}}) for n in range(40)]
    Path("in/b.jsonl").write_text("\n".join([*lines[:30], "{oops", *lines[30:]]))
    write_records(read_records("in/a.txt"), "in/more/c.parquet")
    for name in ("d.conll", "e.conll"):
        Path("in/more", name).write_text(DOCUMENTS)

    error = refusal(*ON_RAY)
    assert "in/b.jsonl, line 31: not valid JSON" in error
    assert "Not finished: 3 of 5 files" in error
    finished = {name: time for name, time in times().items() if name.startswith(("a.txt", "more%2Fc"))}
    assert len(finished) == 6

    Path("in/b.jsonl").write_text("\n".join(lines[::-1]))
    assert command(*ON_RAY).code == 0
    assert finished.items() <= times().items()
    local = command(*LABEL, "in").records
    assert local[-1]["document"] == 59
    assert records() == local


def test_the_same_command_after_ctrl_c_writes_only_what_is_missing(command, pipeline):
    Path("in/b.jsonl").write_text((json.dumps({"text": SENTENCE}) + "\n") * 20)
    pipeline.most = 3
    command(*ON_RAY, "--record", "paragraph")
    before = times()
    assert sorted(before) == ["a.txt-00000.jsonl", "b.jsonl-00000.jsonl"]
    pipeline.most = None
    assert command(*ON_RAY, "--record", "paragraph").code == 0
    assert before.items() < times().items()
    assert records() == command(*LABEL, "in", "--record", "paragraph").records


def test_a_shard_that_was_lost_after_its_file_was_read_is_written_again(command, pipeline):
    command(*ON_RAY)
    Path("out/a.txt-00001.jsonl").unlink()
    before = times()
    command(*ON_RAY)
    assert before.items() < times().items()
    assert records() == command(*LABEL, "in").records


def test_a_changed_file_is_done_again_and_so_are_files_with_documents(command, pipeline):
    Path("in/b.txt").write_text(SENTENCE)
    Path("in/c.conll").write_text(DOCUMENTS)
    command(*ON_RAY)
    Path("in/a.txt").write_text(SENTENCE)
    assert "2 of 3 files to do" in command(*ON_RAY).err
    assert records() == command(*LABEL, "in").records
    Path("in/b.txt").unlink()
    assert "such as those of b.txt" in command(*ON_RAY).err
    assert "b.txt-00000.jsonl" in times()


@pytest.mark.parametrize(
    ("option", "differs"), [(("--case", "exact"), "--case"), (("--record", "file"), "way of reading")]
)
def test_the_folder_of_another_command_is_refused(command, refusal, pipeline, option, differs):
    command(*ON_RAY)
    assert f"its {differs} differs" in refusal(*ON_RAY, *option)


@pytest.mark.parametrize(("name", "error"), [("a.txt-00000.jsonl", "other files"), (".weaktag/command", "damaged")])
def test_a_folder_that_cannot_be_resumed_is_left_alone(refusal, name, error):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    assert error in refusal(*ON_RAY)
    assert Path("out", name).read_text() == "mine"


@pytest.mark.parametrize(
    ("folder", "arguments"),
    [("tagged-shards", ("tag", "run")), ("labelled-shards", (*LABEL, "--record", "file", "--language", "de"))],
)
def test_shards_of_an_earlier_release_are_resumed(command, refusal, released, pipeline, monkeypatch, folder, arguments):
    released("e37006e")
    monkeypatch.setattr(shards, "SHARD_WORDS", 32_768)
    changed = json.loads(Path(folder, ".weaktag/command").read_text())["files"]["new.txt"][1]
    os.utime("new.txt", ns=(changed, changed))
    same, before = (*arguments, "new.txt", *RAY, "-o", folder), times(folder)
    assert "its way of reading differs" in refusal(*same, "--format", "text")
    assert (command(*same).code, times(folder)) == (0, before)
    Path(folder, "new.txt-00000.jsonl").unlink()
    assert (command(*same).code, times(folder).keys()) == (0, before.keys())


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (("in", *RAY), "Name it with -o"),
        (("in", *RAY, "-o", "out", "--to", "conll"), "as jsonl or parquet"),
        (("in", *RAY, "-o", "in"), "would replace what is being read"),
        (("in/a.txt", *RAY, "-o", "."), "would replace what is being read"),
        (("in", *RAY, "-o", "in/out"), "would become part of the input"),
        (("in", *RAY, "-o", "terms.tsv"), "is a file"),
        (("missing", *RAY, "-o", "out"), "missing is no file, folder or s3:// prefix"),
        (("in", "-o", "s3://texts/out.jsonl"), "Add --runner ray"),
        (("in", "--runner", "rey"), "'rey'"),
    ],
)
def test_a_wrong_command_is_refused_and_writes_nothing(refusal, tmp_path, arguments, error):
    assert error in refusal(*LABEL, *arguments)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.txt", "in", "terms.tsv"]
