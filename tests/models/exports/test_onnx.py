import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import weaktag
from weaktag.datasets.corpus import Sentences
from weaktag.datasets.files import read_corpus
from weaktag.datasets.in_memory import InMemory
from weaktag.datasets.spans import Span, Spans
from weaktag.errors import WeaktagError
from weaktag.models.exports import onnx, standalone, tag
from weaktag.models.inference import FORBIDDEN, Calibration
from weaktag.models.tagger import Tagger

TEXTS = [
    "We ate apple pie in New York.",
    "",
    "Oslo",
    "\U0001f6a2 The ferry to (Oslo) leaves  at noon. They sell bread, salmon and <s> Zürich cheese at the market.",
]
LONG = "it rained in New York all week and " * 60 + "in Oslo"
WITHOUT_TORCH = "import sys; sys.modules.update(weaktag=None, torch=None, transformers=None)\n"


def assert_same(records, expected):
    assert sum(len(record["spans"]) for record in expected) >= 5
    for record in expected:
        for span in record["spans"]:
            span["score"] = pytest.approx(span["score"], abs=2e-3)
    assert records == expected


def test_a_frozen_ensemble_gives_the_same_spans_without_weaktag_or_torch(tagger_of, documented, tmp_path, caplog):
    tagger_of(layers=0, members=2, outside_bias=1.5).save(tmp_path / "run")
    assert list(weaktag.export("run", "exported")) == ["onnx"]
    assert str(Path(weaktag.__file__).parent).encode() not in Path("exported/onnx/model.onnx").read_bytes()
    assert "cannot be written as a Hugging Face folder" in caplog.text

    command_line = "\nassert spans\nimport runpy; runpy.run_path('exported/onnx/tag.py', run_name='__main__')"
    code = WITHOUT_TORCH + documented("ONNX") + command_line
    printed = subprocess.check_output([sys.executable, "-c", code], input="\r\n".join(TEXTS).encode())
    tagger, exported = Tagger.load(tmp_path / "run"), tag.Tagger("exported/onnx")
    assert_same([json.loads(line) for line in printed.splitlines()], tagger.tag(TEXTS))

    ours, theirs = ([span | {"score": 0} for span in r["spans"]] for r in (tagger.tag(LONG)[0], exported.tag(LONG)))
    assert len(ours) > 60
    assert ours == theirs

    assert_same(exported.tag_many(TEXTS), list(map(exported.tag, TEXTS)))
    assert_same(weaktag.load("exported").tag(TEXTS), tagger.tag(TEXTS))


def test_a_tuned_ensemble_with_a_crf_gives_the_same_spans(tagger_of, tiny_distilbert, tmp_path):
    settings = {"encoder": tiny_distilbert, "layers": "all", "decoder": "crf", "learning_rate": 1e-2}
    tagger_of(members=2, outside_bias=-0.5, calibration=Calibration(0.4, -0.7), **settings).save(tmp_path / "run")
    folder = weaktag.export("run", "exported", format="onnx")["onnx"]
    tagger = Tagger.load(tmp_path / "run")
    calibrated, tagger.description = tagger.tag(TEXTS), replace(tagger.description, calibration=None)
    assert calibrated != tagger.tag(TEXTS)
    assert_same(list(map(tag.Tagger(folder).tag, TEXTS)), calibrated)

    # Words of several pieces, so that a window's context ends inside one.
    text = Sentences.of([["unpasteurised", "Oslofjorden", "rice"] * 40, ["Oslo"]])
    exported = tag.Model(folder).scores(text.words.to_pylist(), text.bounds)
    for emissions, prediction in zip(exported, tagger.predictions(text), strict=True):
        np.testing.assert_allclose(emissions[1:119], prediction.emissions[1:119], atol=1e-4)


def test_a_tuned_ensemble_with_the_span_head_finds_the_same_spans_across_windows(
    tagger_of, nested_records, tiny_distilbert, tmp_path
):
    corpus = read_corpus(InMemory.of("records", nested_records(40)), complete=True)
    settings = {"encoder": tiny_distilbert, "layers": "all", "learning_rate": 5e-3, "steps": 60}
    tagger = tagger_of(corpus=corpus, members=2, outside_bias=-0.5, **settings)
    tagger.save(tmp_path / "run")
    exported = tag.Tagger(weaktag.export("run", "exported", format="onnx")["onnx"])
    texts = ["Today Bank of New York sells bread .", "Oslo", "Today Bank of San Diego sells bread " * 30]
    records = tagger.tag(texts)
    assert Spans(Span(span["start"], span["end"], span["label"]) for span in records[2]["spans"]).inner()
    assert_same(exported.tag_many(texts), records)

    terms = {"LOC": ["New York"], "WORD": ["Bank"]}
    overridden = weaktag.load("run", dictionary=terms).tag(texts)
    before, after = ({span["text"] for span in each[0]["spans"]} for each in (records, overridden))
    assert after == before | {"Bank", "New York"}
    packed = weaktag.export("exported", "packed", dictionary=terms)["onnx"]
    assert_same(tag.Tagger(packed).tag_many(texts), overridden)

    [prediction] = tagger.predictions(Sentences.of([texts[2].split()]))[:1]
    assert (prediction.emissions[:-7, -1] > FORBIDDEN / 2).all()  # The widest span fits at every window's end too.


def test_the_bilstm_is_refused_with_a_way_out(tagger_of):
    with pytest.raises(WeaktagError, match=r"cannot be written as ONNX.*--encoder"):
        onnx.check(tagger_of(encoder="bilstm", steps=1))


def test_a_missing_extra_is_named(tagger_of, monkeypatch):
    tagger = tagger_of(layers=0)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(WeaktagError, match=r"needs onnxscript\. .*pip install '\.\[onnx\]'"):
        onnx.check(tagger)


STOP_AT_ONNX_RUNTIME = """
import os, sys
class Finder:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)
sys.meta_path.insert(0, Finder())
"""


@pytest.mark.parametrize(
    "route", ["import weaktag, onnxruntime", "import runpy; runpy.run_path('tag.py', run_name='__main__')"]
)
def test_telemetry_is_off_before_onnx_runtime_is_imported(route, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    Path("tag.py").write_text(standalone.script(), encoding="utf-8")
    assert subprocess.check_output([sys.executable, "-c", STOP_AT_ONNX_RUNTIME + route], text=True) == "1\n"
