// Calls to the broker, and the token that they carry. The token lasts as long as the tab.

import { byId } from "./dom.js";

const TOKEN = "token";
const dialog = byId("token-dialog");
/** Settles when the dialog closes. Calls that are refused meanwhile all wait for it. */
let asking = null;
/** Keeps polling from reopening a dialog that was just dismissed. */
let wasDeclined = false;

/** Resolves to whether a token was given. */
export function askForToken(
  note = "It is kept until this tab closes, and sent only to this broker.",
) {
  asking ??= new Promise((resolve) => {
    byId("token-note").textContent = note;
    byId("change-token").hidden = false;
    dialog.returnValue = "";
    dialog.showModal();
    dialog.onclose = () => {
      const input = byId("token");
      if (dialog.returnValue === "use") sessionStorage.setItem(TOKEN, input.value.trim());
      if (dialog.returnValue === "forget") sessionStorage.removeItem(TOKEN);
      input.value = "";
      asking = null;
      wasDeclined = dialog.returnValue !== "use";
      resolve(!wasDeclined);
    };
  });
  return asking;
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

const failure = (code, message) => Object.assign(new Error(message), { code });

async function post(path, request, signal) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = { "content-type": "application/json" };
  if (token) headers.authorization = `Bearer ${token}`;
  let response, body;
  try {
    response = await fetch(path, {
      method: "POST",
      headers,
      body: JSON.stringify(request),
      signal,
    });
    body = await response.json();
  } catch (error) {
    throw failure("UNAVAILABLE", `no answer from the broker: ${response?.status ?? error.message}`);
  }
  if (response.ok) return body;
  if (response.status === 401 && token !== sessionStorage.getItem(TOKEN))
    return post(path, request, signal);
  if (response.status === 401 && !wasDeclined) {
    const isGiven = await askForToken(token ? "The broker does not know that token." : undefined);
    if (isGiven) return post(path, request, signal);
  }
  throw failure(
    body.error?.code ?? `HTTP ${response.status}`,
    body.error?.message ?? response.statusText,
  );
}

/** Resolves to `{columns, rows, profile}`. Each value in a row is a string or null. */
export const query = (sql, { timeout, signal } = {}) =>
  post("console/query", { sql, timeout }, signal);

/** The rows of a statement, as objects. */
export async function records(sql) {
  const { columns, rows } = await query(sql);
  return rows.map((row) =>
    Object.fromEntries(columns.map(({ name }, index) => [name, row[index]])),
  );
}

export const listTables = () => post("console/tables", {});
