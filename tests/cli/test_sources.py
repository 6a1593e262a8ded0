import json
import random
from pathlib import Path

import pytest

import weaktag
from weaktag.sources.dictionaries import patterns
from weaktag.sources.dictionaries.dictionary import read_dictionary

TEXTS = ["We flew from Oslo to New York.", "York gave 5 mg of aspirin at the bank.", "Nothing happened in Oslo, Oslo."]


def write(name, content):
    lines = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
    Path(name).write_text(lines, encoding="utf-8")


def found(ended, *more):
    assert ended.code == 0, ended.err
    return [
        (span["text"], span["label"], *(span.get(key) for key in more))
        for record in ended.records
        for span in record["spans"]
    ]


def quoted(*pairs):
    return [{"text": text, "label": label} for text, label in pairs]


@pytest.fixture
def label(command):
    write("in.jsonl", [{"id": number, "text": text} for number, text in enumerate(TEXTS, 1)])
    return lambda *arguments: command("label", "in.jsonl", *arguments)


def test_every_kind_of_source_labels_and_each_span_names_its_own(label):
    write("places.tsv", "term\ttype\tid\nNew York\tLOC\tQ60\n")
    write("drugs.csv", "aspirin,DRUG\n")
    write("llm.jsonl", [{"id": "1", "spans": quoted(("Oslo", "LOC"), ("New York", "loc"))}])
    arguments = ["--dictionary", "places.tsv", "--dictionary", "drugs.csv", "--labels", "llm.jsonl"]
    ended = label(*arguments, "--pattern", r"DOSE=\d+ ?mg")
    assert found(ended, "id", "sources") == [
        ("Oslo", "LOC", None, ["llm.jsonl"]),
        ("New York", "LOC", "Q60", ["places.tsv", "llm.jsonl"]),
        ("5 mg", "DOSE", None, [r"DOSE=\d+ ?mg"]),
        ("aspirin", "DRUG", None, ["drugs.csv"]),
    ]
    alone, agreed = (span["score"] for span in ended.records[0]["spans"])
    assert 0.5 < alone < agreed <= 1
    assert "llm.jsonl alone gives 'Oslo' (LOC)." in ended.err
    [row] = [line.split() for line in ended.err.splitlines() if line.startswith("  llm.jsonl")]
    assert row[1:6] == ["2", "32", "50", "0", "100"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "Type,Term,Concept ID\nDRUG,aspirin,D1\n"),
        ("t.jsonl", '{"label": "DRUG", "pattern": [{"LOWER": "aspirin"}], "id": "D1"}\n'),
        ("t.jsonl", '{"label": "DRUG", "pattern": [{"TEXT": {"REGEX": "^asp"}}], "id": "D1"}\n'),
        ("t.tsv", "term\ttype\tregex\tid\n\tDRUG\tasp\\w+\tD1\nnowhere\tDRUG\n"),
        ("t.csv", "regex,type,id\nasp\\w+|never,DRUG,D1\n"),
        ("t.csv", "term,type,regex,id\nasp.*n(?= at),DRUG,TRUE,D1\nY.rk,DRUG,FALSE,D2\n"),
        ("t.json", '[{"regex": "asp\\\\w+", "type": "DRUG", "id": "D1"}]'),
        ("DRUG.obo", '[Term]\nid: D1\nname: acetylsalicylic acid\nsynonym: "aspirin" EXACT []\n'),
    ],
)
def test_a_terms_or_a_patterns_id_reaches_the_span_and_survives_parquet(label, command, name, content):
    write(name, content)
    assert label("--dictionary", name, "-o", "out.parquet").code == 0
    assert found(command("convert", "out.parquet"), "id") == [("aspirin", "DRUG", "D1")]


def test_a_spacy_pattern_finds_what_spacy_finds(command):
    spacy = pytest.importorskip("spacy")
    rules = [
        {"label": "DOSE", "pattern": [{"TEXT": {"REGEX": r"^\d+$"}}, {"LOWER": {"IN": ["mg", "ml"]}, "OP": "+"}]},
        {"label": "VIRUS", "pattern": [{"IS_TITLE": True, "OP": "?"}, {"LOWER": {"REGEX": r"^covid-\d+$"}}]},
        {"label": "DRUG", "pattern": [{"lower": {"REGEX": "mab"}}]},
    ]
    text = "They gave 5 MG ml of (rituximab), not 5 g, for Long COVID-19 or covid-20."
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns(rules)
    write("rules.jsonl", rules)
    write("in.txt", text)
    expected = [(entity.text, entity.label_) for entity in nlp(text).ents]
    assert len(expected) == 4
    assert found(command("label", "in.txt", "--dictionary", "rules.jsonl")) == expected


