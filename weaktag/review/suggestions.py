"""With `--llm`: the language model's answers, which the page suggests until the tagger has learnt from the user."""

import threading
from collections.abc import Sequence
from queue import LifoQueue

from weaktag.datasets.corpus import Record
from weaktag.datasets.record import in_words
from weaktag.datasets.spans import NOT_AN_ENTITY, Span
from weaktag.errors import WeaktagError
from weaktag.options import DataOptions, LanguageModelOptions, SourceOptions
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.dictionaries.spelling import type_key

AHEAD = 3
"""So many of the coming sentences are asked about while the user reads."""
_PATIENCE_SECONDS = 1.0


class Suggestions:
    """Asks in a thread, the latest wish first, so that a slow server never holds up a question."""

    def __init__(self, options: DataOptions) -> None:
        alone = SourceOptions.of(**{name: getattr(options, name) for name in LanguageModelOptions.model_fields})
        model = SourceSet(alone, options.reading.splitter).language_model
        assert model is not None
        self._model, self._mapped = model, {type_key(old): new for old, new in options.mapped.items()}
        self._spans: dict[str, list[Span] | None] = {}
        self._wanted, self._answered = LifoQueue[str](), threading.Condition()
        threading.Thread(target=self._ask, name="suggestions", daemon=True).start()

    def prefetch(self, texts: Sequence[str]) -> None:
        for text in reversed(texts):
            self._wanted.put(text)

    def has_answered(self, text: str) -> bool:
        """It waits for a moment."""
        self.prefetch([text])
        with self._answered:
            return self._answered.wait_for(lambda: text in self._spans, _PATIENCE_SECONDS)

    def spans(self, record: Record, types: Sequence[str]) -> list[Span] | None:
        """Counted in the record's words, and with the `types` as they are spelt there. None if there is no answer."""
        if (found := self._spans.get(record.text)) is None:
            return None
        spelt = {type_key(name): name for name in types}
        return [
            Span(span.start, span.end, spelt[type_key(label)])
            for span in in_words(record, found)
            if (label := self._mapped.get(type_key(span.label), span.label)) != NOT_AN_ENTITY
            if type_key(label) in spelt and span.start < span.end
        ]

    def _ask(self) -> None:
        while True:
            if (text := self._wanted.get()) in self._spans:
                continue
            try:
                spans = self._model.suggest(text)
            except WeaktagError:  # Labelling the text meets the same fault, and ends the review with its message.
                spans = None
            with self._answered:
                self._spans[text] = spans
                self._answered.notify_all()
