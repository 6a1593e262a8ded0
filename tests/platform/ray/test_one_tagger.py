"""Every way of running a tagger with dictionaries gives the same spans and ids."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import spacy

import weaktag

TEXTS = [
    "We ate apple pie in New York (NY) last night . It rained in NY all week .",
    "",
    "They sell bread and beans at the market .",
    "A plate of rice costs 12 kroner more in Paris than in San Diego .",
    "The ferry to Oslo leaves at noon .",
]
TERMS = """term\ttype\tid
New York\tLOC\tQ60
NY\tLOC\tQ1384
San Diego County\tLOC\tQ108143
bean\tFOOD\tF1
bread\tDRINK\tD1
bread\tFOOD\tF2
Paris\tO
last night\tTIME
"""
OPTIONS = {"dictionary": ["terms.tsv", "always.tsv"], "trust": "always.tsv", "pattern": r"PRICE=\d+ kroner"}
FLAGS = (
    "--dictionary",
    "terms.tsv",
    "--dictionary",
    "always.tsv",
    "--trust",
    "always.tsv",
    "--pattern",
    OPTIONS["pattern"],
)
ONLY_ITS_OWN_LIBRARIES = """
import runpy, sys
sys.modules.update(dict.fromkeys(["weaktag", "torch", "transformers", "pyarrow", "pydantic", "scipy", "filelock"]))
runpy.run_path("exported/onnx/tag.py", run_name="__main__")
"""


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.setattr("weaktag.models.hardware.default_precision", lambda device: "float32")  # As exports compute.
    monkeypatch.chdir(tmp_path)
    Path("terms.tsv").write_text(TERMS)
    Path("always.tsv").write_text("pie\tDISH\n")
    Path("in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))


def without_scores(records):
    return [[span | {"score": None} for span in record["spans"]] for record in records]


def test_every_way_of_tagging_gives_the_same_spans_and_ids(ray_cluster, command, toy_run, monkeypatch):
    import mlflow.pyfunc

    expected = without_scores(command("tag", toy_run.folder, "in.jsonl", *FLAGS).records)
    assert [(span["text"], span["label"], span.get("id")) for spans in expected for span in spans] == [
        *[("pie", "DISH", None), ("New York", "LOC", "Q60"), ("NY", "LOC", "Q60"), ("last night", "TIME", None)],
        *[("NY", "LOC", "Q60"), ("bread", "FOOD", "F2"), ("beans", "FOOD", "F1"), ("rice", "FOOD", None)],
        *[("12 kroner", "PRICE", None), ("San Diego", "LOC", "Q108143"), ("Oslo", "LOC", None)],
    ]
    found = {"a run in Python": weaktag.load(toy_run.folder, **OPTIONS).tag(TEXTS)}
    assert command("export", toy_run.folder, *FLAGS, "-o", "exported").code == 0
    assert command("export", toy_run.folder, *FLAGS, "-o", "exported", "--format", "mlflow").code == 0
    for name in OPTIONS["dictionary"]:
        Path(name).unlink()

    found["the command"] = command("tag", "exported", "in.jsonl").records
    found["Python"] = weaktag.load("exported").tag(TEXTS)
    printed = subprocess.check_output([sys.executable, "-c", ONLY_ITS_OWN_LIBRARIES], input="\n".join(TEXTS), text=True)
    found["tag.py"] = list(map(json.loads, printed.splitlines()))
    monkeypatch.setattr(sys, "path", sys.path.copy())  # MLflow puts the model's copy of weaktag on it.
    found["MLflow"] = mlflow.pyfunc.load_model("exported/mlflow").predict(TEXTS)
    assert command("tag", "exported", "in.jsonl", "--runner", "ray", "-o", "shards").code == 0
    found["Ray Data"] = [json.loads(line) for shard in Path("shards").glob("*.jsonl") for line in shard.open()]
    for way, records in found.items():
        assert without_scores(records) == expected, way

    nlp = spacy.blank("en")
    nlp.add_pipe("weaktag", config={"path": "exported"})
    nlp.to_disk("pipeline")
    shutil.rmtree("exported")
    docs = spacy.load("pipeline").pipe(TEXTS)
    assert [[(it.text, it.label_, it.kb_id_ or None, it._.weaktag_id_score) for it in doc.ents] for doc in docs] == [
        [(span["text"], span["label"], span.get("id"), span.get("id_score")) for span in spans] for spans in expected
    ]


@pytest.mark.parametrize("model", ["run", "export-crf"])
def test_a_stored_tagger_takes_dictionaries_and_later_ones_go_first(released, refusal, model, tmp_path):
    stored, text = released("e37006e") / model, "Xyzzy plugh"
    weaktag.load(stored, dictionary={"OLD": ["Xyzzy", "plugh"]}, trust="<dictionary>").save("packed")
    assert [span["label"] for span in weaktag.load("packed").tag(text)[0]["spans"]] == ["OLD", "OLD"]
    again = weaktag.load("packed", dictionary={"NEW": ["plugh"]}, trust="<dictionary>")
    assert [span["label"] for span in again.tag(text)[0]["spans"]] == ["OLD", "NEW"]

    Path("packed/dictionaries.json").unlink()
    assert "dictionaries.json is missing" in refusal("tag", "packed", tmp_path / "in.jsonl")


@pytest.mark.parametrize("models", [("run", "export-crf"), ("export-crf", "run")])
def test_what_is_saved_over_a_tagger_is_what_loads_and_a_run_is_refused(released, models, monkeypatch):
    monkeypatch.setenv("HOME", str(released("e37006e")))
    weaktag.load(models[0], dictionary={"OLD": ["Xyzzy"]}).save("~/packed")
    Path("packed/notes.txt").write_text("mine")
    weaktag.load(models[1]).save("packed")
    assert type(weaktag.load("packed")) is type(weaktag.load(models[1]))

    tagger = weaktag.load("packed", dictionary={"NEW": ["plugh"]}, trust="<dictionary>")
    tagger.save("packed")
    labels = {span["label"] for span in weaktag.load("packed").tag("Xyzzy plugh")[0]["spans"]}
    assert "NEW" in labels and "OLD" not in labels and Path("packed/notes.txt").exists()
    with pytest.raises(weaktag.WeaktagError, match="Save to a new folder"):
        tagger.save("run")


def test_an_export_of_the_first_release_takes_dictionaries_and_its_script_applies_them(released, command):
    released("9bd89fe")
    assert (
        command("export", "export-crf", "--pattern", "WORD=Xyzzy", "--trust", "WORD=Xyzzy", "-o", "exported").code == 0
    )
    printed = subprocess.check_output([sys.executable, "-c", ONLY_ITS_OWN_LIBRARIES], input="Xyzzy", text=True)
    assert [span["label"] for span in json.loads(printed)["spans"]] == ["WORD"]


def test_a_hugging_face_folder_is_refused_dictionaries(refusal, toy_run):
    message = refusal("export", toy_run.folder, *FLAGS, "--format", "huggingface", "-o", "exported")
    assert "cannot apply dictionaries" in message
