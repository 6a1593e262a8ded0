"""`--llm MODEL`: a language model labels some sentences by the guidelines. It has not seen the others."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span, Spans
from weaktag.datasets.words import assemble
from weaktag.errors import WeaktagError, counted
from weaktag.outputs import write_text
from weaktag.sources.dictionaries.spelling import type_key
from weaktag.sources.guidelines import read_guidelines
from weaktag.sources.llm.asking import Asker, read_cached
from weaktag.sources.llm.choosing import LONGEST, Passage, next_round, passages, shuffled, within
from weaktag.sources.llm.prompt import Mentions, Prompt, chosen_examples
from weaktag.sources.llm.server import ChatServer, tokens
from weaktag.sources.source import LLM, Found, Source, SourceContext

log = logging.getLogger(__name__)

MOST_UNANNOUNCED = 10_000
"""`label` asks about all sentences, but about more than this only if the user gives their number."""
_MOST_CHECKED = 100


class LanguageModel(Source):
    """`prepare` makes all the requests, and `label` gives their answers wherever the text has those sentences."""

    kind = LLM

    def __init__(self, argument: str, context: SourceContext) -> None:
        super().__init__(argument, context)
        if context.options.guidelines is None:
            raise WeaktagError("--llm needs --guidelines: a YAML file with lines such as `Dish: A food to order`.")
        self.guidelines = read_guidelines(context.options.guidelines)
        self._asker = Asker(ChatServer(argument, context.options.llm_url), Prompt(self.guidelines, {}))
        self._spans: dict[str, list[Span]] = {}
        self._dropped = Counter[str]()
        self._failed = Counter[str]()
        self._asked: dict[str, Passage] = {}
        self._checked: dict[str, list[Span]] = {}
        self._cached = 0

    @property
    def types(self) -> dict[str, str]:
        """The guidelines' types, each under the `type_key` of the name that `--map` leaves it with."""
        mapped = {type_key(old): new for old, new in self.context.options.mapped.items()}
        return {type_key(mapped.get(type_key(name), name)): name for name in self.guidelines}

    def suggest(self, text: str) -> list[Span] | None:
        """The model's spans in one text, from the cache or from one request. Several threads may call this at once.

        Returns:
            Spans that count characters and may overlap, or None if the model gave no usable answer.

        Raises:
            WeaktagError: The key, the model or the address is wrong.
        """
        if len(text) <= LONGEST and self._asker.unanswered([text]):
            self._asker.ask(text)
        return self._aligned(text, Counter())

    def prepare(self, texts: Mapping[str, Sequence[Record]]) -> None:
        """Choose the sentences and ask about them. The dev and test sets are never sent."""
        found = {passage.text: passage for record in texts["input"] for passage in passages(record)}
        given = [passage for text, passage in found.items() if len(text) <= LONGEST]
        if len(given) < len(found):
            self._failed[f"would have had over {LONGEST:,} characters, and was not made"] = len(found) - len(given)
        options, total = self.context.options, sum(passage.sentences for passage in given)
        wanted = options.llm_sentences or options.LLM_SENTENCES or total
        if wanted > MOST_UNANNOUNCED and not options.llm_sentences:
            raise WeaktagError(
                f"The input has {total:,} different sentences, and each may take a request. "
                f"Give --llm-sentences {total} to ask about all, or a smaller number."
            )
        checks = self._learn_from(texts.get("clean", ()), min(wanted, _MOST_CHECKED))
        if wanted >= total:
            self._announce([*given, *checks])
            self._ask(given)
        else:
            self._ask_in_rounds(shuffled(given), wanted, checks)
        self._ask(checks)

    def label(self, records: Iterable[Record]) -> Iterator[Found]:
        for record in records:
            spans, unseen = list[Span](), []
            for text, start, _, _ in passages(record):
                if text in self._spans:
                    spans += [span.moved(start + span.start, start + span.end) for span in self._spans[text]]
                else:
                    unseen.append((start, start + len(text)))
            yield Found(spans, unseen)

    def finish(self) -> None:
        facts, name = self.facts(), self.context.name
        log.info(
            "%s answered %s of %s. It took %s, with %s tokens in and %s out; %s came from the cache.",
            *(name, f"{facts['answered']:,}", counted(facts["sentences"], "sentence")),
            *(counted(facts["requests"], "request"), f"{facts['input_tokens']:,}", f"{facts['output_tokens']:,}"),
            counted(facts["cached"], "answer"),
        )
        if self._dropped:
            causes = ", ".join(f"{count:,} {cause}" for cause, count in self._dropped.most_common())
            log.warning("%s: dropped %s: %s.", name, counted(self._dropped.total(), "string"), causes)
        if facts["clean"]:
            log.info("%s on the clean sentences that are no examples in its prompt:", name)
        for label, it in facts["clean"].items():
            shares = ", ".join(
                f"{key.replace('f1', 'F1')} {100 * it[key]:.0f}" for key in ("precision", "recall", "f1")
            )
            log.info("  %s: %s (%d annotated)", label, shares, it["support"])

    def facts(self) -> dict[str, Any]:
        """What was asked and what came of it, as the source's entry in `result.json` has it under `llm`."""
        asked = self._asked.values()
        return {
            "sentences": sum(passage.sentences for passage in asked),
            "answered": sum(passage.sentences for passage in asked if passage.text in self._spans),
            **self._asker.server.used,
            "cached": self._cached,
            "failed": dict(self._failed.most_common()),
            "dropped": dict(self._dropped),
            "examples": len(self._asker.prompt.examples),
            "clean": self._scores(),
        }

    def _learn_from(self, clean: Sequence[Record], most: int) -> list[Passage]:
        """Put some clean sentences into the prompt, and return up to `most` others to check the model on."""
        types, found, gold = self.types, dict[str, Passage](), dict[str, list[Span]]()
        for record in clean:
            for passage in (it for it in passages(record) if len(it.text) <= LONGEST):
                start, end = passage.start, passage.start + len(passage.text)
                found[passage.text] = passage
                gold[passage.text] = [
                    Span(span.start - start, span.end - start, types[type_key(span.label)])
                    for span in Spans(record.spans).overlapping(start, end)
                    if type_key(span.label) in types
                ]
        if clean and not any(gold.values()):
            raise WeaktagError(
                f"The clean sentences have none of the guidelines' types ({', '.join(self.guidelines)}). "
                "Name the types alike in both, or rename the model's with --map."
            )
        mentions: dict[str, Mentions] = {
            text: [(text[span.start : span.end], span.label) for span in spans] for text, spans in gold.items()
        }
        examples = chosen_examples(mentions)
        self._asker = Asker(self._asker.server, Prompt(self.guidelines, examples))
        checks = within(shuffled(passage for text, passage in found.items() if text not in examples), most)
        self._checked = {passage.text: gold[passage.text] for passage in checks}
        return checks

    def _ask_in_rounds(self, candidates: Sequence[Passage], wanted: int, checks: Sequence[Passage]) -> None:
        """The order is cached with the answers: another command, or another voter, would choose other sentences."""
        doubt, path = self.context.doubt, self._asker.path("order", [passage.text for passage in candidates])
        order = read_cached(path) or next_round(candidates, (), None)
        later = wanted - sum(candidates[number].sentences for number in order)
        self._announce([*within((candidates[number] for number in order), wanted), *checks], max(0, later))
        while True:
            self._ask(chosen := within((candidates[number] for number in order), wanted))
            if sum(candidates[number].sentences for number in order) >= wanted:
                return
            labelled = Corpus.of(filter(None, map(self._record, chosen)), complete=True)
            order += next_round(candidates, order, partial(doubt, labelled) if doubt and labelled.entities else None)
            write_text(path, json.dumps(order))

    def _announce(self, known: Sequence[Passage], later: int = 0) -> None:
        """`later` is the number of sentences that are yet to be chosen."""
        texts, name = [passage.text for passage in known], self.context.name
        if requests := len(self._asker.unanswered(texts)) + later:
            prompt = sum(tokens(message["content"]) + 4 for message in self._asker.prompt.messages(""))
            text = sum(map(tokens, texts)) / len(texts)
            log.info(
                "Asking %s at %s: %s%s, with about %s tokens in and %s out.",
                *(name, self._asker.server.url, "up to " * bool(later), counted(requests, "request")),
                *(f"{round(requests * each, -1):,.0f}" for each in (prompt + text, 15 + text / 2)),
            )

    def _ask(self, chosen: Sequence[Passage]) -> None:
        new = {passage.text: passage for passage in chosen if passage.text not in self._asked}
        self._asked |= new
        self._cached += len(new) - len(self._asker.unanswered(new))
        self._asker.ask_all(list(self._asked))
        for text in new:
            if (spans := self._aligned(text, self._dropped)) is not None:
                self._spans[text] = spans
            elif text in self._asker.answers:
                self._failed["got only strings that are not in the text"] += 1
            else:
                self._failed[str(self._asker.failures.get(text, "was not made, as the server kept failing"))] += 1

    def _aligned(self, text: str, dropped: Counter[str]) -> list[Span] | None:
        mentions = self._asker.answers.get(text)
        return None if mentions is None else self._asker.prompt.spans(text, mentions, self.context.splitter, dropped)

    def _record(self, passage: Passage) -> Record | None:
        """The passage as one sentence with the model's spans, if it has an answer."""
        words = [(start - passage.start, end - passage.start) for start, end in passage.words]
        spans = self._spans.get(passage.text)
        return None if spans is None else assemble(passage.text, words, (), Spans(spans).flat())

    def _scores(self) -> dict[str, dict[str, float]]:
        """For each type, on those of the checked sentences that have an answer."""
        texts = [text for text in self._checked if text in self._spans]
        true, made = (
            {(text, span) for text in texts for span in spans[text]} for spans in (self._checked, self._spans)
        )
        support, given, right = (Counter(span.label for _, span in each) for each in (true, made, true & made))
        return {
            label: {
                "precision": right[label] / max(1, given[label]),
                "recall": right[label] / max(1, support[label]),
                "f1": 2 * right[label] / (support[label] + given[label]),
                "support": support[label],
            }
            for label in self.guidelines
            if support[label] or given[label]
        }
