"""An example of each row of the tables in `dialects`, as its tool writes it."""

import json
import re

import pytest

from weaktag.errors import WeaktagError

TEXT = "Mira Holt flew from Oslo to Lima."
WORDS = ["Mira", "Holt", "flew", "from", "Oslo", "to", "Lima", "."]
MIRA = [(0, 9, "PER")]
QUOTED = [{"text": "Mira Holt", "label": "PER"}]
REPLY = json.dumps({"entities": QUOTED})
CHAT = {"id": "chatcmpl-7", "choices": [{"index": 0, "message": {"role": "assistant", "content": REPLY}}]}
MESSAGE = {"role": "assistant", "content": [{"type": "thinking", "thinking": "[]"}, {"type": "text", "text": REPLY}]}
GEMINI = {"candidates": [{"content": {"role": "model", "parts": [{"text": REPLY[:9]}, {"text": REPLY[9:]}]}}]}
EXTRACTION = {"extraction_class": "PER", "extraction_text": "Mira Holt", "attributes": {}}


def piece(tag, word, *offsets):
    return {"entity": tag, "score": 0.5, "word": word, **dict(zip(("start", "end"), offsets, strict=False))}


SPANS = {
    "triple": [0, 9, "PER"],
    "spaCy": {"start": 0, "end": 9, "label": "PER"},
    "doccano": {"id": 4, "start_offset": 0, "end_offset": 9, "label": "PER"},
    "Label Studio": {"start": 0, "end": 9, "text": "Mira Holt", "labels": ["PER"]},
    "Stanza": {"text": "Mira Holt", "type": "PER", "start_char": 0, "end_char": 9},
    "Presidio": {"entity_type": "PER", "start": 0, "end": 9, "score": 0.85},
    "Comprehend": {"Score": 0.9, "Type": "PER", "Text": "Mira Holt", "BeginOffset": 0, "EndOffset": 9},
    "NeMo Guardrails": {"value": "Mira Holt", "suggested_label": "PER", "start_position": 0, "end_position": 9},
    "Rasa": {"start": 0, "end": 9, "value": "m_holt", "entity": "PER"},
    "transformers": {"entity_group": "PER", "score": 0.9, "word": "mira holt", "start": 0, "end": 9},
    "the text under entity": {"entity": "Mira Holt", "tag": "PER", "startOffset": 0, "endOffset": 9},
    "the text under label": {"label": "Mira Holt", "type": "PER", "start": 0, "end": 9},
}
RECORDS = {
    **{name: {"text": TEXT, "entities": [span]} for name, span in SPANS.items()},
    "GLiNER": {"tokenized_text": WORDS, "ner": [[0, 1, "PER"]]},
    "SpERT": {"tokens": WORDS, "entities": [{"type": "PER", "start": 0, "end": 2}]},
    "OneIE": {"tokens": WORDS, "entity_mentions": [{"start": 0, "end": 2, "entity_type": "PER", "text": "Mira Holt"}]},
    "Hugging Face": {"tokens": WORDS, "ner_tags": ["B-PER", "I-PER", *"OOOOOO"]},
    "GLiNER2": {"text": TEXT, "entities": {"PER": [{"text": "Mira Holt", "start": 0, "end": 9}], "ORG": []}},
    "LangExtract": {"text": TEXT, "extractions": [EXTRACTION | {"char_interval": {"start_pos": 0, "end_pos": 9}}]},
    "pieces": {
        "text": TEXT,
        "spans": [piece("B-PER", "Mi", 0, 2), piece("B-PER", "##ra", 2, 4), piece("I-PER", "Holt", 5, 9)],
    },
}
ANSWERS = {
    "LangExtract, not aligned": {"document_id": 1, "extractions": [EXTRACTION | {"char_interval": None}]},
    "GLiNER2's training data": {"input": TEXT, "output": {"entities": {"PER": ["Mira Holt"]}}},
    "pieces without offsets": {
        "id": 1,
        "spans": [piece("B-PER", "Mi"), piece("I-PER", "##ra"), piece("I-PER", "Holt")],
    },
    "spacy-llm": {"id": 1, "spans": [*QUOTED, {"text": "Oslo", "label": "PER", "is_entity": False}]},
    "spacy-llm's label": {"id": 1, "spans": [*QUOTED, {"text": "Oslo", "label": "==NONE=="}]},
    "a model's None": {"id": 1, "spans": [*QUOTED, {"text": "Oslo", "type": "None"}]},
    "an id from a column with gaps": {"id": "1.0", "spans": QUOTED},
    "a span on each row": {"id": 1, "text": "Mira Holt", "label": "PER"},
    "OpenAI's batch": {
        "id": "batch_req_7",
        "custom_id": "1",
        "response": {"status_code": 200, "body": CHAT},
        "error": None,
    },
    "OpenAI's chat": {"id": 1, "response": CHAT},
    "OpenAI's chat, unwrapped": CHAT | {"text": TEXT},
    "OpenAI's chat, in a string": {"id": 1, "response": json.dumps(CHAT)},
    "OpenAI's completion": {"id": 1, "choices": [{"text": REPLY}]},
    "OpenAI's tool call": {
        "id": 1,
        "choices": [{"message": {"content": None, "tool_calls": [{"function": {"arguments": REPLY}}]}}],
    },
    "OpenAI's response": {"id": 1, "response": {"text": {"format": {}}, "output": [{"type": "reasoning"}, MESSAGE]}},
    "OpenAI's response, unwrapped": {"id": 1, "output": [MESSAGE]},
    "Anthropic's batch": {"custom_id": "1", "result": {"type": "succeeded", "message": {"type": "message", **MESSAGE}}},
    "Anthropic's tool call": {"id": 1, "content": [{"type": "tool_use", "name": "ner", "input": {"entities": QUOTED}}]},
    "Gemini's batch": {"key": "1", "response": GEMINI},
    "Bedrock's batch": {"recordId": "1", "modelInput": {}, "modelOutput": {"output": {"message": MESSAGE}}},
    "Ollama": {"id": 1, "model": "m", "message": {"role": "assistant", "content": REPLY}, "done": True},
}


