import json
import shutil
from dataclasses import replace

import pytest

import weaktag
from weaktag.datasets.corpus import Sentences
from weaktag.datasets.words import Splitter
from weaktag.models.exports import onnx, tag
from weaktag.models.loading import damage, description_of
from weaktag.models.tagger import Tagger


@pytest.fixture
def before(released_tagger):
    rows = list(map(json.loads, (released_tagger / "tagged.jsonl").read_text(encoding="utf-8").splitlines()))
    for span in (span for row in rows for span in (*row["tag"], *row["onnx"])):
        span["score"] = pytest.approx(span["score"], abs=0.02)
    return rows


@pytest.fixture(scope="module")
def folders(released_tagger, tmp_path_factory):
    return weaktag.export(released_tagger / "model", tmp_path_factory.mktemp("exported"))


def test_it_finds_what_it_found_then_also_when_saved_again(released_tagger, before, tmp_path):
    assert damage(released_tagger / "model") is None
    assert [span["text"] for span in before[0]["tag"]] == ["Oslo", "Bergen"]  # Inside an address.
    weaktag.load(released_tagger / "model").save(tmp_path)
    for folder in (released_tagger / "model", tmp_path):
        records = Tagger.load(folder).tag(row["text"] for row in before)
        assert [record["spans"] for record in records] == [row["tag"] for row in before]


def test_its_exports_split_text_as_they_did_then(folders, before):
    from transformers import AutoTokenizer

    script, tokenizer = tag.Tagger(folders["onnx"]), AutoTokenizer.from_pretrained(folders["huggingface"])
    for row in before:
        assert [word for word, _ in script.splitter(row["text"])] == row["onnx_words"]
        assert script.tag(row["text"])["spans"] == row["onnx"]
        offsets = tokenizer(row["text"], return_offsets_mapping=True)["offset_mapping"]
        assert list(map(list, offsets)) == row["huggingface_offsets"]


def test_the_script_splits_words_and_sentences_as_its_tagger_does(released_tagger, folders, tmp_path):
    texts = [
        "Sie kam am 3. Oktober an. Er blieb.",
        "Он жил на ул. Ленина в г. Москве. Потом уехал.",
        "See https://example.org/?Oslo now. Aspirin¹ &amp; 서울에서 ๒๕๖๗",
        "An open ( bracket. " + "Dr. Berg sailed to Oslo at 3.30 today. " * 250 + "It closes ) here.",
    ]
    folder = shutil.copytree(folders["onnx"], tmp_path / "onnx")
    tagger = Tagger.load(released_tagger / "model")
    for splitter in (Splitter(), Splitter.of("de")):
        tagger.description = replace(tagger.description, splitter=splitter)
        (folder / "tagging.json").write_text(json.dumps(onnx._description(tagger)))
        exported = tag.Tagger(folder)
        seen = [[word for word, _ in sentence] for text in texts for sentence in exported.sentences(text)]
        expected = Sentences.of_records(map(tagger.splitter.segment, texts))
        assert seen == [expected[index] for index in range(len(expected))]
        assert description_of(folder).splitter == tagger.splitter

        # As the second version of the format has it.
        (folder / "tagging.json").write_text(json.dumps(onnx._description(tagger) | {"version": 2, "splitter": None}))
        assert description_of(folder).splitter == tagger.splitter
