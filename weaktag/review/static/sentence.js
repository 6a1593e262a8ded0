// A question about a sentence: its spans, and how keys and the mouse change them.

import { button, fill, h } from "./dom.js";
import { contains, crosses, inCodePoints, inOrder, marked, overlap, sameWords, textOf } from "./marks.js";
import { followPointer } from "./pointer.js";
import { TypePicker, typeNamed } from "./types.js";

const ABOUT = {
  sentence: ["Sentence", "Mark every entity, and only those."],
  scoring: ["Scoring sentence", "Mark every entity. This one only measures the tagger."],
};
const WARNINGS = {
  part: "The tagger marks whole words, so whole words are selected.",
  outside: "An entity cannot go beyond its sentence. If the sentence ends in mid-name, skip it, or add the name to your dictionary.",
  unfinished: "The selected words have no type yet. Choose one, or clear the selection.",
};

export class SentenceQuestion {
  constructor(question, { reply, leave, edit, changeType }) {
    Object.assign(this, { question, reply, leave, edit, spans: question.spans });
    // The selection runs from the word `anchor` to the word `focus`. If it is `chosen`, it stands for the entity there.
    this.anchor = this.focus = this.warning = null;
    this.chosen = false;
    this.picker = new TypePicker((type) => this.label(type), changeType);
    this.text = h("p", { class: "sentence marked", dir: "auto" });
    this.hint = h("p", { class: "hint", "aria-live": "polite" });
    this.remove = button("Remove", "Del", () => this.removeEntity());
    this.fit = button("Use these edges", "E", () => this.fitEntity());
    this.clear = button("Clear", "Esc", () => this.select(null, null));
    this.tools = h("div", { class: "tools" }, this.edgeButtons("Start", 0), this.edgeButtons("End", 1), this.remove, this.fit, this.clear);
    const context = (text) => (text ? h("p", { class: "context", dir: "auto" }, text) : null);
    const area = h("div", { class: "passage" }, context(question.before), this.text, context(question.after));
    followPointer(area, this.text, { dragged: (...range) => this.dragged(...range), clicked: (...click) => this.clicked(...click) });
    const [title, about] = ABOUT[question.kind];
    this.element = h("div", {},
      h("div", { class: "heading" }, h("h2", {}, title), h("span", { class: "quiet" }, question.answered ? "You are changing an earlier answer." : about)),
      area,
      h("div", { class: "controls" }, this.picker.element, h("div", { class: "selection" }, this.tools, this.hint),
        h("div", { class: "actions" },
          button("Accept", "Enter", () => this.accept(), { class: "primary" }),
          leave && button("Cancel", "Esc", leave),
          button(question.answered ? "Withdraw the answer" : "Skip", !question.answered && "S", () => reply({ skipped: true })))));
  }

  get edited() {
    return JSON.stringify(this.spans) !== JSON.stringify(this.question.spans);
  }

  get range() {
    return this.anchor === null ? null : [Math.min(this.anchor, this.focus), Math.max(this.anchor, this.focus) + 1];
  }

  get entity() {
    return this.chosen ? this.spans.find((span) => sameWords(span, this.range)) : undefined;
  }

  /** The innermost entity that selected words touch. It can be given their edges. */
  get neighbour() {
    const touched = this.range && !this.entity ? this.spans.filter((span) => overlap(span, this.range)) : [];
    return touched.every((span) => contains(span, touched.at(-1))) ? touched.at(-1) : undefined;
  }

  accept() {
    if (this.range && !this.spans.some((span) => sameWords(span, this.range))) return this.warn("unfinished");
    this.reply({ spans: this.spans.map((span) => inCodePoints(this.question, span)) });
  }

  select(anchor, focus, chosen = false) {
    Object.assign(this, { anchor, focus, chosen, warning: null });
    this.drawSelection();
  }

  choose([start, end]) {
    this.select(start, end - 1, true);
  }

  warn(warning) {
    this.warning = warning;
    this.drawSelection();
  }

  /** Undo and redo also come through here. */
  set(spans) {
    this.spans = inOrder(spans);
    if (!this.entity) this.anchor = this.focus = null;
    this.chosen = this.anchor !== null;
    this.draw();
  }

  /** Puts a span in place of the `old` ones, and of any that it cannot lie inside or around. */
  put(span, old) {
    const kept = this.spans.filter((it) => !old.includes(it) && !sameWords(it, span) && !crosses(it, span));
    this.edit([...kept, span]);
    this.choose(span);
  }

  /** A suggestion of the same type inside the selection was too short. All other entities inside or around it stay. */
  label(type) {
    if (!this.range || this.entity?.[2] === type) return;
    const suggested = this.question.suggested && !this.entity ? this.spans.filter((it) => this.question.spans.includes(it)) : [];
    this.put([...this.range, type], suggested.filter((it) => it[2] === type && contains(this.range, it)));
  }

  removeEntity() {
    const entity = this.range && this.spans.find((span) => sameWords(span, this.range));
    if (entity ?? this.neighbour) this.edit(this.spans.filter((span) => span !== (entity ?? this.neighbour)));
  }

  fitEntity() {
    if (this.neighbour) this.put([...this.range, this.neighbour[2]], [this.neighbour]);
  }

  /** `side` is 0 for the start and 1 for the end. An entity's edge stops where it would run into another. */
  moveEdge(side, step) {
    const entity = this.entity;
    const moved = (entity ?? this.range).with(side, this.range[side] + step);
    if (moved[0] < 0 || moved[1] > this.question.words.length) return this.warn("outside");
    if (moved[0] >= moved[1]) return;
    if (!entity) return this.select(moved[0], moved[1] - 1);
    if (!this.spans.some((span) => span !== entity && (sameWords(span, moved) || crosses(span, moved)))) this.put(moved, [entity]);
  }