@pytest.fixture
def answers(read, spans):
    """The spans of rows that label `TEXT`, whose id is 1."""
    return lambda *rows: spans(read("a.jsonl", "\n".join(map(json.dumps, rows)), texts={"1": TEXT}))


@pytest.mark.parametrize("tool", RECORDS)
def test_a_tools_record_is_read_as_annotated_data_and_as_a_source(read, spans, answers, tool):
    assert spans(read("a.jsonl", json.dumps(RECORDS[tool]))) == answers(RECORDS[tool]) == MIRA


@pytest.mark.parametrize("tool", ANSWERS)
def test_a_tools_answer_is_read_as_a_source(answers, tool):
    assert answers(ANSWERS[tool]) == MIRA


@pytest.mark.parametrize(
    "reply",
    [
        f'```json\n[{{"text": "Oslo", "label": "PER"}}]\n```\nSorry, I meant:\n```json\n{REPLY}\n```',
        f'You asked for {{"entities": [{{"text": ..., "label": ...}}]}}. Here: {REPLY}',
        f'```json\n{REPLY}\n```\nWithout any, I would have written {{"entities": []}}.',
        f"<think>Not [].</think> Found [1]: {json.dumps(QUOTED)} Anything else?",
        "{'PER': ['Mira Holt']}",
        "[('Mira Holt', 'PER'),]",
        '{"reasoning": "A name, I\'d say [sic", "named_entities": [{"name": "Mira Holt", "type": "PER"}]}',
        '{"text": "Mira Holt", "label": "PER"}',
        '{"PER": "Mira Holt"}',
    ],
)
def test_a_replys_answer_is_its_last_json_that_has_entities(answers, reply):
    assert answers({"id": 1, "response": reply}) == MIRA


@pytest.mark.parametrize(
    "reply",
    [
        '{"PER": ["Mira Holt"], "LOC": ["Oslo"], "LOC": ["Lima"]}',
        "{'PER': ['Mira Holt'], 'LOC': 'Oslo', 'LOC': 'Lima'}",
        '{"PER": "Mira Holt", "LOC": ["Oslo", "Lima"], "ORG": null}',
        "\n".join(json.dumps({"text": text, "label": "LOC"}) for text in ("Mira Holt", "Oslo", "Lima")),
    ],
)
def test_a_reply_loses_none_of_its_entities(answers, reply):
    assert [span[:2] for span in answers({"id": 1, "response": reply})] == [(0, 9), (20, 24), (28, 32)]


@pytest.mark.parametrize("names", [("PER", "LOC", "ORG"), ("person", "location", "company")])
@pytest.mark.parametrize("under", [None, "entities", "response"])
def test_a_type_may_have_a_list_a_string_or_null(answers, names, under):
    lists = dict(zip(names, (["Mira Holt"], "Oslo", None), strict=True))
    row = {"id": 1, "model": "small", **({under: lists} if under else lists)}
    assert answers(row) == [(0, 9, names[0]), (20, 24, names[1])]


