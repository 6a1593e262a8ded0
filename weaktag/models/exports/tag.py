"""Tags text with the ONNX model in this folder, without weaktag or torch.

pip install numpy onnxruntime sentencex "tokenizers<1"  # And regex, if the folder has dictionaries.json.
python tag.py < texts.txt
"""

import json
import os
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Regex, Tokenizer, pre_tokenizers

from weaktag.models.inference import Calibration, EncoderWindow, Prediction, SpanSet, TagSet, by_size

PIECES_IN_A_BATCH = 512
"""So that the network's activations fit a core's cache."""
WORDS_REMEMBERED = 200_000

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


class Model:
    """From sentences of words to entities. `settings` are those of the folder's `tagging.json`, unless given."""

    def __init__(self, folder: str | Path = Path(__file__).parent, settings: dict[str, Any] | None = None) -> None:
        import onnxruntime  # Only now, since it reports to Microsoft unless its telemetry is turned off first.

        self.settings = settings or json.loads(Path(folder, "tagging.json").read_text(encoding="utf-8"))
        self.tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
        self.tokenizer.encode_special_tokens = True  # "<s>" in a text is only text.
        marked = self.tokenizer.encode("a")
        plain = np.flatnonzero(np.equal(marked.special_tokens_mask, 0))
        self.prefix, self.suffix = marked.ids[: plain[0]], marked.ids[plain[-1] + 1 :]
        self.window = EncoderWindow(self.settings["window"], len(self.prefix + self.suffix))
        types = tuple(dict.fromkeys(label.partition("-")[2] for label in self.settings["labels"][1:]))
        self.tags = TagSet(types, bioes="crf" in self.settings)
        self.transitions = np.array(self.settings.get("crf", {}).get("transitions", ()), dtype=np.float32)
        spans = self.settings.get("spans")
        self.spans = spans and SpanSet(types, spans["longest"], spans["nested"])
        line = self.settings.get("calibration")
        self.calibration = line and Calibration(line["slope"], line["intercept"], line["rise"])
        self.known: dict[str, list[int]] = {}
        options, threads = onnxruntime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdigit() else 0
        self.session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options, ["CPUExecutionProvider"])

    def entities(self, sentences: Sequence[Sequence[str]]) -> list[tuple[int, int, str, float]]:
        """Each one's start, end, type and score. Words are counted from the start of the first sentence."""
        if not sentences:
            return []
        bounds = np.array([0, *accumulate(map(len, sentences))])
        scores = self.scores(list(chain.from_iterable(sentences)), bounds)
        if self.spans:
            members = [Prediction(emissions, None) for emissions in scores]
            prediction = self.spans.combined(members, bounds, self.settings["spans"]["outside_bias"])
            return self.spans.entities(prediction, bounds, self.calibration)
        if crf := self.settings.get("crf"):
            members = [
                Prediction(self.tags.constrained(emissions, bounds), transitions)
                for emissions, transitions in zip(scores, self.transitions, strict=True)
            ]
            prediction = self.tags.combined(members, bounds, crf["outside_bias"])
        else:  # The graph has combined the members and added the bias.
            prediction = self.tags.of_probabilities(scores, bounds)
        return self.tags.entities(prediction, bounds, self.calibration)

    def scores(self, words: list[str], bounds: np.ndarray) -> np.ndarray:
        """The graph's output as [..., words, tags]. Windows of like sizes go through it together."""
        pieces = self.pieces(words)
        flat, word_starts = list(chain.from_iterable(pieces)), np.array([0, *accumulate(map(len, pieces))])
        ends = np.array([word_starts[:-1], word_starts[1:] - 1]).T + len(self.prefix)
        if len(bounds) == 2 and len(row := self.prefix + flat + self.suffix) <= self.window.size:
            # For one sentence, arranging windows would take as long as a small network.
            return self.run(np.array([row]), np.array([[1] * len(row)]), ends[None])[..., 0, :, :]
        windows, low, high = self.window.cut(word_starts, bounds)
        # The graph also scores the words that are whole in a window's context, since a network may read neighbours.
        first, after = np.searchsorted(word_starts, low), np.searchsorted(word_starts, high, "right") - 1
        parts, order = [], []
        for chosen in by_size(np.arange(len(low)), high - low + self.window.special, PIECES_IN_A_BATCH):
            ids, mask = padded([self.prefix + flat[low[index] : high[index]] + self.suffix for index in chosen])
            word = first[chosen, None] + np.arange((after - first)[chosen].max())
            places = ends.take(word, axis=0, mode="clip") - low[chosen, None, None]
            places[word >= after[chosen, None]] = -1
            own = (word >= windows[chosen, None]) & (word < windows[chosen + 1, None])
            parts.append(self.run(ids, mask, places)[..., own, :])
            order.append(word[own])
        return np.concatenate(parts, axis=-2).take(np.argsort(np.concatenate(order)), axis=-2)

    def run(self, ids: np.ndarray, mask: np.ndarray, places: np.ndarray) -> np.ndarray:
        return self.session.run(None, {"input_ids": ids, "attention_mask": mask, "word_pieces": places})[0]

    def pieces(self, words: list[str]) -> list[list[int]]:
        """Each word's. Those that are not remembered are encoded in one call."""
        if len(self.known) >= WORDS_REMEMBERED:
            self.known = {}
        known = self.known  # Another thread may start afresh meanwhile.
        if new := list({word for word in words if word not in known}):
            encoded = self.tokenizer.encode(new, is_pretokenized=True, add_special_tokens=False)
            found: dict[int | None, list[int]] = {number: [] for number in range(len(new))}
            for number, piece in zip(encoded.word_ids, encoded.ids, strict=True):
                found[number].append(piece)
            for word, ids in zip(new, found.values(), strict=True):
                known[word] = self.window.shortened(ids) or [self.settings["unknown_id"]]
        return [known[word] for word in words]