  /** Selects the outermost entity at a word, unless the selection is already inside that. */
  goTo(word) {
    const inside = (span) => this.range && contains(span, this.range) && span !== this.entity;
    const entity = this.spans.find((span) => contains(span, [word, word + 1]) && !inside(span));
    this.chooseOrSelect(entity, word);
  }

  /** Selects the next smaller entity at a word, and last the word itself. */
  goInside(word) {
    const around = this.spans.filter((span) => contains(span, [word, word + 1]));
    this.chooseOrSelect(around[around.indexOf(this.entity) + 1], word);
  }

  chooseOrSelect(entity, word) {
    if (entity) this.choose(entity);
    else this.select(word, word);
  }

  clicked(element, { shiftKey }) {
    const { word } = element.dataset;
    const edges = element.closest("mark")?.dataset.span;
    if (element.closest(".context")) this.warn("outside");
    else if (word && shiftKey && this.range) this.select(this.anchor, Number(word));
    else if (word && edges && edges === String(this.entity?.slice(0, 2))) this.goInside(Number(word));
    else if (edges) this.choose(edges.split(",").map(Number));
    else if (word) this.select(Number(word), Number(word));
    else this.select(null, null);
  }

  dragged(start, end, oddity) {
    if (start < end) this.select(start, end - 1, this.spans.some((span) => sameWords(span, [start, end])));
    else this.select(null, null);
    this.warn(oddity);
  }

  arrow(step, { shiftKey, ctrlKey, metaKey }) {
    const last = this.question.words.length - 1;
    const within = (word) => Math.max(0, Math.min(last, word));
    if (!this.range) this.goTo(step > 0 ? 0 : last);
    else if (!shiftKey) this.goTo(within(step > 0 ? this.range[1] : this.range[0] - 1));
    else if (this.entity) this.moveEdge(ctrlKey || metaKey ? 0 : 1, step);
    else if (within(this.focus + step) === this.focus) this.warn("outside");
    else this.select(this.anchor, this.focus + step);
  }

  jump(step) {
    const from = this.range?.[0] ?? (step > 0 ? -1 : Infinity);
    const nearest = step > 0 ? this.spans.find(([start]) => start > from) : this.spans.findLast(([start]) => start < from);
    const span = this.entity ? this.spans[this.spans.indexOf(this.entity) + step] : nearest;
    if (span) this.choose(span);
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
      i: () => this.entity && this.goInside(this.range[0]),
      e: () => this.fitEntity(),
      escape: () => (this.leave && (!this.range || this.entity) ? this.leave() : this.select(null, null)),
      delete: () => this.removeEntity(),
      backspace: () => this.removeEntity(),
      enter: () => this.accept(),
      s: () => this.question.answered || this.reply({ skipped: true }),
    };
    if (!Object.hasOwn(actions, name)) return this.picker.key(name);
    actions[name]();
    this.text.querySelector(`[data-word="${this.focus}"]`)?.scrollIntoView({ block: "nearest" });
    return true;
  }

  draw() {
    fill(this.text, marked({ ...this.question, spans: this.spans }));
    this.picker.draw();
    this.drawSelection();
  }

  drawSelection() {
    const [start, end] = this.range ?? [0, 0];
    const entity = this.entity;
    for (const part of this.text.querySelectorAll("[data-word], [data-gap]")) {
      const { word, gap } = part.dataset;
      part.classList.toggle("selected", !entity && (word ? start <= word : start < gap) && (word ?? gap) < end);
    }
    for (const mark of this.text.querySelectorAll("mark")) {
      mark.classList.toggle("chosen", mark.dataset.span === String(entity?.slice(0, 2)));
    }
    // The buttons are never made again, so one that has the focus keeps it.
    this.tools.hidden = !this.range;
    this.remove.hidden = !entity;
    this.clear.hidden = Boolean(entity);
    this.fit.hidden = !this.neighbour;
    const warning = WARNINGS[this.warning] ?? this.unlearnt();
    this.hint.classList.toggle("notice", Boolean(warning));
    fill(this.hint, warning ?? this.advice());
  }

  unlearnt() {
    const type = this.question.kind === "scoring" && this.spans.find((span) => typeNamed(span[2])?.learnt === false)?.[2];
    return type ? `This sentence is not trained on, so the tagger misses ${type} until you mark it in others too.` : null;
  }

  advice() {
    if (!this.range && this.question.waiting) return "The language model's suggestions are on their way.";
    if (!this.range) return "Select words by dragging or with the arrow keys, then choose a type.";
    if (this.entity) return null;
    const quoted = (span) => h("q", {}, h("bdi", {}, textOf(this.question, span)));
    const crossed = this.spans.find((span) => crosses(span, this.range));
    const around = this.spans.findLast((span) => contains(span, this.range) && !sameWords(span, this.range));
    return ["Choose a type for ", quoted(this.range), crossed ? [", in place of ", quoted(crossed)] : around && [", inside ", quoted(around)], "."];
  }

  edgeButtons(name, side) {
    const arrow = (sign, step) =>
      button(sign, null, () => this.moveEdge(side, step * this.forward), { "aria-label": `${name} to the ${step < 0 ? "left" : "right"}` });
    return h("span", { class: "edge" }, name, arrow("←", -1), arrow("→", 1));
  }
}
