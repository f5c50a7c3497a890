// Builds elements. A string becomes a text node and is never parsed, so data cannot turn into markup.

function fill(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value === "function") element.addEventListener(name, value);
    // The page's policy forbids style attributes, but not the style object.
    else if (name === "style")
      Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else if (value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat()) {
    if (child != null && child !== false) element.append(child);
  }
  return element;
}

export function html(tag, properties = {}, ...children) {
  return fill(document.createElement(tag), properties, children);
}

export function svg(tag, properties = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
}

export const byId = (id) => document.getElementById(id);

export const colour = (index) => ({ "--colour": `var(--series-${index})` });

export function heading(title, ...rest) {
  return html("div", { class: "heading" }, html("h2", {}, title), ...rest);
}

export const aside = (text) => html("span", { class: "muted clipped" }, text);

/** An entry of a legend. */
export function keyed(colourIndex, label, value) {
  const name = html("span", { class: "clipped" }, label);
  return html(
    "div",
    { class: "keyed", style: colour(colourIndex) },
    name,
    value != null && html("b", {}, value),
  );
}

export function facts(pairs, properties = {}) {
  return html(
    "dl",
    properties,
    pairs.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
  );
}

export function errorBox({ code, message }) {
  return html(
    "div",
    { class: "error", role: "alert" },
    html("strong", {}, code),
    html("code", {}, message),
  );
}
