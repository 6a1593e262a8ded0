import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from weaktag.datasets.corpus import Sentences
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError
from weaktag.models import batches, hardware
from weaktag.models.inference import Calibration
from weaktag.models.loading import Description, damage, description_of
from weaktag.models.tagger import Tagger

KINDS = {
    "frozen": {"layers": 0},
    "frozen crf": {"layers": 0, "decoder": "crf"},
    "top layer": {"layers": 1},
    "bilstm": {"encoder": "bilstm", "decoder": "crf"},
}
TEXTS = [
    "We ate apple pie in New York last night.",
    "",
    "The ferry to Oslo leaves at noon. It rained in Rome all week.",
]


@pytest.fixture(params=KINDS)
def tagger(request, tagger_of):
    return tagger_of(**KINDS[request.param])


def found(tagger, text):
    return [(span["text"], span["label"]) for span in tagger.tag(text)[0]["spans"]]


def test_a_word_without_pieces_gets_a_prediction_and_shifts_no_other(tagger):
    sentence = Sentences.of([["It", "rained", "\u200b", "in", "Oslo", "all", "week", "."]])
    assert len(tagger.predictions(Sentences.of([["to", "\u200b", "Oslo"]]))[0].emissions) == 3
    assert (4, 5, "LOC") in [(span.start, span.end, span.label) for span in tagger.entities(sentence)]


def test_every_word_of_a_long_sentence_is_tagged(tagger):
    (prediction,) = tagger.predictions(Sentences.of([["ship"] * 700 + ["to", "Oslo"]]))
    assert prediction.emissions.any(1).tolist() == [True] * 702
    assert found(tagger, "ship " * 700 + "to Oslo")[-1][0] == "Oslo"


@pytest.mark.parametrize("edge", [190, 256])  # Of the first window of pieces, and of words.
def test_an_entity_across_the_edge_of_a_window_stays_one_span(tagger, edge):
    filler = ["Nobody", "answered", "the", "letter", "."] * 60
    words = [*filler[-(edge - 4) :], "It", "rained", "in", "New", "York", "all", "week", ".", *filler[:100]]
    assert words[edge] == "York"
    assert (edge - 1, edge + 1, "LOC") in [(s.start, s.end, s.label) for s in tagger.entities(Sentences.of([words]))]


def test_windows_of_words_do_not_show_in_the_frozen_heads_scores(tagger_of, monkeypatch, toy):
    tagger = tagger_of(layers=0, decoder="crf")
    (whole,) = tagger.predictions(toy.dev.sentences)
    monkeypatch.setattr(batches, "WINDOW_WORDS", 3)
    np.testing.assert_allclose(tagger.predictions(toy.dev.sentences)[0].emissions, whole.emissions, atol=0.1)


def test_text_gives_the_entities_of_its_split_words(tagger):
    words = ["Ferry", "to", "Oslo", ",", "then", "Bergen", "."]
    spans = tagger.entities(Sentences.of([words]))
    assert spans
    assert found(tagger, "Ferry to Oslo, then Bergen.") == [(" ".join(words[s.start : s.end]), s.label) for s in spans]


def test_a_spans_text_is_its_slice_of_the_untouched_text(tagger):
    text = "\U0001f6a2 The ferry  to New  York leaves at noon."
    spans = tagger.tag(text)[0]["spans"]
    assert "New  York" in [span["text"] for span in spans]
    assert all(span["text"] == text[span["start"] : span["end"]] for span in spans)


def test_the_name_of_a_special_piece_is_only_text(tagger):
    assert ("Oslo", "LOC") in found(tagger, "<s> [SEP] </s> It rained in Oslo all week.")


def test_each_text_gets_a_record_and_the_threshold_drops_doubtful_spans(tagger_of):
    tagger = tagger_of(layers=0)
    assert tagger.tag([]) == []
    assert [record["spans"] for record in tagger.tag(["", " \n"])] == [[], []]
    scores = sorted(span["score"] for record in tagger.tag(TEXTS) for span in record["spans"])
    assert 0 < scores[0] < scores[-1] <= 1
    kept = [span["score"] for record in tagger.tag(TEXTS, threshold=scores[-1]) for span in record["spans"]]
    assert set(kept) == {scores[-1]}


@pytest.mark.parametrize(
    "settings",
    [
        {"layers": 0, "decoder": "crf", "members": 2, "outside_bias": 0.7, "calibration": Calibration(0.4, -0.7)},
        {"layers": 1, "members": 2},
        {"layers": "all"},
        {"encoder": "bilstm", "decoder": "crf"},
    ],
)
def test_a_moved_tagger_needs_nothing_else_and_gives_the_same_spans(settings, tagger_of, tiny_encoder, tmp_path):
    encoder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    tagger = tagger_of(**{"encoder": str(encoder), "steps": 20} | settings)
    before = tagger.tag(TEXTS)
    tagger.save(tmp_path / "here")
    shutil.rmtree(encoder)
    moved = (tmp_path / "here").rename(tmp_path / "elsewhere")
    assert {path.suffix for path in moved.rglob("*.*")} == {".json", ".safetensors"}
    assert before[0]["spans"]
    assert Tagger.load(moved).tag(TEXTS) == before


