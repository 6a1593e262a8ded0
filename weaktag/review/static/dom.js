// Building elements. Strings only ever become text nodes, so the user's text stays text.

export const byId = (id) => document.getElementById(id);

export function h(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, ...children);
  return element;
}

const isShown = (value) => value !== false && value !== null && value !== undefined;

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isShown));
}

const drawn = new WeakMap();

/** Redraws only if `data` has changed, so that polling costs nobody a selection or the focus. */
export function redraw(element, data, draw) {
  const described = JSON.stringify(data);
  if (drawn.get(element) !== described) fill(element, draw());
  drawn.set(element, described);
}

export function say(element, message) {
  element.hidden = !message;
  if (element.textContent !== (message ?? "")) element.textContent = message ?? "";
}

export function button(label, key, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label, key && h("kbd", { "aria-hidden": "true" }, key));
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share, digits = 0) => (100 * share).toFixed(digits);
