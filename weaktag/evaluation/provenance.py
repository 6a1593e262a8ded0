"""What a run learnt from, and how that differs between two runs: settings, terms, labels and clean sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.tags import join_words
from weaktag.sources.dictionaries.terms import Dictionary

_ONLY_SCORED = ("test", "partial_test")
_OF_MODEL = ("encoder", "layers", "decoder", "device", "precision")


def training_labels(train: Corpus, clean: Corpus | None, dictionary: Dictionary | None) -> dict[str, Any]:
    """The content of a run's `training-labels.json`. Strings and sentences have a space between each two words."""
    words, strings = train.sentences.words.to_pylist(), defaultdict[str, Counter[str]](Counter)
    for span in () if train is clean else train.entities:
        strings[" ".join(words[span.start : span.end]).casefold()]["|".join(span.labels)] += 1
    terms = {term: "|".join(types) for term, types in dictionary.terms.items()} if dictionary else {}
    terms |= {pattern.expression: pattern.label for pattern in dictionary.patterns} if dictionary else {}
    return {
        "text": train.sentences.digest,
        "terms": terms,
        "strings": strings,
        "clean": list(_sentences(clean)) if clean else [],
    }


def _sentences(corpus: Corpus) -> Iterator[dict[str, Any]]:
    for number, (first, last) in enumerate(pairwise(corpus.sentences.bounds.tolist())):
        text, edges = join_words(corpus.sentences[number])
        spans = [
            [edges[span.start - first][0], edges[span.end - first - 1][1], "|".join(span.labels)]
            for span in corpus.entities.overlapping(first, last)
        ]
        yield {"text": text, "spans": spans}


@dataclass(frozen=True)
class Provenance:
    """What a folder says of its tagger's training. An export says nothing, and earlier releases kept no labels."""

    name: str
    result: Mapping[str, Any] | None
    labels: Mapping[str, Any] | None
    """As `training_labels` gave it."""

    def term_types(self, words: Sequence[str]) -> str | None:
        """The string's types in the dictionary, in words. None if that is not known."""
        types = self._terms.get(_squeezed("".join(words)))
        return " or ".join(sorted(types)) if types else "no term" if self.labels else None

    def label_counts(self, words: Sequence[str]) -> str | None:
        return _counts(self.labels["strings"].get(" ".join(words).casefold(), {})) if self.labels else None

    def clean_counts(self, words: Sequence[str]) -> str | None:
        """Where clean sentences have a string and do not mark it, they teach that it is no entity."""
        if not self.labels:
            return None
        string, (text, marked) = " ".join(words).casefold(), self._clean
        counts = marked.get(string, Counter())
        return _counts(counts + Counter({"not marked by itself": text.count(f" {string} ") - counts.total()}))

    @cached_property
    def _terms(self) -> dict[str, set[str]]:
        if self.labels:
            listed = self.labels["terms"]
        else:
            matched = (self.result["data"].get("dictionary") if self.result else None) or {}
            listed = {it["term"]: "|".join(it["types"]) for it in matched.get("most_frequent", ())}
        terms = defaultdict(set)
        for term, types in listed.items():
            terms[_squeezed(term)].update(types.split("|"))
        return terms

    @cached_property
    def _clean(self) -> tuple[str, dict[str, Counter[str]]]:
        """All clean sentences as one text, and how often each string is marked with each type."""
        sentences, marked = self.labels["clean"] if self.labels else [], defaultdict[str, Counter[str]](Counter)
        for sentence in sentences:
            for start, end, label in sentence["spans"]:
                marked[sentence["text"][start:end].casefold()][label] += 1
        return "\n".join(f" {sentence['text'].casefold()} " for sentence in sentences), marked


def explanation(a: Provenance, b: Provenance, words: Sequence[str]) -> list[str]:
    """What the two runs learnt differently about one string, as sentences."""
    facts = {
        "Dictionary": Provenance.term_types,
        "Training labels": Provenance.label_counts,
        "Clean sentences": Provenance.clean_counts,
    }
    pairs = {title: (fact(a, words), fact(b, words)) for title, fact in facts.items()}
    if not (a.labels and b.labels):
        in_doubt = _digest(a, "dictionary") != _digest(b, "dictionary") and a.result and b.result
        pairs = {"Dictionary": pairs["Dictionary"]} if in_doubt else {}
    return [
        f"{title}: {one or 'not recorded'} in A, {other or 'not recorded'} in B."
        for title, (one, other) in pairs.items()
        if one != other and {one, other} != {None, "no term"}
    ]