def test_o_terms_remove_the_spans_of_their_own_dictionary_and_of_other_sources(label):
    write("t.tsv", "York\tPER\nNew York\tO\nbank\tO\n")
    assert found(label("--dictionary", "t.tsv")) == [("York", "PER")]
    assert found(label("--dictionary", "t.tsv", "--type", "NAME")) == [("York", "NAME")]
    assert found(label("--dictionary", "t.tsv", "--pattern", "ORG=bank|aspirin")) == [
        ("York", "PER"),
        ("aspirin", "ORG"),
    ]


def test_a_match_inside_a_word_is_counted_and_one_across_a_sentence_end_joins_them(command):
    write("in.txt", "Item AB12 and 34. See Dr. No. Then stop.")
    ended = command("label", "in.txt", "--pattern", r"N=\d+", "--pattern", r"X=No\. Then", "-o", "out.parquet")
    assert "passed over 1 match of a pattern" in ended.err
    assert found(command("convert", "out.parquet")) == [("34", "N"), ("No. Then", "X")]


@pytest.mark.parametrize("pattern", ['"(a|aa)+$"', '[{"TEXT": {"REGEX": "(a|aa)+$"}}]'])
def test_a_pattern_that_runs_away_is_stopped_and_named(refusal, monkeypatch, pattern):
    monkeypatch.setattr(patterns, "FREE_SECONDS", 0.05)
    write("in.txt", "a" * 60 + "b")
    write("t.jsonl", f'{{"label": "X", "pattern": {pattern}, "regex": true}}\n' * 2)
    message = refusal("label", "in.txt", "--dictionary", "t.jsonl", "-o", "out.jsonl")
    assert "t.jsonl, entry 1" in message and "(a|aa)+$" in message and "stopped" in message
    assert not Path("out.jsonl").exists()


def test_a_language_models_flaws_are_mended_or_skipped_and_counted(label):
    first = [*quoted(("oslo", "LOC"), ("Bergen", "LOC"), ("Osl", "LOC"), ("York", "LOC")), ["New  York", "LOC"], "flew"]
    second = [
        {"start": 1, "end": 8, "text": "aspirin", "label": "DRUG"},
        {"start": 0, "end": 2, "label": "LOC"},
        {"start": 90, "end": 99, "label": "LOC"},
        {"entity": "bank", "type": "BUILDING"},
    ]
    rows = [{"id": 1, "entities": first}, {"text": TEXTS[1], "spans": second}, {"id": 3, "spans": None}]
    write("llm.jsonl", [*rows, {"id": 9, "spans": []}, {"text": "Another text.", "spans": []}])
    write("t.tsv", "nowhere\tLOC\nNew York\tLOC\naspirin\tDRUG\n")
    ended = label("--labels", "llm.jsonl", "--dictionary", "t.tsv")
    assert found(ended) == [("Oslo", "LOC"), ("New York", "LOC"), ("York", "LOC"), ("aspirin", "DRUG")]
    for notice in (
        "2 spans skipped for quoting a string that is not in the text",
        "1 span skipped for having no type",
        "1 span moved to the nearest place",
        "1 span skipped for having neither",
        "1 span widened to whole words",
        "skipped 1 span of the type 'BUILDING'",
        "1 record skipped for having null",
        "1 record skipped for having no text",
        "1 of its 3 records pair with no record",
    ):
        assert notice in ended.err
    assert ("bank", "BUILDING") in found(
        label("--labels", "llm.jsonl", "--dictionary", "t.tsv", "--map", "BUILDING=BUILDING")
    )


def test_a_quotation_labels_each_place_where_it_stands_alone(command):
    write("in.txt", "York is not New York, says York.")
    write(
        "llm.jsonl", [{"text": "York is not New York, says York.", "spans": quoted(("York", "A"), ("New York", "B"))}]
    )
    assert found(command("label", "in.txt", "--labels", "llm.jsonl")) == [
        ("York", "A"),
        ("New York", "B"),
        ("York", "A"),
    ]


@pytest.mark.parametrize("to", ["conll", "doccano", "label-studio", "prodigy", "parquet", "brat"])
def test_labels_come_in_any_format_and_in_any_order(label, command, to):
    spans = [[{"start": 13, "end": 17, "label": "LOC"}], [], [{"start": 26, "end": 30, "label": "LOC"}]]
    # Another numbering, as a tool gives its records, must not outweigh the text.
    write("anna.jsonl", [{"id": 3 - row, "text": TEXTS[row], "spans": spans[row]} for row in (2, 1, 0)])
    name = {"conll": "a.conll", "parquet": "a.parquet", "label-studio": "a.json", "brat": "a"}.get(to, "a.jsonl")
    assert command("convert", "anna.jsonl", "--to", to, "-o", name).code == 0
    assert [[span["start"] for span in it["spans"]] for it in label("--labels", name).records] == [[13], [], [26]]