def test_pieces_with_words_between_them_are_two_entities(answers):
    pieces = [piece("I-LOC", "Oslo", 20, 24), piece("O", "to", 25, 27), piece("I-LOC", "Lima", 28, 32)]
    for given in (pieces, pieces[::2]):
        assert answers({"id": 1, "spans": given}) == [(20, 24, "LOC"), (28, 32, "LOC")]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"custom_id": "1", "response": {"status_code": 429, "body": {"error": {"message": "Slow down"}}}}, "an error"),
        ({"custom_id": "1", "response": None, "error": {"code": "batch_expired"}}, "null as its response"),
        ({"custom_id": "1", "result": {"type": "expired"}}, "neither text nor labels"),
        ({"id": 1, "choices": [{"message": {"content": None, "refusal": "No."}}]}, "no list of entities"),
        ({"id": 1, "response": {"detail": "Bad gateway"}}, "no list of entities"),
        ({"id": 1, "response": "PER: Mira Holt"}, "no JSON in the field 'response'"),
        ({"id": 1, "response": f"{REPLY} Or rather: {REPLY[:-4]}"}, "cut off"),
        ({"id": 1, "response": "{'PER': [print('x')]}"}, "invalid"),
        ({"custom_id": "request-1", "response": "[]"}, "an id that the input lacks.*'request-1'.*such as '1'"),
        ({"text": TEXT, "error": "timed out"}, "an error in place"),
    ],
)
def test_a_failed_request_is_no_vote_and_a_file_of_them_is_refused_with_the_cause(read, row, cause):
    content = json.dumps(row) + "\n"
    assert len(read("a.jsonl", content + '{"id": 1, "response": "[]"}', texts={"1": TEXT})) == 1
    with pytest.raises(WeaktagError, match=f"none of its records can be used: 1 record skipped .*{cause}"):
        read("a.jsonl", content, texts={"1": TEXT})


@pytest.mark.parametrize(
    "row",
    [
        {"text": TEXT, "person": ["Mira Holt"]},
        {"text": TEXT, "found": {"person": ["Mira Holt"]}},
        {"text": TEXT, "entities": {"person": ["Mira Holt"]}},
        {"text": TEXT, "spans": QUOTED},
        {"text": TEXT, "spans": [{"entity": "Mira Holt", "kind": "PER", "start": 0, "end": 9}]},
        {"text": TEXT, "extractions": [EXTRACTION | {"char_interval": None}]},
        {"input": TEXT, "output": {"entities": {"person": ["Mira Holt"]}}},
    ],
    ids=lambda row: json.dumps(list(row.values())[1])[:40],
)
def test_annotated_data_that_fits_no_dialect_is_refused(read, row):
    with pytest.raises(WeaktagError, match=r"a\.jsonl, line 1"):
        read("a.jsonl", json.dumps(row))
    assert read("a.jsonl", json.dumps(row), tag_column="none")[0].text == TEXT


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.jsonl", json.dumps({"text": TEXT, "found": [[0, 9, "PER"]]}), MIRA),
        ("a.jsonl", json.dumps({"text": TEXT, "a": {"b": [{"c": [SPANS["spaCy"]]}]}}), MIRA),
        ("a.jsonl", json.dumps({"text": TEXT, "found": {"PER": [{"text": "Mira Holt", "start": 0, "end": 9}]}}), MIRA),
        ("a.jsonl", json.dumps({"tokens": WORDS, "y": ["B-PER", "I-PER", *"OOOOOO"]}), MIRA),
        ("a.jsonl", '{"tokens": ["Mira", "flog"], "tags": ["NE", "VVFIN"]}', [(0, 4, "NE"), (5, 9, "VVFIN")]),
        ("a.csv", "word,tag\nMira,NE\nflog,VVFIN\n", [(0, 4, "NE"), (5, 9, "VVFIN")]),
    ],
)
def test_the_option_that_a_refusal_names_reads_the_file(read, spans, name, content, expected):
    with pytest.raises(WeaktagError) as refusal:
        read(name, content)
    column = re.search(r"--tag-column ([\w.]*\w)", str(refusal.value))[1]
    assert spans(read(name, content, tag_column=column)) == expected


def test_tags_without_a_prefix_need_no_option_if_any_record_has_an_o(read, spans):
    content = '{"tokens": ["Oslo"], "tags": ["LOC"]}\n{"tokens": ["Go"], "tags": ["O"]}'
    assert spans(read("a.jsonl", content)) == [(0, 4, "LOC")]


@pytest.mark.parametrize(("given", "kept"), [({"id": "Q1"}, "Q1"), ({"kb_id": "Q1"}, "Q1"), ({"id": 4}, None)])
def test_a_spans_id_is_kept_unless_it_only_numbers_the_annotation(read, given, kept):
    [record] = read("a.jsonl", json.dumps({"text": TEXT, "spans": [SPANS["spaCy"] | given]}))
    assert record.spans[0].id == kept


@pytest.mark.parametrize("record", [{"id": 1}, {"text": TEXT}], ids=["id", "text"])
@pytest.mark.parametrize(
    ("value", "name"), [(REPLY, "response"), ({"PER": ["Mira Holt"]}, "response"), (QUOTED, "entities")]
)
def test_an_answer_under_an_unknown_name_is_refused_with_the_name_that_reads_it(answers, record, value, name):
    with pytest.raises(WeaktagError, match=f"the field 'result' seems to hold labels.*'{name}'"):
        answers(record | {"result": value})
    assert answers(record | {name: value}) == MIRA
