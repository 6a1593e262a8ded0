import json

import pytest

import weaktag
from weaktag.models.exports import tag
from weaktag.models.saved import damage
from weaktag.models.tagger import Tagger


@pytest.fixture
def before(released_tagger):
    rows = list(map(json.loads, (released_tagger / "tagged.jsonl").read_text(encoding="utf-8").splitlines()))
    for span in (span for row in rows for span in (*row["tag"], *row["onnx"])):
        span["score"] = pytest.approx(span["score"], abs=0.02)
    return rows


def test_it_finds_what_it_found_then_also_when_saved_again(released_tagger, before, tmp_path):
    assert damage(released_tagger / "model") is None
    assert [span["text"] for span in before[0]["tag"]] == ["Oslo", "Bergen"]  # Inside an address.
    weaktag.load(released_tagger / "model").save(tmp_path)
    for folder in (released_tagger / "model", tmp_path):
        records = Tagger.load(folder).tag(row["text"] for row in before)
        assert [record["spans"] for record in records] == [row["tag"] for row in before]


def test_its_exports_split_text_as_they_did_then(released_tagger, before):
    from transformers import AutoTokenizer

    folders = weaktag.export(released_tagger / "model", "exported")
    script, tokenizer = tag.Tagger(folders["onnx"]), AutoTokenizer.from_pretrained(folders["huggingface"])
    for row in before:
        assert [word for word, _ in script.splitter(row["text"])] == row["onnx_words"]
        assert script.tag(row["text"])["spans"] == row["onnx"]
        offsets = tokenizer(row["text"], return_offsets_mapping=True)["offset_mapping"]
        assert list(map(list, offsets)) == row["huggingface_offsets"]
