// The page: asks, saves, and keeps up with the server. A question leaves the screen only once its answer is saved.

import { request } from "./api.js";
import { byId, fill, h, redraw, say } from "./dom.js";
import { drawAnswers, drawTagged, drawTerms } from "./lists.js";
import { drawState } from "./progress.js";
import { SentenceQuestion } from "./sentence.js";
import { Steps } from "./steps.js";
import { TermQuestion } from "./term.js";
import { setTypes, typeList } from "./types.js";

const REFRESH_MS = 1000;
const TYPING_MS = 300;
const GLANCE_MS = 500; // An answer that comes sooner after its question is the second half of a double press.
const PAGES = { review: null, terms: () => drawTerms(open), answers: () => drawAnswers(open), try: drawTagged, finish: null };
const NOTHING = h("div", { class: "empty" }, h("h2", {}, "Nothing is left to ask"), h("p", {}, "Train the tagger under Finish."));

const steps = new Steps();
let state = null;
let shown; // The question under Review: null if there is none, and undefined until the first has come.
let glancing = null;
let busy = false;

const page = () => Object.keys(PAGES).find((name) => location.hash === `#${name}`) ?? "review";
const screen = () => ({ view: shown, page: page() });
const nextView = async () => viewOf((await request("GET", "next")).question);
/** The question on the screen, and the one that it has interrupted. */
const openViews = () => [shown, shown?.back?.view].filter(Boolean);

/** `back` is the screen to return to, for a question that the user has opened herself. */
function viewOf(question, back) {
  if (!question) return null;
  const actions = { reply, edit, changeType, leave: back || question.answered ? cancel : null };
  return Object.assign(new (question.kind === "term" ? TermQuestion : SentenceQuestion)(question, actions), { back });
}

function show({ view, page: name = page() }) {
  const card = byId("question");
  if (view !== shown) {
    shown = view;
    fill(card, view?.element ?? (view === null ? NOTHING : h("p", { class: "empty" }, "Loading…")));
    clearTimeout(glancing);
    card.dataset.new = "";
    glancing = setTimeout(() => delete card.dataset.new, GLANCE_MS);
    if (page() === "review" && card.getBoundingClientRect().top < 0) scrollTo(0, 0);
  }
  view?.draw();
  if (name !== page()) location.hash = name;
  else if (name === "review") card.focus({ preventScroll: true });
  drawSteps();
}

/** Runs one change at a time, and gives whether it worked. If not, the page says so and stays as it is. */
async function attempt(failure, action) {
  if (busy) return false;
  busy = true;
  byId("question").setAttribute("aria-busy", "true");
  try {
    await action();
    say(byId("refused"), null);
    return true;
  } catch (error) {
    say(byId("refused"), `${failure} ${error.message}`);
    return false;
  } finally {
    busy = false;
    byId("question").removeAttribute("aria-busy");
    drawSteps();
  }
}

function drawSteps() {
  byId("undo").disabled = !(steps.done.length || state?.last_line);
  byId("redo").disabled = !steps.undone.length;
  say(byId("saved"), openViews().some((view) => view.edited) ? "Not saved yet" : state?.last_line && "All saved");
}

function edit(spans) {
  const [view, old] = [shown, shown.spans];
  steps.add({ before: screen(), after: screen(), apply: () => view.set(spans), revert: () => view.set(old) });
  drawSteps();
}

/** Leaves the question on the screen. An interrupted question comes back as it was, if it has edits. */
async function moveOn(before) {
  const { back } = before.view;
  await refresh();
  // Without a next question, polling asks again.
  const view = back?.view?.edited ? back.view : await nextView().catch(() => undefined);
  const after = { view, page: back?.page ?? "review" };
  show(after);
  return after;
}

function reply(answer) {
  const [before, { question }] = [screen(), shown];
  if ("new" in byId("question").dataset) return;
  attempt("Your answer was not saved.", async () => {
    const body = { kind: question.kind, text: question.text, replaces: question.line, ...answer };
    const { line } = await request("POST", "answers", body).catch((error) => {
      if (error.status === 409) question.line = error.line;
      throw error;
    });
    // An unchanged answer has no line of its own to undo.
    steps.add({ before, after: await moveOn(before), line: line === question.line ? null : line });
  });
}

function cancel() {
  const before = screen();
  attempt("That did not work.", async () => {
    const after = await moveOn(before);
    if (before.view.edited) steps.add({ before, after });
  });
}

function open(kind, text) {
  attempt("It could not be opened.", async () => {
    const { question } = await request("POST", "question", { kind, text });
    const waiting = shown?.back && !shown.edited ? shown.back.view : shown;
    show({ view: viewOf(question, { view: waiting, page: page() }), page: "review" });
  });
}

