import json
import pickle
from types import SimpleNamespace

import pytest
import ray
from pyarrow import fs

from weaktag.cli import main
from weaktag.datasets.files import read_records, write_records
from weaktag.platform.ray import tagging
from weaktag.platform.ray.shards import input as large_input

RAY = ("--runner", "ray")
LABEL = ("label", "--dictionary", "terms.tsv")
SENTENCE = "We ate apple pie in Oslo that night.\n"


@pytest.fixture
def weaktag(capsys, tmp_path, monkeypatch):
    """Runs a command beside `terms.tsv` and `in/a.txt`, with small shards. Gives its records, or its error."""
    monkeypatch.setattr(large_input, "SHARD_WORDS", 100)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "terms.tsv").write_text("Oslo\tLOC\napple pie\tFOOD\n")
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.txt").write_text(SENTENCE * 30)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert "hunter2" not in err
        return err.partition("Error: ")[2] if ended.value.code else list(map(json.loads, out.splitlines()))

    return run


def in_this_process(labeller, source, left, size, folder, most=None):
    """The pipeline's own steps without Ray Data, which takes seconds to start. After `most` results comes Ctrl-C."""

    def iter_batches(**_):
        worker = tagging._Worker(labeller.load, [ray.put(labeller.content())], folder)
        for number, item in enumerate(item for reading in left for item in source.shards(reading)):
            if number == most:
                raise KeyboardInterrupt
            yield worker({"item": [pickle.dumps(item)]})

    return SimpleNamespace(iter_batches=iter_batches)


def times(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.jsonl")}


def records(folder):
    return [json.loads(line) for name in sorted(times(folder)) for line in (folder / name).read_text().splitlines()]


def test_label_gives_the_local_records_and_goes_on_after_a_bad_one(ray_cluster, weaktag, tmp_path, monkeypatch):
    source, output = tmp_path / "in", tmp_path / "out"
    (source / "more").mkdir()
    lines = [json.dumps({"id": n, "text": f"Apple pie {n} in Oslo.", "about": {"n": [n]}}) for n in range(40)]
    (source / "b.jsonl").write_text("\n".join([*lines[:30], "{oops", *lines[30:]]))
    write_records(read_records(source / "a.txt"), source / "more" / "c.parquet")
    for name in ("d.conll", "e.conll"):
        (source / "more" / name).write_text("-DOCSTART- O\n\nOslo O\nslept O\n\nIt O\nwoke O\n\n" * 30)

    error = weaktag(*LABEL, "in", *RAY, "-o", "out")
    assert error.startswith("in/b.jsonl, line 31: not valid JSON")
    assert "Not finished: 3 of 5 files" in error
    finished = {name: time for name, time in times(output).items() if name.startswith(("a.txt", "more%2Fc"))}
    assert len(finished) == 6
    assert not [actor for actor in ray.util.list_named_actors(all_namespaces=True) if "usage" in str(actor).lower()]

    monkeypatch.setattr(tagging, "_pipeline", in_this_process)
    (source / "b.jsonl").write_text("\n".join(lines[::-1]))
    assert weaktag(*LABEL, "in", *RAY, "-o", "out") == []
    assert finished.items() <= times(output).items()
    local = weaktag(*LABEL, "in")
    assert local[-1]["document"] == 59
    assert records(output) == local
    assert "its --case differs" in weaktag(*LABEL, "in", *RAY, "-o", "out", "--case", "exact")


def test_the_same_command_after_ctrl_c_writes_only_what_is_missing(ray_cluster, weaktag, tmp_path, monkeypatch):
    (tmp_path / "in" / "b.jsonl").write_text((json.dumps({"text": SENTENCE}) + "\n") * 20)
    local = [*LABEL, "in", "--record", "paragraph"]
    command = [*local, *RAY, "-o", "out"]
    monkeypatch.setattr(tagging, "_pipeline", lambda *arguments: in_this_process(*arguments, most=3))
    weaktag(*command)
    before = times(tmp_path / "out")
    assert sorted(before) == ["a.txt-00000.jsonl", "b.jsonl-00000.jsonl"]
    monkeypatch.setattr(tagging, "_pipeline", in_this_process)
    assert weaktag(*command) == []
    assert before.items() < times(tmp_path / "out").items()
    assert records(tmp_path / "out") == weaktag(*local)


def test_tag_from_s3_to_s3_gives_the_local_records(ray_cluster, weaktag, make_fit, toy, tmp_path, request):
    import torch
    from moto.server import ThreadedMotoServer

    from weaktag.models.networks.building import build
    from weaktag.models.networks.pretrained import Pretrained
    from weaktag.models.tagger import Tagger

    pretrained = Pretrained(make_fit.architecture.encoder, None, "cpu")
    torch.manual_seed(0)  # An untrained head is near many ties, which rounding in other batches could break.
    untrained = build(make_fit.architecture, pretrained, "float32", {}).weights()
    Tagger(make_fit.architecture, pretrained, [untrained], -5.0, "float32").save(tmp_path / "model")
    write_records(toy.dev.records(), tmp_path / "in" / "b.parquet")

    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    request.addfinalizer(server.stop)
    query = f"endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}&scheme=http&region=us-east-1"
    source, output, inside = (f"s3://user:hunter2@texts/{name}?{query}" for name in ("in", "out", "in/out"))
    bucket, disk = fs.FileSystem.from_uri(f"{source}&allow_bucket_creation=true")[0], fs.LocalFileSystem()
    bucket.create_dir("texts")
    fs.copy_files(str(tmp_path / "in"), "texts/in", disk, bucket)

    assert "would become part of the input" in weaktag("tag", "model", source, *RAY, "-o", inside)
    assert weaktag("tag", "model", source, *RAY, "-o", output, "--to", "parquet") == []
    (tmp_path / "out").mkdir()
    fs.copy_files("texts/out", str(tmp_path / "out"), bucket, disk)
    assert len(list((tmp_path / "out").glob("b.parquet-*.parquet"))) > 1
    local, shards = weaktag("tag", "model", "in"), weaktag("convert", "out")
    scores = [[span.pop("score") for record in side for span in record["spans"]] for side in (local, shards)]
    assert scores[0]
    assert shards == local
    assert scores[1] == pytest.approx(scores[0], abs=0.02)  # Other batches round otherwise.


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
def test_a_wrong_command_is_refused_and_writes_nothing(weaktag, tmp_path, arguments, error):
    assert error in weaktag(*LABEL, *arguments)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.txt", "in", "terms.tsv"]
