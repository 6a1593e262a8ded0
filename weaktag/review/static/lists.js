// The pages that show what a search or a text gives: Terms, Answers and Try it. Each function draws its page afresh.

import { request } from "./api.js";
import { button, byId, counted, fill, h } from "./dom.js";
import { marked } from "./marks.js";
import { answerText } from "./term.js";
import { chip } from "./types.js";

const LISTED = 200;
const KINDS = { sentence: "Sentence", scoring: "Scoring", term: "Term" };

const note = (text) => h("li", { class: "empty" }, text);
const quoted = (text) => h("q", {}, h("bdi", {}, text));
const latest = new WeakMap();

/** Of several requests for one element, only the latest is drawn. */
async function load(element, draw, failed = note) {
  const loading = draw().catch((error) => failed(error.message));
  latest.set(element, loading);
  const content = await loading;
  if (latest.get(element) === loading) fill(element, content);
}

export function drawTerms(open) {
  const row = (it) =>
    h("li", {},
      h("span", { class: "quiet" }, counted(it.matches, "time")),
      h("p", {}, quoted(it.text), " ", it.answer === undefined
        ? [it.labels.map((type) => [chip(type), " "]), h("span", { class: "quiet" }, it.labels.length ? it.doubtful && "may be wrong" : "not labelled")]
        : [h("span", { class: "quiet" }, "you answered "), answerText(it.answer)]),
      button("Open", null, () => open("term", it.text)));
  return load(byId("term-list"), async () => {
    const search = byId("term-search").value.trim();
    const { terms } = await request("GET", `terms?${new URLSearchParams({ search })}`);
    return terms.length ? terms.map(row) : note(search ? "The text that is being reviewed does not have that term." : "Type any word or name.");
  });
}

export function drawAnswers(open) {
  const searched = (it) => [it.text, it.type ?? "", ...it.spans.map((span) => span[2])].join("\n").toLowerCase();
  const row = (it) =>
    h("li", {},
      h("span", { class: "quiet" }, KINDS[it.kind], it.skipped && ", skipped"),
      it.kind === "term" ? h("p", {}, quoted(it.text), " ", !it.skipped && answerText(it.type)) : h("p", { class: "marked", dir: "auto" }, marked(it)),
      button("Change", null, () => open(it.kind, it.text)));
  return load(byId("history"), async () => {
    const { answers } = await request("GET", "answers");
    const found = answers.filter((it) => searched(it).includes(byId("filter").value.trim().toLowerCase()));
    if (!found.length) return note(answers.length ? "No answer has that text." : "You have given no answer yet.");
    return [found.slice(0, LISTED).map(row), found.length > LISTED && note(`These are the latest ${LISTED} of ${found.length}. Search to find the others.`)];
  });
}

export function drawTagged() {
  const draw = async () => {
    const text = byId("tried").value;
    if (!text.trim()) return null;
    const tagged = await request("POST", "tag", { text });
    return [h("p", { class: "sentence marked", dir: "auto" }, marked(tagged)), !tagged.spans.length && h("p", { class: "quiet" }, "No entity was found.")];
  };
  return load(byId("tagged"), draw, (message) => h("p", { class: "notice" }, message));
}