@pytest.fixture(scope="module")
def saved(tagger_of, tiny_distilbert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    tagger_of(encoder=tiny_distilbert, layers=0, steps=1).save(folder)
    return folder


@pytest.mark.parametrize("harm", ["removed", "cut short"])
@pytest.mark.parametrize(
    "name",
    [
        "tagger.json",
        "member-0.safetensors",
        "encoder/config.json",
        "encoder/model.safetensors",
        "encoder/tokenizer.json",
    ],
)
def test_a_damaged_folder_gets_a_message_on_loading(name, harm, saved, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "model")
    assert damage(folder) is None
    if harm == "removed":
        (folder / name).unlink()
    else:
        (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    assert damage(folder) == f"{name} is {'missing' if harm == 'removed' else 'cut short or damaged'}"
    with pytest.raises(WeaktagError, match=r"is damaged .*Copy the whole folder again|holds no tagger") as raised:
        Tagger.load(folder)
    assert str(folder) in str(raised.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99, "architecture": "unheard of"}, "format 99.*Upgrade weaktag"),
        ({"splitter": {"version": 9}}, "rules for splitting text are unknown"),
        ({"precision": "int4"}, "precision is unknown"),
        ({"members": 0}, "no member"),
        ({"members": 2}, "member-1"),
        ({"outside_bias": "much"}, "damaged"),
        ({"architecture": {}}, "'types' is missing"),
    ],
)
def test_a_newer_or_edited_description_gets_a_message(change, message, saved, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "model")
    (folder / "tagger.json").write_text(json.dumps(json.loads((saved / "tagger.json").read_text()) | change))
    with pytest.raises(WeaktagError, match=message):
        Tagger.load(folder)


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
def test_a_table_is_tagged_by_its_text_column(table, tagger_of):
    tagger = tagger_of(layers=0)
    rows = table({"id": [7, 8, 9], "Text": TEXTS})
    assert tagger.tag(rows) == tagger.tag(rows["Text"]) == tagger.tag(TEXTS)
    with pytest.raises(WeaktagError, match="one column named 'text', and the table has 'id', 'abstract'"):
        tagger.tag(table({"id": [7], "abstract": ["Oslo"]}))
    with pytest.raises(WeaktagError, match=r"Text 2 is (None|nan), not a string"):
        tagger.tag(table({"text": ["Oslo", None]}))


@pytest.mark.parametrize("given", [{"text": "Oslo"}, b"Oslo", None])
def test_what_is_not_text_is_refused(given, tagger_of):
    with pytest.raises(WeaktagError, match="Give it a string or a list of strings"):
        tagger_of(layers=0).tag(given)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_tagger_keeps_the_precision_and_language_that_it_was_given(precision, tagger_of, tmp_path, monkeypatch):
    trained = tagger_of(layers=0)
    members, german = [trained.networks[0].weights()], Splitter.of("de")
    monkeypatch.setattr("weaktag.models.tagger.default_device", lambda: "cuda")
    Tagger.of(trained.architecture, members, device="cpu", precision=precision, splitter=german).save(tmp_path)
    loaded = Tagger.load(tmp_path, "cpu")
    assert (loaded.networks[0].precision, loaded.splitter, description_of(tmp_path).splitter) == (
        precision,
        german,
        german,
    )


@pytest.mark.parametrize(
    ("trained_in", "usual", "expected"),
    [
        ("bfloat16", "float32", "float32"),
        ("float32", "bfloat16", "bfloat16"),
        ("int8", "bfloat16", "bfloat16"),
        ("int8", "float32", "int8"),
    ],
)
def test_without_a_users_choice_each_machine_tags_in_its_fastest_precision(
    trained_in, usual, expected, saved, tmp_path, monkeypatch
):
    trained = Tagger.load(saved)
    Tagger.of(trained.architecture, [trained.networks[0].weights()], trained_in=trained_in).save(tmp_path)
    monkeypatch.setattr(hardware, "default_precision", lambda device: usual)
    monkeypatch.setattr(hardware, "has_int8", lambda device: True)
    assert Tagger.load(tmp_path).networks[0].precision == expected


def test_a_tagger_of_format_2_keeps_its_scores_and_drops_bfloat16(saved, tmp_path):
    described = json.loads((saved / "tagger.json").read_text())
    described |= {"version": 2, "precision": "bfloat16", "calibration": {"slope": 0.3, "intercept": -0.8}}
    (tmp_path / "tagger.json").write_text(json.dumps(described))
    upgraded = Description.read(tmp_path)
    assert (upgraded.precision, upgraded.calibration.of(np.array(1.0))) == (None, pytest.approx(0.877, abs=1e-3))


@pytest.mark.parametrize(
    ("cause", "message"),
    [
        ("CUDA-capable device(s) is/are busy or unavailable", "GPU cannot take .* busy or unavailable. Try again"),
        ("out of memory", "does not fit in the free memory"),
    ],
)
def test_a_gpu_that_fails_is_not_taken_for_a_damaged_model(cause, message, saved, monkeypatch):
    def to(module, device):
        raise RuntimeError(f"CUDA error: {cause}\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.")

    monkeypatch.setattr("torch.nn.Module.to", to)
    with pytest.raises(WeaktagError, match=f"{message}.*CUDA_VISIBLE_DEVICES"):
        Tagger.load(saved, "cuda")


def test_a_tagger_from_a_gpu_that_this_machine_lacks_runs_on_the_cpu(tagger_of, monkeypatch):
    trained = tagger_of(encoder="bilstm", decoder="crf")
    monkeypatch.setattr("weaktag.models.tagger.default_device", lambda: "cpu")
    assert found(Tagger.of(trained.architecture, [trained.networks[0].weights()], device="cuda"), TEXTS[0])
