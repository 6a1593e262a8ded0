import json
import random

import pytest

from weaktag.errors import WeaktagError

WORDS = ["Ferries", "reach", "New", "York"]


def found(records):
    return [record.text[span.start : span.end] for record in records for span in record.spans]


@pytest.mark.parametrize(
    "row",
    [
        {"tokens": WORDS, "entities": [{"type": "LOC", "start": 2, "end": 4}], "relations": []},
        {"text": " ".join(WORDS), "tokens": WORDS, "entities": [{"type": "LOC", "start": 2, "end": 4}]},
        {"tokenized_text": WORDS, "ner": [[2, 3, "LOC"]]},
        {"tokens": WORDS, "spans": [{"label": "LOC", "start": 14, "end": 22}]},
    ],
)
def test_offsets_may_count_words(read, row):
    assert found(read("a.json", json.dumps([row]))) == ["New York"]


def test_offsets_with_two_readings_need_the_format(read):
    content = json.dumps({"tokens": WORDS, "ner": [[2, 3, "LOC"]]})
    with pytest.raises(WeaktagError, match=r"--format spert.*--format gliner"):
        read("a.jsonl", content)
    assert [found(read("a.jsonl", content, format=name)) for name in ("spert", "gliner")] == [["New"], ["New York"]]


def test_short_words_never_make_words_pass_for_characters(read):
    draw = random.Random(0)
    for _ in range(50):
        words = draw.choices(["a", "I", "to", "北", ".", "Oslo"], k=draw.randint(1, 6))
        start = draw.randrange(len(words))
        end = draw.randint(start + 1, len(words))
        spert = {"tokens": words, "entities": [{"type": "X", "start": start, "end": end}]}
        for row in (spert, {"tokenized_text": words, "ner": [[start, end - 1, "X"]]}):
            assert found(read("a.jsonl", json.dumps(row))) == [" ".join(words[start:end])]


def test_a_span_past_the_last_word_is_refused(read):
    with pytest.raises(WeaktagError, match="do not all lie within its 4 words"):
        read("a.jsonl", json.dumps({"tokenized_text": WORDS, "ner": [[2, 5, "LOC"]]}))
