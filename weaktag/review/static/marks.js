// Marked text, as every view shows it.

import { h } from "./dom.js";
import { colour } from "./types.js";

/** Spans are [first word, word after the last, type]. In this order, an entity comes before those inside it. */
export const inOrder = (spans) => spans.toSorted((a, b) => a[0] - b[0] || b[1] - a[1]);
export const contains = (outer, inner) => outer[0] <= inner[0] && inner[1] <= outer[1];
export const overlap = (a, b) => a[0] < b[1] && b[0] < a[1];
export const crosses = (a, b) => overlap(a, b) && !contains(a, b) && !contains(b, a);
export const sameWords = (a, b) => a[0] === b[0] && a[1] === b[1];

const mark = (type, content, attributes) =>
  h("mark", { class: colour(type), ...attributes }, content, h("small", {}, h("bdi", {}, type)));

/** Each word, and the gap before it, is an element that knows the word's number. */
export function marked({ words, gaps, spans }) {
  const waiting = inOrder(spans);
  function run(start, end) {
    const parts = [];
    for (let word = start; word < end; ) {
      if (word > start && gaps[word]) parts.push(h("span", { "data-gap": word }, gaps[word]));
      const span = waiting[0]?.[0] === word && waiting.shift();
      parts.push(span ? mark(span[2], run(word, span[1]), { "data-span": span.slice(0, 2) }) : h("span", { "data-word": word }, words[word]));
      word = span ? span[1] : word + 1;
    }
    return parts;
  }
  return run(0, words.length);
}

export const textOf = ({ words, gaps }, [start, end]) =>
  words.slice(start, end).map((word, index) => (index ? gaps[start + index] : "") + word).join("");

/** The span as the server stores it: in code points of the sentence. */
export function inCodePoints(sentence, [start, end, type]) {
  const reach = (word) => [...(sentence.gaps[0] + textOf(sentence, [0, word]))].length;
  return [reach(start + 1) - [...sentence.words[start]].length, reach(end), type];
}
