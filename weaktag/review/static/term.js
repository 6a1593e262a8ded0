// A question about a term. One answer goes for all of its occurrences.

import { button, counted, h } from "./dom.js";
import { TypePicker, chip } from "./marks.js";

const NO_ENTITY = "O";

export function answerText(type, types) {
  return type === null ? "It depends" : type === NO_ENTITY ? "No entity" : chip(type, types);
}

export class TermQuestion {
  constructor(question, types, { reply, added }) {
    const { text, type, matches, labelled, examples } = question;
    this.question = question;
    this.earlier = [];
    this.picker = new TypePicker(types, (chosen) => reply({ type: chosen }), added);
    this.actions = {
      y: () => reply({ type }),
      n: () => reply({ type: NO_ENTITY }),
      d: () => reply({ type: null }),
      s: () => reply({ skipped: true }),
    };
    const share = labelled === matches ? "all" : labelled || "none";
    const hint = question.answered
      ? ["You answered: ", answerText(question.answer, types)]
      : `${counted(matches, "occurrence")}, ${share} labelled. Your answer goes for all of them.`;
    const example = (it) => h("li", { dir: "auto" }, it.before, h("b", {}, it.text), it.after);
    this.element = h(
      "div",
      {},
      h("div", { class: "heading" }, h("h2", {}, "Term"), h("span", { class: "quiet" }, hint)),
      h("p", { class: "asked" }, "Is ", h("q", {}, h("bdi", {}, text)), /^[aeiou]/i.test(type) ? " an " : " a ", chip(type, types), "?"),
      h("ul", { class: "examples" }, examples.map(example)),
      h("div", { class: "controls" },
        h("p", { class: "quiet" }, "If it has another type:"),
        this.picker.element,
        h("div", { class: "actions" },
          button("Yes", "Y", this.actions.y, { class: "primary" }),
          button("No entity", "N", this.actions.n),
          button("It depends", "D", this.actions.d),
          button("Skip", "S", this.actions.s))),
    );
  }

  undo() {
    return false;
  }

  /** Whether the key was one of its own. Enter is not, so that a run of sentences cannot say yes by accident. */
  key(name) {
    if (!Object.hasOwn(this.actions, name)) return this.picker.key(name);
    this.actions[name]();
    return true;
  }
}
