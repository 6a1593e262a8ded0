// The page: asks, saves, and keeps up with the server. A question leaves the screen only once its answer is saved.

import { request } from "./api.js";
import { button, byId, fill, h, redraw, say } from "./dom.js";
import { marked } from "./marks.js";
import { drawState } from "./progress.js";
import { SentenceQuestion } from "./sentence.js";
import { TermQuestion, answerText } from "./term.js";

const REFRESH_MS = 1000;
const TYPING_MS = 300;
const DOUBLE_CLICK_MS = 400;
const LISTED = 200;
const VIEWS = ["review", "answers", "try", "finish"];
const KINDS = { sentence: "Sentence", scoring: "Scoring", term: "Term" };

let state = null;
let shown = null; // The question on the screen.
let shownAt = 0;
let busy = false;
let history = [];
const ownLines = []; // This tab's answers, so that its undo leaves those of another alone.
const addedTypes = new Set(); // The server knows a type only once an answer has it.

const types = () => [...new Set([...state.types, ...addedTypes])];
const view = () => VIEWS.find((name) => location.hash === `#${name}`) ?? "review";
const nextQuestion = async () => (await request("GET", `next?ask=${byId("ask").value}`)).question;

/** Runs one change at a time. If it fails, the page says so and stays as it is. */
async function attempt(failure, action) {
  if (busy) return;
  busy = true;
  byId("question").setAttribute("aria-busy", "true");
  try {
    await action();
    say(byId("refused"), null);
  } catch (error) {
    say(byId("refused"), `${failure} ${error.message}`);
  } finally {
    busy = false;
    byId("question").removeAttribute("aria-busy");
    drawUndo();
  }
}

function show(question) {
  const Question = question?.kind === "term" ? TermQuestion : SentenceQuestion;
  shown = question && new Question(question, types(), { reply, edited, added: (type) => addedTypes.add(type) });
  shownAt = performance.now();
  fill(byId("question"), shown ? shown.element : h("div", { id: "nothing", class: "empty" }));
  drawNothing();
  if (view() !== "review") return;
  byId("question").focus({ preventScroll: true });
  if (byId("question").getBoundingClientRect().top < 0) scrollTo(0, 0);
}

function drawNothing() {
  if (!byId("nothing")) return;
  const { job, errors } = state.work;
  const [title, text] = errors.round
    ? ["Training has failed", "The panel Model says why. Your answers are safe."]
    : job || !state.has_model || state.unlearnt
      ? ["Choosing the next questions", "They appear here by themselves once the model has trained."]
      : ["Nothing is left to ask", byId("ask").value === "mixed" ? "Go to Finish to train the tagger." : "Ask about something else below, or go to Finish."];
  redraw(byId("nothing"), title, () => [h("h2", {}, title), h("p", {}, text)]);
}

function edited() {
  say(byId("saved"), shown.earlier.length ? "Not saved yet" : null);
  drawUndo();
}

function drawUndo() {
  byId("undo").disabled = !(shown?.earlier.length || ownLines.length || state?.last_line);
}

function reply(answer) {
  const { question } = shown;
  return attempt("Your answer was not saved.", async () => {
    say(byId("saved"), "Saving…");
    try {
      const body = { kind: question.kind, text: question.text, replaces: question.line, new_types: [...addedTypes], ...answer };
      ownLines.push((await request("POST", "answers", body)).line);
    } catch (error) {
      if (error.status === 409) question.line = error.line;
      say(byId("saved"), "Not saved");
      throw error;
    }
    say(byId("saved"), "Saved");
    show(await nextQuestion().catch(() => null)); // Polling asks again.
    if (question.fromList) location.hash = "answers";
    refresh();
  });
}

function undo() {
  const line = ownLines.at(-1) ?? state.last_line;
  if (busy || shown?.undo() || !line) return;
  return attempt("Nothing was undone.", async () => {
    const forget = () => ownLines.pop();
    const { question } = await request("DELETE", `answers/${line}`).catch((error) => {
      if (error.status === 400) forget();
      throw error;
    });
    forget();
    say(byId("saved"), "Answer taken back");
    show(question);
    await refresh();
  });
}

const next = () => attempt("No question could be loaded.", async () => show(await nextQuestion()));

function drawHistory() {
  const wanted = byId("filter").value.trim().toLowerCase();
  const searched = (it) => [it.text, it.type ?? "", ...it.spans.map((span) => span[2])].join("\n").toLowerCase();
  const found = history.filter((it) => searched(it).includes(wanted));
  const row = (it) =>
    h("li", {},
      h("span", { class: "quiet" }, KINDS[it.kind], it.skipped && ", skipped"),
      it.kind === "term"
        ? h("p", {}, h("q", {}, h("bdi", {}, it.text)), " ", !it.skipped && answerText(it.type, state.types))
        : h("p", { class: "marked", dir: "auto" }, marked(it, state.types)),
      button("Change", null, () => change(it.line)));
  const note = !history.length ? "You have given no answer yet." : !found.length ? "No answer has that text."
    : found.length > LISTED && `These are the latest ${LISTED} of ${found.length}. Search to find the others.`;
  fill(byId("history"), found.slice(0, LISTED).map(row), note && h("li", { class: "empty" }, note));
}

