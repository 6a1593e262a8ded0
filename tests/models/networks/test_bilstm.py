import numpy as np
import pytest

from weaktag.datasets.corpus import Sentences
from weaktag.errors import WeaktagError
from weaktag.models.networks.bilstm import read_vectors
from weaktag.models.tagger import Tagger


def test_it_learns_the_toy_corpus_without_vectors(tagger_of, toy):
    found = tagger_of(encoder="bilstm", decoder="crf").entities(toy.dev.sentences)
    right = {(s.start, s.end, s.label) for s in found} & {(s.start, s.end, s.label) for s in toy.dev.entities}
    assert len(right) >= 0.9 * max(len(found), len(toy.dev.entities))


def test_a_sentence_is_read_alike_alone_and_beside_longer_ones(tagger_of):
    tagger, short = tagger_of(encoder="bilstm", decoder="crf"), ["to", "Oslo"]
    (alone,) = tagger.predictions(Sentences.of([short]))
    (beside,) = tagger.predictions(Sentences.of([short, ["Donaudampfschifffahrtsgesellschaft", "北", "\u200b"] * 4]))
    np.testing.assert_allclose(alone.emissions, beside.emissions[:2], atol=1e-5)


def test_vectors_tell_it_about_words_that_it_never_saw_and_are_saved_with_it(tagger_of, toy, tmp_path):
    kinds = {"zzz": "LOC", "qqq": "FOOD"}
    kinds |= {toy.dev.sentences.words[s.start].as_py().lower(): s.label for s in toy.dev.entities}
    file = tmp_path / "vectors.txt"
    file.write_text("".join(f"{word} {'3 0 ' * 8 if kind == 'LOC' else '0 3 ' * 8}\n" for word, kind in kinds.items()))
    tagger_of(encoder="bilstm", vectors=str(file)).save(tmp_path / "model")
    file.unlink()
    (record,) = Tagger.load(tmp_path / "model").tag("They sell Qqq and Zzz at the market.")
    assert [(span["text"], span["label"]) for span in record["spans"]] == [("Qqq", "FOOD"), ("Zzz", "LOC")]


@pytest.mark.parametrize(
    "content",
    ["the 1 2\nat home 3 4\n", "2 2\nthe 1 2 \nat home 3 4 \n", "\ufeffthe\t1\t2\r\n\r\nat home\t3.0\t4e0"],
)
def test_glove_and_word2vec_files_read_alike(content, tmp_path):
    (tmp_path / "vectors.txt").write_bytes(content.encode())
    words, values = read_vectors(tmp_path / "vectors.txt")
    assert (words, values.tolist()) == (["the", "at home"], [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"the 1 2\nof 3\n", "line 2: expected a word and 2 numbers"),
        (b"the\n", "line 1: expected a word and its numbers"),
        (b"", "holds no word vectors"),
        (b"2 2\nthe \xff\xfe\x00", "text format"),
        (None, "Cannot read the word vectors"),
    ],
)
def test_bad_vectors_get_a_message(content, message, tmp_path):
    if content is not None:
        (tmp_path / "vectors.txt").write_bytes(content)
    with pytest.raises(WeaktagError, match=message):
        read_vectors(tmp_path / "vectors.txt")
