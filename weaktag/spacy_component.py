"""`nlp.add_pipe("weaktag")`. spaCy imports this module through an entry point whenever it makes a pipeline."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spacy.language import Language
from spacy.scorer import get_ner_prf
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import filter_spans, minibatch

from weaktag.errors import WeaktagError

if TYPE_CHECKING:
    from weaktag.models.loading import TextTagger

Span.set_extension("weaktag_score", default=None, force=True)
Span.set_extension("weaktag_id_score", default=None, force=True)


class Component:
    """The tagger loads when it is first needed, because a saved pipeline brings its own and `path` may be gone."""

    def __init__(self, name: str, path: str, threshold: float, overwrite_ents: bool) -> None:
        self.name, self._path, self._threshold, self._overwrite = name, path, threshold, overwrite_ents

    @cached_property
    def tagger(self) -> "TextTagger":
        from weaktag.platform.run_folder import load

        return load(self._path)

    @property
    def labels(self) -> tuple[str, ...]:
        from weaktag.models.loading import description_of
        from weaktag.platform.run_folder import model_folder

        try:
            return description_of(model_folder(self._path)).types
        except WeaktagError:  # spaCy asks before `from_disk` too, when `path` may be gone.
            return ()

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 1000) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            records = self.tagger.tag([doc.text for doc in batch], self._threshold)
            for doc, record in zip(batch, records, strict=True):
                self._annotate(doc, record["spans"])
                yield doc

    def _annotate(self, doc: Doc, found: list[dict[str, Any]]) -> None:
        spans: list[Span] = []
        owners: dict[int, list[dict[str, Any]]] = defaultdict(list)
        # Two that were apart may grow into one token: the surer stays.
        for each in sorted(found, key=lambda it: -it["score"]):
            span = doc.char_span(each["start"], each["end"], each["label"], each.get("id", ""), alignment_mode="expand")
            if span is not None and all(_overlap(each, other) for token in _tokens(span) for other in owners[token]):
                span._.weaktag_score, span._.weaktag_id_score = each["score"], each.get("id_score")
                spans.append(span)
                for token in _tokens(span):
                    owners[token].append(each)
        doc.spans[self.name] = sorted(spans, key=lambda span: (span.start, -span.end))
        spans = filter_spans(spans)  # `doc.ents` has room only for the outer ones.
        first, second = (spans, list(doc.ents)) if self._overwrite else (list(doc.ents), spans)
        taken = {token for span in first for token in _tokens(span)}
        doc.ents = [*first, *(span for span in second if taken.isdisjoint(_tokens(span)))]

    def score(self, examples: Iterable[Example], **options: Any) -> dict[str, Any]:
        """For `nlp.evaluate`: the scores that spaCy's own entity recogniser reports."""
        return get_ner_prf(examples)

    def to_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> None:
        from weaktag.outputs import replaced

        tagger = self.tagger
        with replaced(Path(path), own=["model"]) as staged:  # It may be the folder that the tagger came from.
            tagger.save(staged / "model")

    def from_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> "Component":
        self._path = str(Path(path).resolve())
        vars(self).pop("tagger", None)
        return self


@Language.factory(
    "weaktag",
    default_config={"path": None, "threshold": 0.0, "overwrite_ents": False},
    assigns=["doc.ents", "doc.spans", "token.ent_iob", "token.ent_type", "token.ent_kb_id"],
    default_score_weights={"ents_f": 1.0, "ents_p": 0.0, "ents_r": 0.0, "ents_per_type": None},
)
def make_component(nlp: Language, name: str, path: str | None, threshold: float, overwrite_ents: bool) -> Component:
    if path is None:
        raise WeaktagError('The component needs a run: nlp.add_pipe("weaktag", config={"path": "run"}).')
    return Component(name, path, threshold, overwrite_ents)


def _tokens(span: Span) -> range:
    return range(span.start, span.end)


def _overlap(one: dict[str, Any], other: dict[str, Any]) -> bool:
    return one["start"] < other["end"] and other["start"] < one["end"]
