import io
import random
import sys

import pytest

from weaktag.datasets.files import read_records
from weaktag.errors import WeaktagError

WORDS = ["Spray", "maize", "with", "the", "patients", "took", "in", "Oslo", "and", "group", "text", "word", "tag", "12"]
LIKE_TAGS = [
    "S-metolachlor",
    "E-mail",
    "U-Bahn",
    "B-cell",
    "I-95",
    "B-ALL",
    "L-DOPA",
    "O",
    "I",
    "B",
    "0",
    "1",
    "?",
    "-",
]
MARKS = ['"', "#", "|t|", "{", "[1]", "a,", "b;"]


def prose(draw):
    """Lines with more than their share of what tags and other formats look like, above all at their ends."""

    def line():
        words = draw.choices(WORDS * 6 + LIKE_TAGS + MARKS, k=draw.randint(1, 8))
        return " ".join([*words, draw.choice(LIKE_TAGS + WORDS + ["today."] * 10)])

    return [line() for _ in range(draw.choice([1, 1, 2, 3, 5, 30]))]


def test_generated_prose_is_never_taken_for_another_format(read):
    draw, refusals = random.Random(0), []
    for _ in range(400):
        lines = prose(draw)
        try:
            assert [record.text for record in read("a.txt", "\n".join(lines), labels=False)] == lines
        except WeaktagError as error:
            refusals.append(str(error))
    assert all("--format text" in message for message in refusals)
    assert len(refusals) < 5


@pytest.mark.parametrize(
    "text",
    [
        "Spray maize with S-metolachlor\n",
        "Spray S-metolachlor\nApply S-metolachlor\n",
        "Patients with B-ALL\nChildren with B-CLL\n",
        "1\tThe ferry left.\n2\tIt rained in the U-Bahn\n",
        "B-cells die\nB-cells live\n",
        "Chapter 1\nChapter 2\n",
        "[1] Smith said so.\n",
    ],
)
def test_prose_that_ends_like_a_tag_keeps_its_words(read, monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    for records in (read("a.txt", text), read_records("-")):
        assert [record.text for record in records] == text.splitlines()


@pytest.mark.parametrize(
    "text",
    [
        "Oslo B-LOC\n",
        "She was treated for\tB-ALL\n",
        "Blood group O\n" * 6,
        '{"a": 1} is JSON.\n',
        "12|t|A title\nand prose\n",
    ],
)
def test_in_doubt_the_option_is_named(read, text):
    with pytest.raises(WeaktagError, match="--format text"):
        read("a.txt", text)
    assert [record.text for record in read("a.txt", text, format="text")] == text.splitlines()
