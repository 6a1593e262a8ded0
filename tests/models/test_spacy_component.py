import shutil
import subprocess
import sys

import pytest
import spacy
from spacy.tokens import Doc
from spacy.training import Example

from weaktag import WeaktagError
from weaktag.datasets.files import read_corpus
from weaktag.datasets.in_memory import InMemory
from weaktag.models.inference import Calibration

TEXT = "We ate apple pie in New York last night ."


@pytest.fixture
def pipeline(tagger_of, tmp_path):
    tagger_of(layers=0).save(tmp_path / "model")

    def make(**config):
        nlp = spacy.blank("en")
        nlp.add_pipe("weaktag", config={"path": str(tmp_path), **config})
        return nlp

    return make


def entities(doc):
    return [(span.text, span.label_) for span in doc.ents]


def test_the_component_gives_the_taggers_spans_and_scores(pipeline, tagger_of):
    texts, nlp = [TEXT, "", "It rained in Oslo all week ."], pipeline()
    expected = [[(it["text"], it["label"], it["score"]) for it in r["spans"]] for r in tagger_of(layers=0).tag(texts)]
    assert [[(s.text, s.label_, s._.weaktag_score) for s in doc.ents] for doc in nlp.pipe(texts)] == expected
    assert entities(nlp(TEXT)) == [("apple pie", "FOOD"), ("New York", "LOC")]
    assert nlp.get_pipe("weaktag").labels == ("FOOD", "LOC")


def test_evaluate_gives_the_scores_of_the_entities(pipeline):
    nlp, gold = pipeline(), [(7, 16, "FOOD"), (20, 28, "CITY"), (29, 39, "TIME")]
    scores = nlp.evaluate([Example.from_dict(nlp.make_doc(TEXT), {"entities": gold})])
    assert [scores[f"ents_{measure}"] for measure in "prf"] == pytest.approx([1 / 2, 1 / 3, 2 / 5])
    assert scores["ents_per_type"]["FOOD"]["f"] == 1


def test_the_threshold_leaves_out_less_sure_spans(pipeline, tagger_of, tmp_path):
    tagger_of(layers=0, calibration=Calibration(0.1, 0, rise=0)).save(tmp_path / "model")
    assert [len(pipeline(threshold=threshold)(TEXT).ents) for threshold in (0.5, 0.9)] == [2, 0]


@pytest.mark.parametrize(("overwrite", "last"), [(False, ("York last", "X")), (True, ("New York", "LOC"))])
def test_earlier_entities_win_unless_they_are_to_be_overwritten(pipeline, overwrite, last):
    nlp = pipeline(overwrite_ents=overwrite)
    patterns = [{"label": "X", "pattern": "York last"}, {"label": "X", "pattern": "We", "id": "us"}]
    nlp.add_pipe("entity_ruler", first=True).add_patterns(patterns)
    doc = nlp(TEXT)
    assert (entities(doc), doc.ents[0].id_) == ([("We", "X"), ("apple pie", "FOOD"), last], "us")
    assert [span.text for span in doc.spans["weaktag"]] == ["apple pie", "New York"]


def test_a_span_grows_to_whole_tokens_and_the_surer_of_two_stays(pipeline, tagger_of):
    nlp, spans = pipeline(), tagger_of(layers=0).tag(TEXT)[0]["spans"]
    doc = nlp(Doc(nlp.vocab, ["We ate apple", "pie in New", "York last night ."], [True, True, False]))
    surest = max(spans, key=lambda span: span["score"])
    assert [(surest["text"] in span.text, span.label_, len(span)) for span in doc.ents] == [(True, surest["label"], 2)]


def test_inner_entities_are_in_the_span_group_and_outer_ones_in_ents(pipeline, tagger_of, nested_records, tmp_path):
    corpus = read_corpus(InMemory.of("records", nested_records(40)), complete=True)
    tagger_of(corpus=corpus, layers=0, steps=60, learning_rate=3e-3).save(tmp_path / "nested")
    doc = pipeline(path=str(tmp_path / "nested"))("Today Bank of New York sells bread .")
    assert [span.text for span in doc.spans["weaktag"]] == ["Bank of New York", "New York"]
    assert entities(doc) == [("Bank of New York", "ORG")]


def test_a_saved_pipeline_needs_neither_the_run_nor_an_import(pipeline, tmp_path):
    pipeline().to_disk(tmp_path / "saved")
    shutil.rmtree(tmp_path / "model")
    spacy.load(tmp_path / "saved").to_disk(tmp_path / "saved")
    assert entities(spacy.load(tmp_path / "saved")(TEXT)) == [("apple pie", "FOOD"), ("New York", "LOC")]
    # Without torch, which spaCy would import and the labels do not need, the new process starts in half the time.
    program = "import sys; sys.modules['torch'] = None; import spacy; print(spacy.load(sys.argv[1]).pipe_labels)"
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "saved"], text=True)
    assert printed.strip() == "{'weaktag': ['FOOD', 'LOC']}"


def test_a_missing_run_is_named(pipeline):
    with pytest.raises(WeaktagError, match="needs a run"):
        spacy.blank("en").add_pipe("weaktag")
    with pytest.raises(WeaktagError, match="nowhere does not exist"):
        pipeline(path="nowhere")(TEXT)