def differences(a: Provenance, b: Provenance) -> dict[str, Any]:
    """`settings`, `terms` and `clean` sentences that differ. A part is None where a folder does not record it."""
    found: dict[str, Any] = dict.fromkeys(("settings", "terms", "clean"))
    if a.result and b.result:
        found["settings"] = _settings(a.result, b.result)
    if a.labels and b.labels:
        found["terms"] = _entries(a.labels["terms"], b.labels["terms"], "term")
        one, other = ({it["text"]: it["spans"] for it in labels["clean"]} for labels in (a.labels, b.labels))
        found["clean"] = _entries(one, other, "text")
        if a.labels["text"] != b.labels["text"]:
            texts = {"a": f"digest {a.labels['text'][:8]}", "b": f"digest {b.labels['text'][:8]}"}
            found["settings"] = [*(found["settings"] or ()), {"name": "training text", **texts}]
    return found


def gaps(a: Provenance, b: Provenance) -> Iterator[str]:
    """What `differences` cannot show, as sentences."""
    for run in (a, b):
        if not run.result:
            yield f"{run.name} is a tagger without its run, so how it was trained is not known."
    parts = {"dictionary": "terms", "clean": "clean sentences"}
    differing = " and the ".join(name for part, name in parts.items() if _digest(a, part) != _digest(b, part))
    if a.result and b.result and differing and (old := [run.name for run in (a, b) if not run.labels]):
        yield f"The {differing} differ, but there is no list of them in {' or '.join(old)}: earlier releases kept none."


def shown_value(value: Any) -> str:
    """One run's value in one of the `differences`, as text."""
    if isinstance(value, list):
        return ", ".join(map(shown_value, value))
    return "-" if value is None else f"{value:,}" if type(value) is int else str(value)


def _settings(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A setting that only one run's algorithm or release has is no difference of its own."""
    one, other = _described(a), _described(b)
    shared = a["settings"].keys() & b["settings"].keys()
    unshared = (a["settings"].keys() | b["settings"].keys()) - shared
    return [
        {"name": name, "a": one.get(name), "b": other.get(name)}
        for name in one | other
        if name not in unshared and one.get(name) != other.get(name)
        if (name in one and name in other) or one.get(name) or other.get(name)
    ]


def _described(result: Mapping[str, Any]) -> dict[str, Any]:
    data = result["data"]
    options = {name: value for name, value in data["sources"].items() if name not in _ONLY_SCORED}
    return {
        "algorithm": result["algorithm"],
        **result["settings"],
        **{name: result["model"][name] for name in _OF_MODEL},
        "seed": result["seed"],
        **{f"--{name.replace('_', '-')}" if "input" not in name else name: value for name, value in options.items()},
        "training sentences": data["train"]["sentences"],
        "training labels": data["train"]["entities"],
        "terms": (data.get("dictionary") or {}).get("terms", 0),
        "clean sentences": data.get("train" if data["train"]["complete"] else "clean", {}).get("sentences", 0),
        "trained on the dev set": result["trained_on_dev"],
        "weaktag": "{weaktag} {code}".format_map(defaultdict(str, result["versions"])).strip(),
    }


def _entries(a: Mapping[str, Any], b: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    """Each key whose value differs, with None for a side that lacks it."""
    return [{name: key, "a": a.get(key), "b": b.get(key)} for key in {**a, **b} if a.get(key) != b.get(key)]


def _digest(run: Provenance, part: str) -> str | None:
    return run.result["data"]["digests"].get(part) if run.result else None


def _counts(by_type: Mapping[str, int]) -> str:
    return " and ".join(f"{label} ×{count:,}" for label, count in sorted(by_type.items())) or "none"


def _squeezed(term: str) -> str:
    return "".join(term.split()).casefold()
