import pytest

from weaktag.datasets.files import read_corpus
from weaktag.evaluation.scores import score
from weaktag.example import FOLDER
from weaktag.sources.dictionaries.dictionary import read_dictionary
from weaktag.sources.dictionaries.matching import Matcher


@pytest.mark.parametrize("name", ["dev.jsonl", "test.jsonl"])
def test_the_examples_dictionary_is_precise_and_incomplete(name):
    gold = read_corpus(FOLDER / name, complete=True)
    scores = score(gold, Matcher(read_dictionary(FOLDER / "terms.tsv")).entities(gold.sentences))["strict"]
    assert gold.types == ("CROP", "PEST", "PESTICIDE")
    assert scores["precision"] > 0.9
    assert 0.4 < scores["recall"] < 0.65


def test_no_sentence_of_the_example_occurs_twice():
    names = ["abstracts.txt", "dev.jsonl", "test.jsonl", "new.txt"]
    parts = [read_corpus(FOLDER / name, complete=False).sentences for name in names]
    sentences = [tuple(part[index]) for part in parts for index in range(len(part))]
    assert len(set(sentences)) == len(sentences) > 400
