"""The Python interface takes data in memory wherever a command takes a path."""

import json
import pickle
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import weaktag
from weaktag import WeaktagError
from weaktag.datasets.files import read_records, record_json

TEXTS = ["We grew maize in Oslo.", "Nothing here.", "Rice and maize."]
TERMS = {"CROP": ["maize", "Rice"], "LOC": ["Oslo"]}
ROWS = [{"id": number, "text": text} for number, text in enumerate(TEXTS)]


def found(records):
    return [[(span["text"], span["label"]) for span in record["spans"]] for record in records]


@pytest.mark.parametrize("shape", [list, iter, pd.DataFrame, pa.Table.from_pylist])
@pytest.mark.parametrize("pattern", [[], ["NEG=Nothing"]])
def test_label_gives_what_the_command_writes(shape, pattern, command, tmp_path):
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    (tmp_path / "<dictionary>").mkdir()
    for name, terms in TERMS.items():
        (tmp_path / "<dictionary>" / f"{name}.txt").write_text("\n".join(terms))
    written = command("label", "rows.jsonl", "--dictionary=<dictionary>", *(f"--pattern={it}" for it in pattern))
    (tmp_path / "<dictionary>" / "LOC.txt").write_text("here")
    assert weaktag.label(shape(ROWS), dictionary=TERMS, pattern=pattern) == written.records
    assert found(written.records)[0] == [("maize", "CROP"), ("Oslo", "LOC")]


@pytest.mark.parametrize("shape", [tuple, pd.Series, np.array, pa.array])
@pytest.mark.parametrize(
    "terms",
    [
        {"CROP": {"maize", "Rice"}, "LOC": ("Oslo",)},
        {"maize": "CROP", "Rice": "CROP", "Oslo": "LOC"},
        [{"CROP": ["maize", "Rice"]}, {"LOC": ["Oslo"]}],
        pd.DataFrame({"term": ["maize", "Rice", "Oslo"], "type": ["CROP", "CROP", "LOC"]}),
    ],
)
def test_strings_and_terms_may_come_in_any_container(shape, terms):
    labelled = weaktag.label(shape(TEXTS), dictionary=terms)
    assert found(labelled) == [[("maize", "CROP"), ("Oslo", "LOC")], [], [("Rice", "CROP"), ("maize", "CROP")]]


def test_an_id_stays_a_whole_number_when_another_is_missing():
    terms = pd.DataFrame({"term": ["Oslo", "maize"], "type": ["LOC", "CROP"], "id": [3143244, None]})
    assert [span.get("id") for span in weaktag.label(TEXTS, dictionary=terms)[0]["spans"]] == [None, "3143244"]


def test_a_list_of_patterns_is_one_dictionary():
    entries = [{"label": "LOC", "pattern": f"Town{number}"} for number in range(300)]
    [span] = weaktag.label(["We saw Town7."], dictionary=entries)[0]["spans"]
    assert span == {"start": 7, "end": 12, "label": "LOC", "text": "Town7"}


def test_a_list_of_records_is_one_source_and_a_list_of_lists_several():
    first = [{"id": 0, "spans": [{"text": "Oslo", "label": "LOC"}]}]
    second = pd.DataFrame([{"text": TEXTS[2], "spans": np.array([{"start": 0, "end": 4, "label": "LOC"}])}])
    assert found(weaktag.label(ROWS, labels=first)) == [[("Oslo", "LOC")], [], []]
    both = weaktag.label(ROWS, labels=[first, second], combine="union")
    assert [span["sources"] for record in both for span in record["spans"]] == [["<labels 1>"], ["<labels 2>"]]


def test_a_tables_other_columns_come_back_as_json():
    table = pd.DataFrame({"body": ["Oslo"], "day": [pd.Timestamp("2020-01-02")], "n": pd.array([None], "Int64")})
    [record] = weaktag.label(table.assign(x=np.nan), dictionary=TERMS, text_column="body")
    assert (record["text"], record["day"][:10], record["n"], record["x"]) == ("Oslo", "2020-01-02", None, None)


