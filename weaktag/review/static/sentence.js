// A question about a sentence: its spans, and how keys and the mouse change them.

import { button, fill, h } from "./dom.js";
import { TypePicker, marked } from "./marks.js";

const ABOUT = {
  sentence: ["Sentence", "Mark every entity, and only those."],
  scoring: ["Scoring sentence", "Mark every entity. This random sentence measures F1, and is not trained on."],
};

export class SentenceQuestion {
  constructor(question, types, { reply, edited, added }) {
    Object.assign(this, { question, types, reply, edited, spans: question.spans, earlier: [] });
    // The selection runs from the word `anchor` to the word `focus`. Both are null until something is selected.
    this.anchor = this.focus = null;
    this.dragging = false;
    this.picker = new TypePicker(types, (type) => this.label(type), added);
    this.tools = h("div", { class: "tools", "aria-live": "polite" });
    this.text = h("p", {
      class: "sentence marked",
      dir: "auto",
      onpointerdown: (event) => this.press(event),
      onpointermove: (event) => this.drag(event),
      onpointerup: () => this.release(),
      onpointercancel: () => (this.dragging = false),
    });
    const [title, hint] = ABOUT[question.kind];
    this.element = h(
      "div",
      {},
      h("div", { class: "heading" }, h("h2", {}, title), h("span", { class: "quiet" }, question.answered ? "You are changing an earlier answer." : hint)),
      question.before ? h("p", { class: "context", dir: "auto" }, question.before) : null,
      this.text,
      question.after ? h("p", { class: "context", dir: "auto" }, question.after) : null,
      h("div", { class: "controls" }, this.picker.element, this.tools,
        h("div", { class: "actions" },
          button("Accept", "Enter", () => this.accept(), { class: "primary" }),
          button("Skip", "S", () => reply({ skipped: true })))),
    );
    this.draw();
  }

  get range() {
    return this.anchor === null ? null : [Math.min(this.anchor, this.focus), Math.max(this.anchor, this.focus) + 1];
  }

  /** The entity that is selected, all of it and nothing else. */
  get entity() {
    const [start, end] = this.range ?? [];
    return this.spans.find((span) => span[0] === start && span[1] === end);
  }

  touched([start, end]) {
    return this.spans.filter((span) => span[0] < end && start < span[1]);
  }

  accept() {
    this.reply({ spans: this.spans });
  }

  select(anchor, focus) {
    Object.assign(this, { anchor, focus });
    this.drawSelection();
  }

  /** Selects a word, or the whole entity that it is in. */
  goTo(word) {
    const [[start, end] = [word, word + 1]] = this.touched([word, word + 1]);
    this.select(start, end - 1);
  }

  change(spans) {
    this.earlier.push(this.spans);
    this.spans = spans.sort((a, b) => a[0] - b[0]);
    this.draw();
    this.edited();
  }

  undo() {
    if (!this.earlier.length) return false;
    this.spans = this.earlier.pop();
    this.draw();
    this.edited();
    return true;
  }

  /** Makes the selection an entity, in place of those that it touches. With no type, they only go. */
  label(type) {
    if (!this.range) return;
    const touched = this.touched(this.range);
    if (!type && !touched.length) return;
    this.change([...this.spans.filter((span) => !touched.includes(span)), ...(type ? [[...this.range, type]] : [])]);
  }

  /** `side` is 0 for the start and 1 for the end. An edge stops at the next entity. */
  moveEdge(side, step) {
    const entity = this.entity;
    const moved = entity.with(side, entity[side] + step);
    const [start, end] = moved;
    if (start < 0 || start >= end || end > this.question.words.length || this.touched(moved).length > 1) return;
    Object.assign(this, { anchor: start, focus: end - 1 });
    this.change(this.spans.map((span) => (span === entity ? moved : span)));
  }

  arrow(step, { shiftKey, ctrlKey, metaKey }) {
    const last = this.question.words.length - 1;
    const within = (word) => Math.max(0, Math.min(last, word));
    if (!this.range) this.goTo(step > 0 ? 0 : last);
    else if (!shiftKey) this.goTo(within(step > 0 ? this.range[1] : this.range[0] - 1));
    else if (this.entity) this.moveEdge(ctrlKey || metaKey ? 0 : 1, step);
    else this.select(this.anchor, within(this.focus + step));
  }

