// The SQL editor: a plain textarea, so that undo, input methods and screen readers all work.

import { byId, html } from "./dom.js";
import { tokens } from "./sql.js";

/** Longer text is not coloured, which keeps typing quick after a huge IN list is pasted. */
const MAX_COLOURED_LENGTH = 20_000;
const DRAFT = "draft";
const input = byId("sql");

function highlight(sql) {
  const lines = [html("div")];
  for (const [text, kind] of sql.length > MAX_COLOURED_LENGTH ? [[sql]] : tokens(sql)) {
    text.split("\n").forEach((part, index) => {
      if (index > 0) lines.push(html("div"));
      lines.at(-1).append(kind ? html("span", { class: `sql-${kind}` }, part) : part);
    });
  }
  const fragment = document.createDocumentFragment();
  lines.forEach((line) => fragment.append(line));
  byId("highlighted").replaceChildren(fragment);
}

export function startEditor() {
  input.value = sessionStorage.getItem(DRAFT) ?? "";
  highlight(input.value);
  input.addEventListener("input", () => highlight(input.value));
  addEventListener("pagehide", () => sessionStorage.setItem(DRAFT, input.value));
  input.focus();
}

/** The selection, or else everything. */
export function statement() {
  return input.value.slice(input.selectionStart, input.selectionEnd).trim() || input.value.trim();
}

/** Types at the caret. Unlike setting the value, this can be undone. */
export function insert(text) {
  input.focus();
  document.execCommand("insertText", false, text);
}

export function replace(sql) {
  input.select();
  insert(sql);
}

/** Fills an editor that is blank, without taking the focus. */
export function suggest(sql) {
  if (input.value.trim() !== "") return;
  input.value = sql;
  highlight(sql);
}