def test_a_text_that_was_copied_with_changes_pairs_by_id(label):
    write("llm.jsonl", [{"id": 1, "text": "So we flew from Oslo to New York.", "spans": [[16, 20, "LOC"]]}])
    assert found(label("--labels", "llm.jsonl"), "start") == [("Oslo", "LOC", 13)]


def test_map_renames_and_drops_and_trust_decides(label):
    write("a.jsonl", [{"id": 1, "spans": quoted(("Oslo", "GPE"), ("New York", "GPE"), ("flew", "MISC"))}])
    write("t.tsv", "York\tPER\n")
    arguments = ["--labels", "a.jsonl", "--dictionary", "t.tsv", "--map", "gpe=LOC", "--map", "MISC=O"]
    assert found(label(*arguments))[:2] == [("Oslo", "LOC"), ("New York", "LOC")]
    assert found(label(*arguments, "--trust", "t.tsv"))[:2] == [("Oslo", "LOC"), ("York", "PER")]
    assert "--map X=Y changes nothing" in label(*arguments, "--map", "X=Y").err


def test_a_source_of_random_spans_is_named_and_left_out(command, toy):
    records = list(toy.train.records())
    words = [random.Random(number).choice(record.words) for number, record in enumerate(records)]
    rows = [{"text": it.text, "spans": [[*word, "LOC"]]} for it, word in zip(records, words, strict=True)]
    write("random.jsonl", rows)
    write("t.tsv", "Oslo\tLOC\nParis\tLOC\nRome\tLOC\n")
    ended = command("label", toy.folder / "train.conll", "--dictionary", "t.tsv", "--labels", "random.jsonl")
    assert "Warning: The source random.jsonl may do more harm than good" in ended.err
    assert sum(text not in ("Oslo", "Paris", "Rome") for text, _ in found(ended)) < 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to label with"),
        (["--pattern", r"\d+"], "is not TYPE=REGEX"),
        (["--pattern", r"(?<=Dr )\w+"], "is not TYPE=REGEX"),
        (["--pattern", "X=(a"], "cannot be used as a regular expression"),
        (["--pattern", "X=a{999999999}"], "10,000 times"),
        (["--pattern", "X=a", "--map", "X"], "is not OLD=NEW"),
        (["--pattern", "X=a", "--map", "X=Y", "--map", "X=Z"], "two names"),
        (["--pattern", "X=a", "--trust", "anna"], "names no source"),
        (["--pattern", "X=a", "--combine", "votes"], "vote"),
        (["--pattern", "X=a", "--runner", "ray", "-o", "out"], "leave out --runner ray"),
        (["--labels", "missing.jsonl"], "does not exist"),
        (["--labels", "other.jsonl"], "none of its records has the id or the text"),
        (["--labels", "other.jsonl", "-o", "other.jsonl"], "would replace what is being read"),
        (["--tagger", "other.jsonl"], "which --labels may read"),
    ],
)
def test_a_mistake_in_the_sources_is_explained(label, refusal, arguments, message):
    write("other.jsonl", [{"id": 1, "text": "Quite another text.", "spans": []}])
    assert message in refusal("label", "in.jsonl", *arguments)


def test_a_spacy_pipeline_is_a_source_and_its_output_is_cached(label):
    spacy = pytest.importorskip("spacy")
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "GPE", "pattern": "New York"}])
    nlp.to_disk("pipeline")
    first, again = (label("--tagger", "pipeline", "--map", "GPE=LOC") for _ in range(2))
    assert found(first) == found(again) == [("New York", "LOC")]
    assert "0 of them from the cache" in first.err and "3 of them from the cache" in again.err
    nlp.get_pipe("entity_ruler").add_patterns([{"label": "DRUG", "pattern": "aspirin"}])
    nlp.to_disk("pipeline")
    assert ("aspirin", "DRUG") in found(label("--tagger", "pipeline"))


