import pytest

import weaktag
from weaktag.evaluation.reports import Tagged, compare_spans, report_page

RESULT = {
    **{"algorithm": "cupul", "seed": 0, "train_seconds": 1.0, "warnings": [], "notices": [], "details": {}},
    **{"trained_on_dev": False, "trained_on_gold": False, "scores": {}},
    "model": {"encoder": "tiny", "layers": 0, "device": "cpu"},
    "data": {"train": {"sentences": 1, "entities": 1}, "dictionary": None},
}
GOLD = ["[Ada]PER saw [Oslo]LOC", "[Bo]PER left [New York]LOC", "<b>it</b> rains in [Rome]LOC"]
TAGGER = ["[Ada]PER saw [Oslo]LOC", "[Bo]LOC left New [York]LOC", "[<b>it</b>]PER rains in [Rome]LOC"]
ALONE = ["Ada saw [Oslo]LOC", "Bo left New York", "<b>it</b> rains in Rome"]


@pytest.fixture
def report(corpus, page):
    def make(train=("in [Oslo]LOC",), complete=True, **changes):
        tagged = Tagged(corpus(*GOLD, complete=complete), corpus(*TAGGER).entities, corpus(*ALONE).entities)
        return page(report_page("<i>notes</i>", RESULT | changes, [corpus(*train)], {"dev": tagged}))

    return make


@pytest.mark.parametrize(
    ("gold", "predicted", "kinds"),
    [
        ("a [b c]X d", "a [b c]X d", ["right"]),
        ("a [b c]X d", "a [b c]Y d", ["wrong type"]),
        ("a [b c]X d", "[a b c]X d", ["too long"]),
        ("a [b c]X d", "a [b]X c d", ["too short"]),
        ("a [b c]X d", "a b [c d]X", ["shifted"]),
        ("a [b c]X d", "a [b]X [c]Y d", ["split"]),
        ("a [b]X [c]X d", "a [b c]X d", ["joined", "joined"]),
        ("a [b c]X d", "[a]X b c [d]X", ["missed", "spurious", "spurious"]),
    ],
)
def test_each_difference_from_the_gold_has_one_name(corpus, gold, predicted, kinds):
    assert [each.kind for each in compare_spans(corpus(gold, complete=True), corpus(predicted).entities)] == kinds


def test_a_report_has_scores_beside_the_dictionarys_and_the_mistakes(report):
    text = report().text
    assert "Dev set" in text
    assert "Tagger 50.0 60.0 54.5 Dictionary alone 100.0 20.0 33.3" in text
    assert "Inside the dictionary 1 1 100.0 Outside the dictionary 4 2 50.0" in text
    assert "tagged as entities PER LOC 1" in text
    assert "Too long 0 Too short 1" in text
    assert "Gold Bo left New York LOC Tagger Bo left New York LOC" in text


def test_partial_gold_gives_no_precision_and_nothing_spurious(report):
    text = report(complete=False).text
    assert "precision cannot be measured" in text
    assert "F1" not in text
    assert "spurious" not in text.lower()


def test_scores_on_training_sentences_are_not_shown_as_validation(report):
    stages = [{"strict": {"precision": 0.5, "recall": 0.5, "f1": 0.5}}] * 2
    assert "img" in report(scores={"stages": stages}).tags
    seen = report(train=ALONE, scores={"stages": stages})
    assert "These are not validation scores. 3 of the 3 sentences were trained on." in seen.text
    assert "Dev set" not in seen.text
    assert "img" not in seen.tags


def test_a_report_holds_its_plots_and_keeps_markup_as_text(report):
    details = {
        "curricula": [{"words": 9, "difficulty": 0.1}, {"words": 0, "difficulty": None}],
        "difficulty": {"counts": [8, 1], "edges": [0, 0.1, 0.2]},
        "rounds": [{"predicted": 7, "known_recall": 0.5}],
    }
    shown = report(details=details)
    assert sum(address.startswith("data:image/svg+xml") for address in shown.addresses) == 3
    assert all(address.startswith("data:") for address in shown.addresses)
    assert "<b>it</b> PER rains" in shown.text
    assert "i" not in shown.tags


@pytest.mark.parametrize("name", ["<img/src=//example.org>", '"><script>x</script>', "$x^{$", "{{7*7}}&amp;", "items"])
def test_markup_in_the_name_of_a_type_stays_text(corpus, page, name):
    gold, found = corpus(f"[Ada]{name} saw [Oslo]LOC", complete=True), corpus(f"[Ada]LOC saw [Oslo]{name}").entities
    stages = [{"strict": {"precision": 0.5, "recall": 0.5, "f1": 0.5}, "types": {name: {}}, "name": name}] * 2
    result = RESULT | {"warnings": [f"Few {name}"], "scores": {"stages": stages}}
    shown = page(report_page("run", result, [corpus(f"[Bo]{name}")], {"dev": Tagged(gold, found, found)}))
    assert all(text in shown.text for text in (f"Few {name}", f"{name} LOC 1", f"Gold Ada {name} saw"))
    assert "script" not in shown.tags
    assert all(address.startswith("data:") for address in shown.addresses)


def test_a_run_trains_on_flattened_labels_and_is_scored_on_all_of_the_gold(tiny_encoder, tmp_path, page, caplog):
    def records(verb, count):
        spans = [[0, 13, "ORG"], [8, 13, "LOC"], [17, 21, "LOC"]]
        return [{"text": f"Bank of Ghana in Oslo {verb} {number}", "spans": spans} for number in range(count)]

    run = weaktag.train(
        records("opened", 20),
        tmp_path / "run",
        test=records("closed", 4),
        algorithm="simple",
        encoder=tiny_encoder,
        settings={"steps": 40, "decoder": "softmax"},
        runner="local",
    )
    assert "Left 20 overlapping spans out of the training labels" in caplog.text
    assert run.result["scores"]["test"]["strict"] == pytest.approx({"precision": 1, "recall": 2 / 3, "f1": 0.8})
    assert "Missed (4) Gold Bank of Ghana LOC in Oslo" in page((run.folder / "report.html").read_text()).text
