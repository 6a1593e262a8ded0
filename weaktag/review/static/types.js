// The entity types: their colours, the buttons that choose one, and the list that explains and changes them.

import { button, fill, h } from "./dom.js";

const COLOURS = 9;
const KEYED = 9;

let types = []; // As the server last gave them. A type's number never changes, and decides its key and its colour.

/** Whether they differ from those before. */
export function setTypes(latest) {
  const changed = JSON.stringify(latest) !== JSON.stringify(types);
  types = latest;
  return changed;
}

export const typeNamed = (name) => types.find((type) => type.name === name);
export const colour = (name) => `c${((typeNamed(name)?.number ?? 1) - 1) % COLOURS}`;
export const chip = (name) => h("bdi", { class: `chip ${colour(name)}` }, name);
const spelt = (name, apartFrom) => types.find((it) => it.name !== apartFrom && it.name.toLowerCase() === name.toLowerCase())?.name ?? name;

function nameForm(action, value, submit, leave) {
  const input = h("input", {
    "aria-label": "Name of the type",
    placeholder: "Name",
    value,
    required: true,
    maxlength: 40,
    pattern: "(?![Oo]$)[^\\s\\|]+",
    title: "One word without a |, other than O",
    onkeydown: (event) => event.key === "Escape" && leave(),
  });
  const onsubmit = (event) => {
    event.preventDefault();
    submit(spelt(input.value, value));
  };
  return h("form", { class: "name-form", onsubmit }, input, h("button", {}, action), button("Cancel", null, leave));
}

function open(holder, ...content) {
  fill(holder, content);
  holder.querySelector("input").select();
}

/** A button for each type. The first nine have a digit, and with more there is a box that finds one by name. */
export class TypePicker {
  constructor(choose, changeType) {
    Object.assign(this, { choose, changeType });
    this.search = h("input", {
      type: "search",
      placeholder: "Find a type (T)",
      "aria-label": "Find a type",
      oninput: () => this.draw(),
      onkeydown: (event) => this.searchKey(event),
    });
    this.buttons = h("span");
    this.form = h("div");
    this.element = h("div", {}, h("div", { class: "types" }, this.search, this.buttons), this.form);
  }

  matching() {
    const wanted = this.search.value.trim().toLowerCase();
    const rank = ({ name }) => (name.toLowerCase() === wanted ? 0 : name.toLowerCase().startsWith(wanted) ? 1 : 2);
    return types.filter(({ name }) => name.toLowerCase().includes(wanted)).sort((a, b) => rank(a) - rank(b));
  }

  draw() {
    const buttons = this.matching().map(({ name, number, description }) =>
      button(h("bdi", {}, name), number <= KEYED && String(number), () => this.pick(name), { class: `type ${colour(name)}`, title: description || null }));
    this.search.hidden = types.every(({ number }) => number <= KEYED);
    fill(this.buttons, buttons.length ? buttons : h("span", { class: "quiet" }, "No type has that name."),
      button("New type", "A", () => this.askName(), { class: "plain" }));
  }

  askName() {
    open(this.form, nameForm("Add", null, (name) => this.add(name), () => this.leave()),
      h("p", { class: "quiet" }, "It is labelled only where you mark it. Add it to earlier sentences under Answers."));
  }

  async add(name) {
    if (typeNamed(name) || (await this.changeType({ new_type: name }))) this.pick(name);
  }

  pick(name) {
    this.leave();
    this.choose(name);
  }

  leave() {
    this.element.closest("[tabindex]").focus({ preventScroll: true });
    this.search.value = "";
    fill(this.form);
    this.draw();
  }

  searchKey(event) {
    const [first] = this.matching();
    if (event.isComposing) return;
    if (event.key === "Enter" && first) this.pick(first.name);
    else if (event.key === "Escape") this.leave();
  }

  /** Whether the key was one of its own. */
  key(name) {
    const keyed = types.find(({ number }) => String(number) === name);
    if (keyed) this.choose(keyed.name);
    else if (name === "t" && !this.search.hidden) this.search.focus();
    else if (name === "a") this.askName();
    else return false;
    return true;
  }
}

/** The types that have a description, and those that the user has added, which she can rename or remove. */
export function typeList(changeType) {
  return types.filter((type) => type.own || type.description || type.examples.length).map(({ name, own, description, examples }) => {
    const actions = h("div", { class: "own" });
    const offer = () =>
      fill(actions,
        button("Rename", null, () => open(actions, nameForm("Rename", name, rename, offer)), { "aria-label": `Rename ${name}` }),
        button("Remove", null, () => changeType({ old_type: name }), { "aria-label": `Remove ${name}`, title: "Removes its marks from all your answers" }));
    const rename = (to) => (to === name ? offer() : changeType({ old_type: name, new_type: to }));
    if (own) offer();
    return h("li", { dir: "auto" }, chip(name), " ", description,
      examples.length > 0 && h("span", { class: "quiet" }, ` Such as ${examples.join(", ")}.`), own && actions);
  });
}
