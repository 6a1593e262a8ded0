// Entity types and marked text, as every view shows them.

import { button, fill, h } from "./dom.js";

const COLOURS = 9;
const KEYED = 9;

export function colour(type, types) {
  return `c${Math.max(0, types.indexOf(type)) % COLOURS}`;
}

export const chip = (type, types) => h("bdi", { class: `chip ${colour(type, types)}` }, type);

/** Spans are [first word, word after the last, type]. Each word is an element that knows its number. */
export function marked({ words, gaps, spans }, types) {
  const run = (start, end) =>
    words.slice(start, end).map((word, index) => {
      const number = start + index;
      return [index ? gap(number - 1) : null, h("span", { "data-word": number }, word)];
    });
  const gap = (number) => (gaps[number] ? h("span", { "data-gap": number }, gaps[number]) : null);
  const parts = [];
  let reached = 0;
  for (const [start, end, type] of spans) {
    const mark = h("mark", { class: colour(type, types), "data-start": start }, run(start, end), h("small", {}, h("bdi", {}, type)));
    parts.push(run(reached, start), start > reached && gap(start - 1), mark, gap(end - 1));
    reached = end;
  }
  return [parts, run(reached, words.length)];
}

/** A button for each type. The first nine have a digit, and with more there is a box that finds one by name.
 * A type that the user adds joins `types`, and `added` is told. */
export class TypePicker {
  constructor(types, choose, added) {
    Object.assign(this, { types, choose, added });
    this.buttons = h("div", { class: "type-buttons" });
    this.search = h("input", {
      type: "search",
      placeholder: "Find a type (T)",
      "aria-label": "Find a type",
      hidden: types.length <= KEYED,
      oninput: () => this.draw(),
      onkeydown: (event) => this.searchKey(event),
    });
    this.name = h("input", {
      "aria-label": "Name of the new type",
      placeholder: "Name",
      required: true,
      maxlength: 40,
      pattern: "(?![Oo]$)[^\\s\\|]+",
      title: "One word without a |, other than O",
      onkeydown: (event) => event.key === "Escape" && this.leave(),
    });
    this.form = h("form", { class: "new-type", hidden: true, onsubmit: (event) => this.add(event) },
      this.name, h("button", {}, "Add"), button("Cancel", null, () => this.leave()),
      h("p", { class: "quiet" }, "What you mark with it is labelled everywhere. Add it to earlier sentences under Answers."));
    this.element = h("div", {}, h("div", { class: "types" }, this.search, this.buttons), this.form);
    this.draw();
  }

  matching() {
    const wanted = this.search.value.trim().toLowerCase();
    const rank = (type) => (type.toLowerCase() === wanted ? 0 : type.toLowerCase().startsWith(wanted) ? 1 : 2);
    return this.types.filter((type) => type.toLowerCase().includes(wanted)).sort((a, b) => rank(a) - rank(b));
  }

  draw() {
    const buttons = this.matching().map((type) => {
      const digit = this.types.indexOf(type) + 1;
      const attributes = { class: `type ${colour(type, this.types)}` };
      return button(h("bdi", {}, type), digit <= KEYED && String(digit), () => this.pick(type), attributes);
    });
    fill(this.buttons, buttons.length ? buttons : h("span", { class: "quiet" }, "No type has that name."),
      button("New type", "A", () => this.askName(), { class: "plain", "data-keeps-focus": true }));
  }

  askName() {
    this.form.hidden = false;
    this.name.focus();
  }

  add(event) {
    event.preventDefault();
    const name = this.name.value;
    const known = this.types.find((type) => type.toLowerCase() === name.toLowerCase());
    if (!known) {
      this.types.push(name);
      this.added(name);
    }
    this.pick(known ?? name);
  }

  pick(type) {
    this.leave();
    this.choose(type);
  }

  leave() {
    this.element.closest("[tabindex]").focus({ preventScroll: true });
    this.search.value = this.name.value = "";
    this.search.hidden = this.types.length <= KEYED;
    this.form.hidden = true;
    this.draw();
  }

  searchKey(event) {
    const [first] = this.matching();
    if (event.isComposing) return;
    if (event.key === "Enter" && first) this.pick(first);
    else if (event.key === "Escape") this.leave();
  }

  /** Whether the key was one of its own. */
  key(name) {
    if (/^[1-9]$/.test(name) && name <= this.types.length) this.choose(this.types[name - 1]);
    else if (name === "t" && !this.search.hidden) this.search.focus();
    else if (name === "a") this.askName();
    else return false;
    return true;
  }
}