def test_a_token_classifier_is_a_source_however_long_the_sentence(command, refusal, tiny_encoder):
    import torch
    from transformers import AutoTokenizer, BertConfig, BertForTokenClassification

    tokenizer = AutoTokenizer.from_pretrained(tiny_encoder)
    sizes = {"hidden_size": 3, "num_hidden_layers": 0, "num_attention_heads": 1, "max_position_embeddings": 34}
    names = {0: "O", 1: "B-LOC", 2: "I-LOC"}
    model = BertForTokenClassification(BertConfig(vocab_size=len(tokenizer), id2label=names, **sizes))
    with torch.no_grad():  # A piece's embedding is its tag.
        tags = torch.zeros(len(tokenizer), dtype=torch.long)
        tags[tokenizer.convert_tokens_to_ids(["oslo", "new", "york"])] = torch.tensor([1, 1, 2])
        model.bert.embeddings.word_embeddings.weight.copy_(9 * torch.eye(3)[tags])
        model.classifier.weight.copy_(torch.eye(3))
    model.save_pretrained("classifier")
    tokenizer.save_pretrained("classifier")
    write("in.txt", "Nothing.\n" + "from Oslo by hydrofoil to New York and " * 150)
    assert found(command("label", "in.txt", "--tagger", "classifier")) == [("Oslo", "LOC"), ("New York", "LOC")] * 150
    assert "not a token classifier" in refusal("label", "in.txt", "--tagger", tiny_encoder)

    torch.save(model.state_dict(), "classifier/pytorch_model.bin")
    Path("classifier/model.safetensors").unlink()
    assert "safetensors" in refusal("label", "in.txt", "--tagger", "classifier")


@pytest.fixture
def toy_sources(command, toy):
    """A file that has most of the toy text's places, a dictionary of its food, and a pattern."""
    rows = [{"text": it.text, "spans": quoted(("Oslo", "GPE"), ("Rome", "GPE"))} for it in toy.train.records()]
    write("<b>.jsonl", rows)
    write("t.csv", "term,type,id,regex\nbread,FOOD,F1\nrice,FOOD,F2\nnoon,O\n,FOOD,F3,so[u]p\n")
    return {"labels": "<b>.jsonl", "dictionary": "t.csv", "pattern": {"LOC": "Oslo|Paris"}, "map": {"GPE": "LOC"}}


def test_a_run_trains_on_its_sources_and_describes_them(command, toy, toy_sources, tiny_encoder):
    text, dev = toy.folder / "train.conll", toy.folder / "dev.conll"
    settings = {"effort": "quick", "voters": 1, "steps": 20, "dev_use": "none"}
    options = {"encoder": tiny_encoder, "settings": settings, "runner": "local", "test": dev, "tag_column": "none"}
    result = weaktag.train(text, "run", **toy_sources, **options).result
    terms, pattern, file = result["labels"]["sources"]
    words = toy.train.sentences.words.to_pylist()
    assert (terms["name"], terms["non_entities"]) == ("t.csv", words.count("noon"))
    assert pattern["spans"] == words.count("Oslo") + words.count("Paris")
    assert file["others"][pattern["name"]] == {"agrees": words.count("Oslo"), "conflicts": 0}
    assert 0.8 < file["precision"] <= 1 and 0.5 < file["recall"] == file["types"]["LOC"]["recall"] < 0.8
    assert result["scores"]["dictionary"]["test"]["strict"]["precision"] == 1
    page = Path("run/report.html").read_text()
    assert "&lt;b&gt;.jsonl" in page and "<b>.jsonl" not in page

    flags = [
        part
        for name in ("labels", "dictionary", "pattern", "map")
        for part in (f"--{name}", result["data"]["sources"][name])
    ]
    flags += [f"--set={name}={value}" for name, value in settings.items()]
    again = command(
        "train", text, "--tag-column", "none", "--test", dev, "--encoder", tiny_encoder, *flags, "-o", "run"
    )
    assert "already finished" in again.err
    assert "sources alone" in again.out and "<b>.jsonl alone gives 'Rome' (LOC)" in again.out


def test_an_audit_describes_the_sources_and_keeps_a_dictionarys_ids_patterns_and_o_terms(
    toy, toy_sources, tiny_encoder
):
    options = {"encoder": tiny_encoder, "settings": {"voters": 2, "steps": 20}, "runner": "local"}
    audit = weaktag.audit(toy.folder / "train.conll", "found", **toy_sources, **options)
    assert [source["kind"] for source in audit.result["labels"]["sources"]] == [
        "input",
        "dictionary",
        "pattern",
        "labels",
    ]
    assert "&lt;b&gt;.jsonl" in Path("found/audit.html").read_text()
    back = read_dictionary("found/dictionary.tsv")
    assert (back.ids, back.terms["noon"]) == ({"bread": "F1", "rice": "F2"}, ("O",))
    assert [(it.expression, it.label, it.id) for it in back.patterns] == [("so[u]p", "FOOD", "F3")]