/** The server changes the saved answers, and this the marks on the screen. */
function changeType({ old_type: old = null, new_type: name = null }) {
  return attempt("The types were not changed.", async () => {
    const { line } = await request("POST", "types", { old_type: old, new_type: name });
    const changed = (spans) => spans.map((span) => (span[2] === old ? span.with(2, name) : span)).filter((span) => span[2]);
    const marks = openViews().filter((view) => old && view.spans).map((view) => [view, view.spans]);
    const apply = () => marks.forEach(([view, spans]) => view.set(changed(spans)));
    const revert = () => marks.forEach(([view, spans]) => view.set(spans));
    steps.add({ before: screen(), after: screen(), line, apply, revert });
    await refresh();
    show(screen());
  });
}

/** Beyond this tab's own steps, it goes back through the saved answers. */
function undo() {
  if (byId("undo").disabled) return;
  attempt("Nothing was undone.", async () => {
    if (steps.done.length) return arrive(await steps.undo());
    const line = state.last_line;
    const { question } = await request("POST", `undo/${line}`);
    const before = question ? { view: viewOf(question), page: "review" } : screen();
    steps.undone.push({ before, after: screen(), line });
    await arrive(before);
  });
}

const redo = () => steps.undone.length && attempt("Nothing was redone.", async () => arrive(await steps.redo()));

async function arrive(at) {
  show(at);
  await refresh();
}

function openPage() {
  for (const name of Object.keys(PAGES)) {
    byId(`${name}-view`).hidden = name !== page();
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === page() ? "page" : null;
  }
  if (page() === "review") scrollTo(0, 0); // A list may have been scrolled far down.
  byId(`${page()}-view`).querySelector("[data-first]")?.focus({ preventScroll: true });
  if (state) PAGES[page()]?.();
}

const order = (path, body) => attempt("That did not work.", () => request("POST", path, body).then(refresh));

/** Starts or stops the scoring sentences. A question with edits is finished first. */
async function measure() {
  await order("measure", { wanted: !state.measuring });
  await attempt("That did not work.", async () => show({ view: shown?.edited || shown?.back ? shown : await nextView(), page: "review" }));
}

let [lastAsked, lastTaken] = [0, 0];
async function refresh() {
  const asked = ++lastAsked;
  const received = await request("GET", "state").catch(() => null);
  if (asked < lastTaken) return; // A newer state has overtaken it.
  lastTaken = asked;
  byId("offline").hidden = Boolean(received);
  byId("status").classList.toggle("stale", !received);
  if (!received) return;
  const shaping = (it) => JSON.stringify(it && [it.last_line, it.answers, it.rounds, it.work.job === "finish"]);
  const outdated = shaping(state) !== shaping(received);
  state = received;
  if (setTypes(state.types)) shown?.draw();
  redraw(byId("type-list"), state.types, () => typeList(changeType));
  drawState(state, { retry: () => order("retry"), measure });
  drawSteps();
  if (outdated) PAGES[page()]?.();
}

/** A language model's suggestions may come after their question. They never replace what the user has begun. */
async function takeSuggestions(view) {
  const { kind, text } = view.question;
  const { question } = await request("POST", "question", { kind, text }).catch(() => view);
  if (question.waiting) return;
  if (view === shown && !busy && !view.edited && !view.range && !view.back) return show({ view: viewOf(question) });
  view.question.waiting = false;
  view.draw();
}

async function keepRefreshing() {
  await refresh();
  if (byId("offline").hidden && !shown && !busy) {
    const view = await nextView().catch(() => shown);
    if (!shown && view !== shown) show({ view });
  } else if (shown?.question.waiting) await takeSuggestions(shown);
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
  if (!state || event.altKey || event.target.matches("input, textarea")) return;
  if (name === "enter" && event.target.matches("button, a, summary")) return;
  if (busy || (event.repeat && !arrow)) return; // A key that is held down must not answer unseen questions.
  if (command ? name === "z" && !event.shiftKey : name === "u") undo();
  else if (command ? name === "z" || name === "y" : name === "r") redo();
  else if (page() !== "review" || (command && !arrow) || !shown?.key(name, event)) return;
  event.preventDefault();
});

// After a click, Enter accepts the sentence and does not press that button again.
document.addEventListener("click", (event) => {
  const pressed = event.detail && event.target.closest("button, summary") && !document.activeElement.matches("input");
  if (pressed && page() === "review") byId("question").focus({ preventScroll: true });
});
// A double click on a button is one step, except on the arrows that move an edge.
document.addEventListener("click", (event) => {
  if (event.detail === 2 && event.target.closest("button") && !event.target.closest(".edge")) event.stopPropagation();
}, { capture: true });
byId("undo").addEventListener("click", undo);
byId("redo").addEventListener("click", redo);
let typing;
for (const id of ["term-search", "filter", "tried"]) {
  byId(id).addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => PAGES[page()]?.(), TYPING_MS);
  });
}
byId("train").addEventListener("click", () => order("finish"));
addEventListener("hashchange", openPage);
addEventListener("beforeunload", (event) => openViews().some((view) => view.edited) && event.preventDefault());

openPage();
keepRefreshing();
