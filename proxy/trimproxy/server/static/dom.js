// Builds elements. A string is always a text node, never markup.

export const byId = (id) => document.getElementById(id);

export const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value); // the CSP refuses the attribute
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

// The proxy's sentences have the policy's keys between backticks.
export const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? el("code", {}, part) : part));

export const figure = (label, value, note, tone) =>
  el("div", {}, el("dt", {}, label), el("dd", { class: tone }, value), note && el("dd", { class: "note" }, note));