function change(line) {
  if (shown?.earlier.length && !confirm("The sentence under Review has edits that are not saved. Leave them?")) return;
  return attempt("The answer could not be opened.", async () => {
    show({ ...(await request("GET", `answers/${line}`)).question, fromList: true });
    say(byId("saved"), null);
    location.hash = "review";
  });
}

let typing;
async function tag() {
  const text = byId("tried").value;
  let result = null;
  try {
    if (text.trim()) {
      const tagged = await request("POST", "tag", { text });
      result = [h("p", { class: "sentence marked", dir: "auto" }, marked(tagged, state.types)), !tagged.spans.length && h("p", { class: "quiet" }, "No entity was found.")];
    }
  } catch (error) {
    result = h("p", { class: "notice" }, error.message);
  }
  if (text === byId("tried").value) fill(byId("tagged"), result);
}

function openView() {
  for (const name of VIEWS) {
    byId(`${name}-view`).hidden = name !== view();
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === view() ? "page" : null;
  }
  if (view() === "review") byId("question").focus({ preventScroll: true });
  if (view() === "review") scrollTo(0, 0); // The list of answers may have been scrolled far down.
  if (view() === "try") byId("tried").focus();
  if (view() === "answers" && state) loadHistory();
}

async function loadHistory() {
  try {
    history = (await request("GET", "answers")).answers;
    drawHistory();
  } catch (error) {
    fill(byId("history"), h("li", { class: "empty" }, error.message));
  }
}

const order = (path) => attempt("That did not work.", () => request("POST", path).then(refresh));

let lastAsked = 0;
async function refresh() {
  const asked = ++lastAsked;
  const received = await request("GET", "state").catch(() => null);
  if (asked !== lastAsked) return; // A newer state is on its way.
  byId("offline").hidden = Boolean(received);
  byId("status").classList.toggle("stale", !received);
  if (!received) return;
  const before = state;
  state = received;
  drawState(state, () => order("retry"));
  drawNothing();
  drawUndo();
  if (view() === "answers" && before?.last_line !== state.last_line) loadHistory();
  if (before?.work.job !== state.work.job && !state.work.job && view() === "try") tag();
}

async function keepRefreshing() {
  await refresh();
  if (byId("offline").hidden && !shown && !busy) {
    const question = await nextQuestion().catch(() => null);
    if (!shown && (question || !byId("nothing"))) show(question);
  }
  setTimeout(keepRefreshing, REFRESH_MS);
}

/** By the key's place where the layout gives no Latin letter or digit, as Arabic and French ones do. */
function keyName({ key, code }) {
  const place = /^(?:Key|Digit)(.)$/.exec(code)?.[1];
  return (place && !/^[a-z0-9]$/i.test(key) ? place : key).toLowerCase();
}

document.addEventListener("keydown", (event) => {
  const name = keyName(event);
  const arrow = name.startsWith("arrow");
  const command = event.ctrlKey || event.metaKey;
  if (view() !== "review" || !state || event.altKey || event.target.matches("input, select, textarea")) return;
  if (name === "enter" && event.target.matches("button, a, summary")) return;
  if (busy || (event.repeat && !arrow)) return; // A key that is held down must not answer unseen questions.
  if (command ? name === "z" : name === "u") undo();
  else if ((command && !arrow) || !shown?.key(name, event)) return;
  event.preventDefault();
});

// After a click, Enter accepts the sentence and does not press that button again.
byId("review-view").addEventListener("click", (event) => {
  if (event.detail && event.target.closest("button, summary") && !event.target.closest("form, [data-keeps-focus]")) byId("question").focus({ preventScroll: true });
});
// The second half of a double click must not answer the question that has just appeared.
byId("question").addEventListener("click", (event) => {
  if (event.detail > 1 && performance.now() - shownAt < DOUBLE_CLICK_MS) event.stopPropagation();
}, { capture: true });
byId("undo").addEventListener("click", undo);
byId("ask").addEventListener("change", () => (shown?.earlier.length ? byId("question").focus() : next()));
byId("filter").addEventListener("input", drawHistory);
byId("train").addEventListener("click", () => order("finish"));
byId("tried").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(tag, TYPING_MS);
});
addEventListener("hashchange", openView);
addEventListener("beforeunload", (event) => shown?.earlier.length && event.preventDefault());

openView();
keepRefreshing();
