"""An audit: what the voters' opinion means for the labels, the dictionary and the next round of annotation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from weaktag.datasets.corpus import Record, Sentences, Span
from weaktag.evaluation.audit.labels import Suspect, missed_entities, suspect_labels
from weaktag.evaluation.audit.selection import choose_sentences, pre_annotations
from weaktag.evaluation.audit.terms import Advice, Term, advise
from weaktag.evaluation.audit.votes import Votes
from weaktag.evaluation.excerpts import Excerpts
from weaktag.sources.dictionaries.dictionary import Dictionary

MOST_LISTED = 5000


@dataclass(frozen=True, eq=False)
class Findings:
    """Each list is ranked. Spans count words."""

    excerpts: Excerpts
    suspects: Sequence[Suspect]
    missed: Sequence[Span]
    advice: Advice
    sentences: Sequence[int]
    to_annotate: Sequence[Record]
    """Those sentences, pre-annotated."""

    def as_json(self) -> dict[str, Any]:
        lists: dict[str, Sequence[Any]] = {
            "suspect_labels": self.suspects,
            "missed_entities": self.missed,
            "harmful_terms": self.advice.harmful,
            "new_terms": self.advice.new,
            "sentences": self.sentences,
        }
        return {
            "totals": {name: len(items) for name, items in lists.items()},
            "suspect_labels": [self._suspect(suspect) for suspect in self.suspects[:MOST_LISTED]],
            "missed_entities": [self._scored(span) for span in self.missed[:MOST_LISTED]],
            "harmful_terms": [self._term(term) for term in self.advice.harmful[:MOST_LISTED]],
            "new_terms": [self._term(term) for term in self.advice.new],
            "sentences": [_sentence(record) for record in self.to_annotate],
        }

    def _scored(self, span: Span) -> dict[str, Any]:
        return {"score": round(span.score or 0, 4), **self.excerpts.describe(span)}

    def _suspect(self, suspect: Suspect) -> dict[str, Any]:
        suggestion = suspect.suggestion and self.excerpts.place(suspect.suggestion)
        return {**self._scored(suspect.span), "reason": suspect.reason, "suggestion": suggestion}

    def _term(self, term: Term) -> dict[str, Any]:
        return {
            "term": term.term,
            "type": term.type,
            "action": self.advice.action(term),
            "advice": self.advice.recommendation(term),
            "matches": term.matches,
            "support": round(term.support, 4),
            "rather": term.rather,
            "example": self.excerpts.describe(term.example, reach=12),
        }


def examine(
    votes: Votes,
    sentences: int,
    *,
    dictionary: Dictionary | None = None,
    case: str = "smart",
    annotated: Sentences | None = None,
    trusted: bool = True,
    tuned: Votes | None = None,
) -> Findings:
    """`annotated` are not chosen again. Unless the voters are `trusted`, the dictionary is left as it is.

    `tuned` are the votes after clean sentences. They choose the next sentences, and mark the guesses in them.
    """
    excerpts = Excerpts(votes.corpus)
    suspects, missed = suspect_labels(votes), missed_entities(votes)
    mended = [suspect.suggestion for suspect in suspects if suspect.suggestion]
    advice = advise(votes, excerpts, dictionary, case, [*missed, *mended], trusted=trusted)
    chosen = choose_sentences(tuned or votes, sentences, annotated)
    spans = pre_annotations(tuned or votes, [suspect.span for suspect in suspects])
    return Findings(excerpts, suspects, missed, advice, chosen, [excerpts.record(number, spans) for number in chosen])


def _sentence(record: Record) -> dict[str, Any]:
    spans = [{"start": span.start, "end": span.end, "label": span.label} for span in record.spans]
    return {"record": record.fields["source_record"], "text": record.text, "spans": spans}