class Tagger(Model):
    """From text to the records that `weaktag tag` writes."""

    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        super().__init__(folder)
        self.splitter = finder(self.settings["word_pattern"])
        self.letters = finder(r"[\p{L}\p{M}]")
        self.scripts = {code: finder(script) for code, script in self.settings["sentences"]["scripts"].items()}
        self.overrides = None
        if self.settings.get("dictionaries"):
            if (code := str(Path(folder).resolve())) not in sys.path:
                sys.path.append(code)
            from weaktag.sources.overrides import Overrides

            self.overrides = Overrides.of_json(json.loads(Path(folder, "dictionaries.json").read_bytes()))

    def tag(self, text: str, threshold: float = 0.0) -> dict[str, Any]:
        return self.tag_many([text], threshold)[0]

    def tag_many(self, texts: Iterable[str], threshold: float = 0.0) -> list[dict[str, Any]]:
        """A record for each text, without the spans below `threshold`. This is much faster than one text at a time."""
        records: list[dict[str, Any]] = [{"text": text, "spans": []} for text in texts]
        split = [self.sentences(record["text"]) for record in records]
        sentences, places = [], []
        for record, own in zip(records, split, strict=True):
            for sentence in own:
                sentences.append([word for word, _ in sentence])
                places += [(record, *offsets) for _, offsets in sentence]
        for first, after, label, score in self.entities(sentences):
            if score >= threshold:
                (record, start, _), end = places[first], places[after - 1][2]
                text = record["text"][start:end]
                record["spans"].append({"start": start, "end": end, "label": label, "text": text, "score": score})
        if self.overrides:
            nested = bool(self.spans and self.spans.nested)
            return self.overrides.applied_to_json(records, split, self.tags.types, threshold, nested)
        return records

    def sentences(self, text: str) -> list[list[tuple[str, tuple[int, int]]]]:
        """The words of each, with their offsets."""
        found, breaks = self.splitter(text), self.breaks(text)
        if breaks and not self.settings["sentences"]["inside_words"]:  # The ? in an address ends no sentence.
            breaks = sorted(set(breaks) - {place for _, (start, end) in found for place in range(start + 1, end)})
        return [list(words) for _, words in groupby(found, lambda word: bisect_right(breaks, word[1][0]))]

    def breaks(self, text: str) -> list[int]:
        """Where sentences start. A long text is read in windows, and the end of each is judged again in the next."""
        import sentencex  # Here, since `Model` does without it.

        language, size = self.language(text), self.settings["sentences"]["window"] or len(text)
        breaks: list[int] = []
        start = 0
        while True:
            sentences = sentencex.get_sentence_boundaries(language, text[start : start + size])
            found = [start + sentence["start_index"] for sentence in sentences[1:]]
            if start + size >= len(text):
                return breaks + found
            breaks += [place for place in found if start < place <= start + size * 3 // 4]
            start = max([*breaks[-1:], start + size // 8])

    def language(self, text: str) -> str:
        """The one that the tagger was given, or else that of the script in which most of the text's opening is."""
        rules = self.settings["sentences"]
        opening = text[: rules["opening"]]
        if not opening.isascii():
            letters = len(self.letters(opening))
            for code, script in self.scripts.items():
                if 2 * len(script(opening)) > letters:
                    return code
        return rules["language"]


def finder(pattern: str) -> Callable[[str], list[tuple[str, tuple[int, int]]]]:
    """Gives the matches in a text, with their offsets. Python's own `re` knows no scripts."""
    return pre_tokenizers.Split(Regex(pattern), "removed", invert=True).pre_tokenize_str


def padded(rows: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """The rows with zeros on the right, and a mask with 1 in their own cells."""
    lengths = np.array(list(map(len, rows)))
    mask = np.arange(lengths.max()) < lengths[:, None]
    table = np.zeros(mask.shape, dtype=np.int64)
    table[mask] = list(chain.from_iterable(rows))
    return table, mask.astype(np.int64)


def waiting_lines() -> Iterator[list[bytes]]:
    """Standard input in batches of the lines that have arrived, so that no line waits for a later one."""
    begun, size = b"", 512
    while arrived := os.read(sys.stdin.fileno(), size):
        *lines, begun = (begun + arrived).split(b"\n")
        yield lines
        size = min(4 * size, 2**17)
    yield [begun] if begun else []


if __name__ == "__main__":
    tagger = Tagger()
    for lines in waiting_lines():
        for record in tagger.tag_many(line.decode("utf-8-sig").rstrip("\r") for line in lines):
            print(json.dumps(record))
        sys.stdout.flush()