def test_score_gives_what_the_command_prints(command, tmp_path):
    gold, fewer = weaktag.label(TEXTS, dictionary=TERMS), weaktag.label(TEXTS, dictionary={"CROP": ["maize", "grew"]})
    for name, records in (("gold.jsonl", gold), ("fewer.jsonl", fewer)):
        (tmp_path / name).write_text("\n".join(map(json.dumps, records)))
    scores = weaktag.score(pd.DataFrame(gold), fewer)
    assert scores == json.loads(command("score", "gold.jsonl", "fewer.jsonl", "--json").out)
    assert (scores["strict"]["precision"], scores["strict"]["recall"]) == pytest.approx((2 / 3, 1 / 2))
    assert weaktag.score(gold, tmp_path / "fewer.jsonl", partial=True)["known"]["recall"] == 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: weaktag.label(pd.DataFrame({"Text": ["a", None]}), dictionary=TERMS), "<input>, position 1: the 'te"),
        (lambda: weaktag.label(["a", float("nan")], dictionary=TERMS), "<input>, position 1: the 'text' is missing"),
        (lambda: weaktag.label([1], dictionary=TERMS), "<input>, position 0: 1 is not a record"),
        (lambda: weaktag.label([b"a"], dictionary=TERMS), "<input> cannot be read: it holds a bytes"),
        (lambda: weaktag.label(["\ud83d"], dictionary=TERMS), "half of a character"),
        (lambda: weaktag.label({"text": TEXTS}, dictionary=TERMS), "input is of the type dict"),
        (lambda: weaktag.label(pd.DataFrame([["a", "b"]], columns=["text"] * 2), dictionary=TERMS), "two columns"),
        (lambda: weaktag.label(TEXTS), "nothing to label with"),
        (lambda: weaktag.label(TEXTS, dictionary=7), "dictionary is 7"),
        (lambda: weaktag.label(TEXTS, dictionary={}), "<dictionary> holds no terms"),
        (lambda: weaktag.label(TEXTS, dictionary=TERMS, dev=TEXTS), "Unknown option 'dev'"),
        (lambda: weaktag.label(TEXTS, dictionary=TERMS, case=None), "case is None"),
        (lambda: weaktag.score(None, TEXTS), "gold is of the type NoneType"),
        (lambda: weaktag.train(TEXTS, None, dictionary=TERMS), "output is None"),
        (lambda: weaktag.train(TEXTS, "run", dictionary=TERMS, seed="x"), "seed is 'x'. It should be a valid integer."),
        (lambda: weaktag.train(TEXTS, "run", dictionary=TERMS, settings=7), "settings is 7"),
        (lambda: weaktag.train(TEXTS, "run", dictionary=TERMS, cpus_per_fit=1.5), "cpus_per_fit is 1.5"),
        (lambda: weaktag.train(TEXTS, "run", dictionary=TERMS, dev=TEXTS), "The dev set <dev> has no labelled"),
        (lambda: weaktag.load(None), "path is None"),
    ],
)
def test_a_mistake_is_named(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(WeaktagError, match=re.escape(message)):
        call()


def test_training_on_records_is_the_run_that_their_files_gave(toy, toy_run, tiny_encoder):
    train, dev = (list(map(record_json, read_records(toy.folder / name))) for name in ("train.conll", "dev.conll"))
    settings = {"voters": 2, "curricula": 3, "steps": 90}
    options = {"algorithm": "cupul", "encoder": tiny_encoder, "settings": settings, "runner": "local"}
    run = weaktag.train(train, toy_run.folder.with_name("memory"), dev=pd.DataFrame(dev), test=dev, **options)
    assert (run.result["scores"]["test"], run.result["fits_trained"]) == (toy_run.result["scores"]["test"], 0)
    assert [run.result["data"]["sources"][name] for name in ("input", "dev")] == ["<input>", "<dev>"]
    tagged = weaktag.load(run.folder).tag([{**record, "id": 7} for record in dev])
    assert {record["id"] for record in tagged} == {7}
    assert weaktag.score(dev, tagged)["strict"] == run.result["scores"]["test"]["strict"]


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, _):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_records_show_their_entities_and_text_stays_text():
    records = weaktag.label(["<script>x</script> maize", *["Oslo " * 1000] * 60], dictionary={"<b>": ["maize"]})
    page = Page(records)
    assert set(page.tags) == {"div", "p", "mark", "small", "bdi", "i"}
    assert "<script>x</script> maize<b>" in page.text
    assert (page.text.count("…"), "and 11 more" in page.text) == (49, True)
    assert type(pickle.loads(pickle.dumps(records))) is list


def test_a_run_shows_its_scores(toy_run):
    assert f"{100 * toy_run.result['scores']['dev']['strict']['f1']:.1f}" in Page(toy_run).text
