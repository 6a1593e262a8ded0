"""What `small.py` measures the students against: spaCy's small CNN, and the transformers pipeline."""

import random
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import spacy
from spacy.cli.init_config import init_config
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import fix_random_seed, load_model_from_config, minibatch

from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.datasets.spans import Span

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


def spacy_tagger(folder: Path) -> Callable[[list[str]], Any]:
    nlp = spacy.load(folder)
    return lambda texts: [[(it.start_char, it.end_char, it.label_) for it in doc.ents] for doc in nlp.pipe(texts)]


def pipeline_tagger(folder: Path) -> Callable[[list[str]], Any]:
    """In float32, with batches of texts of like lengths."""
    from transformers import pipeline

    ner = pipeline("token-classification", str(folder), aggregation_strategy="first", batch_size=16, device="cpu")

    def tag(texts: list[str]) -> list[Any]:
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        found = dict(zip(order, ner([texts[index] for index in order]), strict=True))
        return [found[index] for index in range(len(texts))]

    return tag


def pipeline_entities(folder: Path, corpus: Corpus) -> list[Span]:
    """Each entity as the corpus's words that it touches."""
    records, spans, first = list(corpus.records()), [], 0
    for record, entities in zip(records, pipeline_tagger(folder)([record.text for record in records]), strict=True):
        starts, ends = zip(*record.words, strict=True)
        touched = {(bisect_right(ends, it["start"]), bisect_left(starts, it["end"])): it for it in entities}
        spans += [Span(first + start, first + end, it["entity_group"]) for (start, end), it in touched.items()]
        first += len(record.words)
    return spans
