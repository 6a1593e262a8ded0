"""Tags text with the ONNX model in this folder, without weaktag or torch.

pip install numpy onnxruntime sentencex tokenizers
python tag.py < texts.txt
"""

import json
import sys
from bisect import bisect_right
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import sentencex
from tokenizers import Regex, Tokenizer, pre_tokenizers


class Tagger:
    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        self.settings = json.loads(Path(folder, "tagging.json").read_text(encoding="utf-8"))
        self.splitter = finder(self.settings["word_pattern"])
        self.letters = finder(r"[\p{L}\p{M}]")
        self.scripts = {code: finder(script) for code, script in self.settings["sentences"]["scripts"].items()}
        self.tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
        self.tokenizer.encode_special_tokens = True  # "<s>" in a text is only text.
        marked = self.tokenizer.encode("a")
        plain = np.flatnonzero(np.equal(marked.special_tokens_mask, 0))
        self.prefix, self.suffix = marked.ids[: plain[0]], marked.ids[plain[-1] + 1 :]
        self.session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), providers=["CPUExecutionProvider"])

    def tag(self, text: str) -> dict[str, Any]:
        """The record that `weaktag tag` writes."""
        found, breaks = self.splitter(text), self.breaks(text)
        if not self.settings["sentences"]["inside_words"]:  # The question mark in an address ends no sentence.
            breaks = sorted(set(breaks) - {place for _, (start, end) in found for place in range(start + 1, end)})
        spans = []
        for _, group in groupby(found, lambda word: bisect_right(breaks, word[1][0])):
            words, offsets = zip(*group, strict=True)
            for first, last, label, score in self.entities(self.scores(words)):
                start, end = offsets[first][0], offsets[last][1]
                spans.append({"start": start, "end": end, "label": label, "text": text[start:end], "score": score})
        return {"text": text, "spans": spans}

    def breaks(self, text: str) -> list[int]:
        """Where sentences start. A long text is read in windows, and the end of each is judged again in the next."""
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

    def scores(self, words: tuple[str, ...]) -> np.ndarray:
        """[..., words, tags]. A long sentence is read in windows, each with some context on either side."""
        room, context = self.settings["window"] - len(self.prefix + self.suffix), self.settings["window"] // 8
        pieces = []
        for word in words:
            ids = self.tokenizer.encode([word], is_pretokenized=True, add_special_tokens=False).ids
            pieces.append(ids[:-1][: context - 1] + ids[-1:] or [self.settings["unknown_id"]])
        edges = np.cumsum([0, *map(len, pieces)])
        if edges[-1] <= room:
            return self.run(pieces)
        parts, start = [], 0
        while start < len(words):
            end = bisect_right(edges, edges[start] + room - 2 * context) - 1
            low, high = bisect_right(edges, edges[start] - context - 1), bisect_right(edges, edges[end] + context) - 1
            parts.append(self.run(pieces[low:high])[..., start - low : end - low, :])
            start = end
        return np.concatenate(parts, axis=-2)

    def run(self, pieces: list[list[int]]) -> np.ndarray:
        ids = np.array([self.prefix + [piece for word in pieces for piece in word] + self.suffix], dtype=np.int64)
        edges = np.cumsum([len(self.prefix), *map(len, pieces)], dtype=np.int64)
        places = np.stack([edges[:-1], edges[1:] - 1], axis=1)[None]
        (scores,) = self.session.run(None, {"input_ids": ids, "attention_mask": ids * 0 + 1, "word_pieces": places})
        return scores[..., 0, :, :]

    def entities(self, scores: np.ndarray) -> list[tuple[int, int, str, float]]:
        """Each one's first and last word, type and confidence."""
        crf = self.settings.get("crf")
        path, probabilities = decode_chain(scores, crf) if crf else (scores.argmax(1), scores)
        labels = [self.settings["labels"][tag] for tag in path]
        # With a CRF, B- and S- begin an entity. Without one, a run of one type is an entity.
        begins = [i for i, label in enumerate(labels) if not i or label[0] in "BSO" or label[2:] != labels[i - 1][2:]]
        found = []
        for first, end in zip(begins, [*begins[1:], len(path)], strict=True):
            if labels[first] != "O":
                sure = [probabilities[word, path[word]] for word in range(first, end)]
                neighbours = [] if crf else [word for word in (first - 1, end) if 0 <= word < len(path)]
                sure += [1 - probabilities[word, path[first]] for word in neighbours]
                found.append((first, end - 1, labels[first][2:], round(self.calibrated(float(min(sure))), 4)))
        return found

    def calibrated(self, score: float) -> float:
        if not (line := self.settings.get("calibration")):
            return score
        score = min(max(score, line["edge"]), 1 - line["edge"])
        return float(1 / (1 + np.exp(-line["slope"] * np.log(score / (1 - score)) - line["intercept"])))


def finder(pattern: str) -> Callable[[str], list[tuple[str, tuple[int, int]]]]:
    """Gives the matches in a text, with their offsets. Python's own `re` knows no scripts."""
    return pre_tokenizers.Split(Regex(pattern), "removed", invert=True).pre_tokenize_str


def decode_chain(emissions: np.ndarray, crf: dict[str, Any]) -> tuple[list[int], np.ndarray]:
    """The best path and each tag's probability, from [members, words, tags]."""
    edges = np.zeros(emissions.shape[1:])
    edges[0] += crf["start"]
    edges[-1] += crf["end"]
    members = [(each + edges, np.array(moves)) for each, moves in zip(emissions, crf["transitions"], strict=True)]
    scores, moves = members[0]
    if len(members) > 1:
        mean = np.mean([marginals(*member) for member in members], axis=0)
        scores, moves = np.log(mean.clip(min=1e-30)) + edges, np.array(crf["legal"])
    scores[:, 0] += crf["outside_bias"]
    best = [scores[0]]
    for row in scores[1:]:
        best.append((best[-1][:, None] + moves).max(0) + row)
    path = [best.pop().argmax()]
    while best:
        path.append((best.pop() + moves[:, path[-1]]).argmax())
    return path[::-1], marginals(scores, moves)


def marginals(scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
    before, after = np.zeros_like(scores), np.zeros_like(scores)
    for i in range(1, len(scores)):
        before[i] = np.logaddexp.reduce((before[i - 1] + scores[i - 1])[:, None] + moves, axis=0)
        after[-i - 1] = np.logaddexp.reduce(after[-i] + scores[-i] + moves, axis=1)
    total = before + scores + after
    return np.exp(total - np.logaddexp.reduce(total, axis=1, keepdims=True))


if __name__ == "__main__":
    tagger = Tagger()
    for line in sys.stdin.buffer:
        print(json.dumps(tagger.tag(line.decode("utf-8-sig").rstrip("\r\n"))))