def test_clean_sentences_check_the_sources(label):
    write("t.tsv", "Oslo\tLOC\n")
    write(
        "clean.jsonl", [{"text": f"They flew to Oslo on day {day}.", "spans": [[13, 17, "LOC"]]} for day in range(30)]
    )
    arguments = ["--dictionary", "t.tsv", "--pattern", "LOC=flew"]
    assert ("flew", "LOC") in found(label(*arguments))
    assert set(found(label(*arguments, "--clean", "clean.jsonl"))) == {("Oslo", "LOC")}


@pytest.mark.parametrize(
    ("failed", "reason"),
    [
        ({"error": "timed out"}, "neither text nor labels"),
        ({"entities": None}, "null as its entities"),
        ({"response": "I cannot help with that."}, "no JSON in the field 'response'"),
        ({"response": '[{"text": "Oslo", "lab'}, "no JSON in the field 'response'"),
        ({"response": '[{"text": "Oslo", "label": "LOC"}, {"te'}, "no JSON in the field 'response'"),
        ({"response": "<think>Perhaps [] will do, but"}, "no JSON in the field 'response'"),
    ],
)
def test_a_failed_answer_is_counted_and_is_no_vote(label, failed, reason):
    write("a.jsonl", [{"id": 1, "spans": quoted(("Oslo", "LOC"))}])
    write("b.jsonl", [{"id": 1, **failed}, {"id": 2, "entities": quoted(("York", "LOC"))}])
    write("c.jsonl", [{"id": 1, **failed}, {"id": 2, "spans": []}])
    ended = label("--labels", "a.jsonl", "--labels", "b.jsonl", "--labels", "c.jsonl", "--combine", "vote")
    assert f"1 record skipped for having {reason}" in ended.err
    assert ("Oslo", "LOC") in found(ended)


BOTH = quoted(("Oslo", "LOC"), ("New York", "LOC"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", [{"id": 1, "response": json.dumps(BOTH)}]),
        ("a.jsonl", [{"id": 1, "answer": f"Here they are:\n```json\n{json.dumps({'entities': BOTH})}\n```"}]),
        ("a.jsonl", [{"id": 1, "response": f"<think>Not [].</think> Found [2]: {json.dumps(BOTH)} Anything else?"}]),
        ("a.jsonl", [{"text": TEXTS[0], "output": BOTH}]),
        ("a.jsonl", [{"id": 1, "entities": {"LOC": ["Oslo", "New York"], "PER": []}}]),
        ("a.jsonl", [{"id": 1, "LOC": ["Oslo", "New York"], "PER": []}]),
        ("a.csv", "ID,entity,type\n1,Oslo,LOC\n1,New York,LOC\n2,,\n"),
        ("a.tsv", f"id\tspans\n1\t{json.dumps(BOTH)}\n3\t{json.dumps(BOTH)[:20]}\n"),
    ],
)
def test_answers_are_read_in_the_shapes_that_language_models_and_spreadsheets_give(label, name, content):
    write(name, content)
    assert found(label("--labels", name)) == [("Oslo", "LOC"), ("New York", "LOC")]


def test_answers_whose_ids_count_from_another_number_are_refused(command, refusal):
    write("in.jsonl", [{"id": number, "text": f"We saw town{number}."} for number in range(20)])
    write("a.jsonl", [{"id": number + 1, "spans": quoted((f"town{number}", "LOC"))} for number in range(20)])
    assert "numbers the records as the input does" in refusal("label", "in.jsonl", "--labels", "a.jsonl")


@pytest.mark.parametrize("text", [None, ""])
def test_an_answer_whose_text_is_blank_pairs_by_id(label, text):
    write("a.jsonl", [{"id": 1, "text": text, "spans": quoted(("Oslo", "LOC"))}])
    assert found(label("--labels", "a.jsonl")) == [("Oslo", "LOC")]


def test_an_answer_by_an_id_that_several_texts_have_is_not_given_to_the_first(command):
    write("in.jsonl", [{"id": 1, "text": "in Oslo"}, {"id": 1, "text": "to Rome"}, {"id": 2, "text": "at Bern"}])
    write("a.jsonl", [{"id": 1, "spans": [[3, 7, "LOC"]]}, {"id": 2, "spans": [[3, 7, "LOC"]]}])
    ended = command("label", "in.jsonl", "--labels", "a.jsonl")
    assert found(ended) == [("Bern", "LOC")]
    assert "an id that the input lacks or gives to several texts" in ended.err
