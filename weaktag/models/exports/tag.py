"""Tags text with the ONNX model in this folder, without weaktag or torch.

pip install numpy onnxruntime sentencex tokenizers
python tag.py < texts.txt
"""

import json
import os
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Regex, Tokenizer, pre_tokenizers

PIECES_IN_A_BATCH, WORDS_IN_A_BATCH = 512, 8192
"""For the network, whose activations should fit a core's cache, and for decoding."""
WORDS_REMEMBERED = 200_000

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


class Model:
    """From sentences of words to entities."""

    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        import onnxruntime  # Only now, since it reports to Microsoft unless its telemetry is turned off first.

        self.settings = json.loads(Path(folder, "tagging.json").read_text(encoding="utf-8"))
        self.tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
        self.tokenizer.encode_special_tokens = True  # "<s>" in a text is only text.
        marked = self.tokenizer.encode("a")
        plain = np.flatnonzero(np.equal(marked.special_tokens_mask, 0))
        self.prefix, self.suffix = marked.ids[: plain[0]], marked.ids[plain[-1] + 1 :]
        self.known: dict[str, list[int]] = {}
        options, threads = onnxruntime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdigit() else 0
        self.session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options, ["CPUExecutionProvider"])

    def entities(self, sentences: Sequence[Sequence[str]]) -> list[tuple[int, int, str, float]]:
        """Each one's start, end, type and confidence. Words are counted from the start of the first sentence."""
        if not sentences:
            return []
        bounds, crf = np.cumsum([0, *map(len, sentences)]), self.settings.get("crf")
        scores, labels = self.scores(sentences), self.settings["labels"]
        path, probabilities = decode_chain(scores, bounds, crf) if crf else (scores.argmax(1), scores)
        # With a CRF, O, B- and S- begin something new. Without one, a run of one type is an entity.
        begins = np.array([label[0] in "OBS" for label in labels])[path] if crf else path != np.roll(path, 1)
        begins[bounds[:-1]] = True
        starts = np.flatnonzero(begins)
        ends = np.append(starts[1:], len(path))
        sure = np.minimum.reduceat(probabilities[np.arange(len(path)), path], starts)
        if not crf:  # Here an entity also needs its neighbours not to join it.
            for edge, neighbour in ((starts, starts - 1), (ends, ends % len(path))):
                sure = np.minimum(sure, 1 - probabilities[neighbour, path[starts]] * ~np.isin(edge, bounds))
        found = np.stack([starts, ends, path[starts]], axis=1)[kept := path[starts] > 0].tolist()
        rated = zip(found, self.calibrated(sure[kept]).tolist(), strict=True)
        return [(start, end, labels[tag][2:], round(score, 4)) for (start, end, tag), score in rated]

    def scores(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        """[..., words, tags] for all the sentences' words. Windows of like sizes go through the network together."""
        windows = [window for words in sentences for window in self.windows([self.pieces(word) for word in words])]
        sizes = np.array([sum(map(len, pieces)) + len(self.prefix + self.suffix) for pieces, _ in windows])
        parts: dict[int, np.ndarray] = {}
        for chosen in by_size(sizes, PIECES_IN_A_BATCH):
            scores = self.run([windows[index][0] for index in chosen])
            parts |= {index: scores[..., row, windows[index][1], :] for row, index in enumerate(chosen)}
        return np.concatenate([parts[index] for index in range(len(windows))], axis=-2)

    def pieces(self, word: str) -> list[int]:
        """At least one, and only the ends of a huge word."""
        if (pieces := self.known.get(word)) is None:
            if len(self.known) >= WORDS_REMEMBERED:
                self.known.clear()
            ids = self.tokenizer.encode([word], is_pretokenized=True, add_special_tokens=False).ids
            pieces = ids[:-1][: self.settings["window"] // 8 - 1] + ids[-1:] or [self.settings["unknown_id"]]
            self.known[word] = pieces
        return pieces

    def windows(self, pieces: list[list[int]]) -> Iterator[tuple[list[list[int]], slice]]:
        """A sentence, or the parts of a long one with some context on either side, and which words are their own."""
        room, context = self.settings["window"] - len(self.prefix + self.suffix), self.settings["window"] // 8
        if sum(map(len, pieces)) <= room:
            yield pieces, slice(len(pieces))
            return
        edges, start = np.cumsum([0, *map(len, pieces)]), 0
        while start < len(pieces):
            end = bisect_right(edges, edges[start] + room - 2 * context) - 1
            low, high = bisect_right(edges, edges[start] - context - 1), bisect_right(edges, edges[end] + context) - 1
            yield pieces[low:high], slice(start - low, end - low)
            start = end

    def run(self, windows: list[list[list[int]]]) -> np.ndarray:
        """[..., windows, words, tags], from the pieces of each word of each window."""
        ids, mask = padded([[*self.prefix, *chain.from_iterable(pieces), *self.suffix] for pieces in windows])
        counts, real = padded([list(map(len, pieces)) for pieces in windows])
        ends = len(self.prefix) + counts.cumsum(1)
        places = np.where(real[..., None], np.stack([ends - counts, ends - 1], axis=2), -1)
        feed = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "word_pieces": places}
        return self.session.run(None, feed)[0]

    def calibrated(self, scores: np.ndarray) -> np.ndarray:
        if not (line := self.settings.get("calibration")):
            return scores
        scores = scores.astype(float).clip(line["edge"], 1 - line["edge"])
        return 1 / (1 + np.exp(-line["slope"] * np.log(scores / (1 - scores)) - line["intercept"]))


class Tagger(Model):
    """From text to the records that `weaktag tag` writes."""

    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        super().__init__(folder)
        self.splitter = finder(self.settings["word_pattern"])
        self.letters = finder(r"[\p{L}\p{M}]")
        self.scripts = {code: finder(script) for code, script in self.settings["sentences"]["scripts"].items()}

    def tag(self, text: str) -> dict[str, Any]:
        return self.tag_many([text])[0]

    def tag_many(self, texts: Iterable[str]) -> list[dict[str, Any]]:
        """A record for each text. This is much faster than one text at a time."""
        records: list[dict[str, Any]] = [{"text": text, "spans": []} for text in texts]
        sentences, places = [], []
        for record in records:
            for sentence in self.sentences(record["text"]):
                sentences.append([word for word, _ in sentence])
                places += [(record, *offsets) for _, offsets in sentence]
        for first, after, label, score in self.entities(sentences):
            (record, start, _), end = places[first], places[after - 1][2]
            text = record["text"][start:end]
            record["spans"].append({"start": start, "end": end, "label": label, "text": text, "score": score})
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


def by_size(sizes: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """Batches of indices, each within `budget` even when padded to its largest size."""
    waiting = np.argsort(-sizes, kind="stable")
    while len(waiting):
        chosen, waiting = np.split(waiting, [max(1, budget // sizes[waiting[0]])])
        yield chosen


def padded(rows: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """The rows with zeros on the right, and which cells are their own."""
    lengths = np.array(list(map(len, rows)))
    mask = np.arange(lengths.max()) < lengths[:, None]
    table = np.zeros(mask.shape, dtype=np.int64)
    table[mask] = list(chain.from_iterable(rows))
    return table, mask


def decode_chain(emissions: np.ndarray, bounds: np.ndarray, crf: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The best path and each tag's probability, from [members, words, tags] and the words at which sentences start."""
    edges, lengths = np.zeros(emissions.shape[1:]), np.diff(bounds)
    edges[bounds[:-1]] += crf["start"]
    edges[bounds[1:] - 1] += crf["end"]
    # For each batch and position, the words that stand there. The longest sentences come first, so none needs padding.
    batches = [
        [bounds[chosen[lengths[chosen] > position]] + position for position in range(lengths[chosen[0]])]
        for chosen in by_size(lengths, WORDS_IN_A_BATCH)
    ]
    members = [(each + edges, np.array(moves)) for each, moves in zip(emissions, crf["transitions"], strict=True)]
    scores, moves = members[0]
    if len(members) > 1:
        mean = np.mean([marginals(*member, batches) for member in members], axis=0)
        scores, moves = np.log(mean.clip(min=1e-30)) + edges, np.array(crf["legal"])
    scores[:, 0] += crf["outside_bias"]
    return best_path(scores, moves, batches), marginals(scores, moves, batches)


def best_path(scores: np.ndarray, moves: np.ndarray, batches: list[list[np.ndarray]]) -> np.ndarray:
    best = scores.copy()
    for words in chain.from_iterable(positions[1:] for positions in batches):
        best[words] += (best[words - 1, :, None] + moves).max(1)
    path = best.argmax(1)
    for words in chain.from_iterable(positions[:0:-1] for positions in batches):
        path[words - 1] = (best[words - 1] + moves.T[path[words]]).argmax(1)
    return path


def marginals(scores: np.ndarray, moves: np.ndarray, batches: list[list[np.ndarray]]) -> np.ndarray:
    """Forward-backward as products of matrices. Scores are kept within 200 of the best, so nothing underflows."""
    emitted, moves = (np.exp(it.clip(min=-200)) for it in (scores - scores.max(1, keepdims=True), moves - moves.max()))
    before, after = np.ones_like(emitted), np.ones_like(emitted)
    for words in chain.from_iterable(positions[1:] for positions in batches):
        before[words] = shares(before[words - 1] * emitted[words - 1]) @ moves
    for words in chain.from_iterable(positions[:0:-1] for positions in batches):
        after[words - 1] = shares(after[words] * emitted[words]) @ moves.T
    return shares(shares(before * emitted) * after)


def shares(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(1, keepdims=True)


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
