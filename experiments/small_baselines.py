"""What `small.py` measures the students against: spaCy's small CNN, trained on the labels that weaktag gets."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import spacy
from spacy.cli.init_config import init_config
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import fix_random_seed, load_model_from_config, minibatch

from weaktag.datasets.corpus import Corpus, Sentences, Span

_WORDS, _MOST_EPOCHS = 600_000, 15


def train_spacy(corpora: Sequence[Corpus], folder: Path, seed: int) -> None:
    """The network and optimiser of `spacy init config --optimize efficiency`. An unlabelled word is O."""
    fix_random_seed(seed)
    nlp = load_model_from_config(init_config(lang="en", pipeline=["ner"], optimize="efficiency"), auto_fill=True)
    examples = [example for corpus in corpora for example in _examples(nlp, corpus)]
    optimiser = nlp.initialize(lambda: examples)
    for _ in range(min(_MOST_EPOCHS, round(_WORDS / sum(map(len, examples))))):
        random.shuffle(examples)
        for batch in minibatch(examples, 16):
            nlp.update(batch, drop=0.1, sgd=optimiser)
    nlp.to_disk(folder)


def _examples(nlp: Any, corpus: Corpus) -> list[Any]:
    text, tags = corpus.sentences, ["O"] * corpus.sentences.word_count
    for span in corpus.entities:
        tags[span.start : span.end] = [f"B-{span.label}", *[f"I-{span.label}"] * (span.end - span.start - 1)]
    return [
        Example(Doc(nlp.vocab, text[index]), Doc(nlp.vocab, text[index], ents=tags[start:end]))
        for index, (start, end) in enumerate(zip(text.bounds, text.bounds[1:], strict=False))
    ]


def spacy_entities(folder: Path, text: Sentences) -> list[Span]:
    """On the corpus's own words, as weaktag's taggers are scored."""
    nlp = spacy.load(folder)
    documents = nlp.pipe(Doc(nlp.vocab, text[index]) for index in range(len(text)))
    return [
        Span(first + entity.start, first + entity.end, entity.label_)
        for first, document in zip(text.bounds.tolist(), documents, strict=False)
        for entity in document.ents
    ]
