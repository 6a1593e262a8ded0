// A question about a term. One answer goes for all the spellings and the kinds of occurrence that it shows.

import { button, counted, fill, h } from "./dom.js";
import { marked } from "./marks.js";
import { TypePicker, chip, typeNamed } from "./types.js";

const NO_ENTITY = "O";

export const answerText = (type) => (type === null ? "It depends" : type === NO_ENTITY ? "No entity" : chip(type));

export class TermQuestion {
  constructor(question, { reply, leave, changeType }) {
    const { spellings, labelled, examples, answered } = question;
    this.question = question;
    this.picker = new TypePicker((type) => reply({ type }), changeType);
    this.actions = {
      y: () => typeNamed(question.type) && reply({ type: question.type }),
      n: () => reply({ type: NO_ENTITY }),
      d: () => reply({ type: null }),
      s: () => answered || reply({ skipped: true }),
      escape: () => leave?.(),
    };
    const matches = spellings.reduce((total, [, count]) => total + count, 0);
    const share = labelled === matches ? "all" : labelled || "none";
    const spelt = spellings.map(([text, count], index) => [index > 0 && ", ", h("q", {}, h("bdi", {}, text)), ` (${count})`]);
    const example = (it) => h("li", { dir: "auto" }, it.before, h("b", {}, marked(it)), it.after);
    this.asked = h("p", { class: "asked" });
    this.yes = button("Yes", "Y", this.actions.y, { class: "primary" });
    this.element = h("div", {},
      h("div", { class: "heading" }, h("h2", {}, "Term"),
        h("span", { class: "quiet" }, answered ? ["You answered: ", answerText(question.answer)] : `${counted(matches, "occurrence")}, ${share} labelled.`)),
      this.asked,
      h("p", { class: "quiet spellings" }, "Your answer goes for every ", spelt, ", in place of the labels shown."),
      h("ul", { class: "examples" }, examples.map(example)),
      h("div", { class: "controls" },
        this.picker.element,
        h("div", { class: "actions" },
          this.yes,
          button("No entity", "N", this.actions.n),
          button("It depends", "D", this.actions.d, { title: "Leaves the labels as they are" }),
          leave ? button("Cancel", "Esc", leave) : button("Skip", "S", this.actions.s))));
  }

  draw() {
    const { text, type } = this.question;
    const term = h("q", {}, h("bdi", {}, text));
    this.yes.hidden = !typeNamed(type);
    fill(this.asked, this.yes.hidden ? ["Which type is ", term] : ["Is ", term, /^[aeiou]/i.test(type) ? " an " : " a ", chip(type)], "?");
    this.picker.draw();
  }

  /** Whether the key was one of its own. Enter is not, so that a run of sentences cannot say yes by accident. */
  key(name) {
    if (!Object.hasOwn(this.actions, name)) return this.picker.key(name);
    this.actions[name]();
    return true;
  }
}