  jump(step) {
    const from = this.range?.[0] ?? (step > 0 ? -1 : Infinity);
    const span = step > 0 ? this.spans.find(([start]) => start > from) : this.spans.findLast(([start]) => start < from);
    if (span) this.goTo(span[0]);
  }

  get forward() {
    return getComputedStyle(this.text).direction === "rtl" ? -1 : 1;
  }

  /** Whether the key was one of its own. */
  key(name, event) {
    const actions = {
      arrowright: () => this.arrow(this.forward, event),
      arrowleft: () => this.arrow(-this.forward, event),
      arrowdown: () => this.jump(1),
      arrowup: () => this.jump(-1),
      home: () => this.goTo(0),
      end: () => this.goTo(this.question.words.length - 1),
      escape: () => this.select(null, null),
      delete: () => this.label(null),
      backspace: () => this.label(null),
      enter: () => this.accept(),
      s: () => this.reply({ skipped: true }),
    };
    if (!Object.hasOwn(actions, name)) return this.picker.key(name);
    actions[name]();
    this.text.querySelector(`[data-word="${this.focus}"]`)?.scrollIntoView({ block: "nearest" });
    return true;
  }

  wordAt({ clientX, clientY }) {
    const found = document.elementFromPoint(clientX, clientY)?.closest("[data-word], mark");
    if (!found || !this.text.contains(found)) return null;
    if (found.dataset.word) return Number(found.dataset.word);
    // On an entity's label or between its words, a drag keeps the word that it had reached.
    return this.dragging ? null : Number(found.dataset.start);
  }

  press(event) {
    const word = this.wordAt(event);
    if (event.button !== 0) return;
    if (word === null) return this.select(null, null);
    this.dragging = true;
    this.text.setPointerCapture(event.pointerId);
    this.select(event.shiftKey && this.range ? this.anchor : word, word);
  }

  drag(event) {
    const word = this.dragging ? this.wordAt(event) : null;
    if (word !== null && word !== this.focus) this.select(this.anchor, word);
  }

  /** A click selects. A drag that touches one entity gives it those edges. */
  release() {
    if (!this.dragging) return;
    this.dragging = false;
    const touched = this.touched(this.range);
    if (this.anchor === this.focus) this.goTo(this.focus);
    else if (touched.length === 1 && !this.entity) this.label(touched[0][2]);
  }

  draw() {
    fill(this.text, marked({ ...this.question, spans: this.spans }, this.types));
    this.drawSelection();
  }

  drawSelection() {
    const [start, end] = this.range ?? [0, 0];
    const entity = this.entity;
    for (const part of this.text.querySelectorAll("[data-word], [data-gap]")) {
      const { word, gap } = part.dataset;
      part.classList.toggle("selected", !entity && (word ? start <= word && word < end : start <= gap && gap < end - 1));
    }
    for (const mark of this.text.querySelectorAll("mark")) {
      mark.classList.toggle("chosen", Number(mark.dataset.start) === entity?.[0]);
    }
    if (entity) return fill(this.tools, this.edgeButtons("Start", 0), this.edgeButtons("End", 1), button("Remove", "Del", () => this.label(null)));
    const words = this.question.words.slice(start, end);
    const selected = words.map((word, index) => (index ? this.question.gaps[start + index - 1] : "") + word).join("");
    fill(this.tools, h("span", { class: "quiet hint" },
      this.range ? ["Choose a type for “", h("bdi", {}, selected), "”."] : "Select words with the mouse or the arrow keys, then choose a type."));
  }

  edgeButtons(name, side) {
    const arrow = (sign, step) =>
      button(sign, null, () => this.moveEdge(side, step), { "aria-label": `${name} ${step < 0 ? "earlier" : "later"}` });
    return h("span", { class: "edge" }, name, arrow("←", -this.forward), arrow("→", this.forward));
  }
}
