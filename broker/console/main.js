// Starts the page, and switches its views and its theme.

import { askForToken, hasToken } from "./api.js";
import { refreshCluster, watchCluster } from "./cluster.js";
import { byId } from "./dom.js";
import { startEditor } from "./editor.js";
import { startQueries } from "./query.js";
import { startTables } from "./tables.js";

const THEME = "theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function showView() {
  const view = location.hash === "#cluster" ? "cluster" : "query";
  for (const link of document.querySelectorAll("nav a")) {
    const name = link.hash.slice(1);
    link.setAttribute("aria-current", name === view);
    byId(`${name}-view`).hidden = name !== view;
  }
  refreshCluster();
}

function applyTheme() {
  const theme = localStorage.getItem(THEME) ?? (prefersDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = theme === "dark" ? "Light" : "Dark";
}

byId("theme").addEventListener("click", () => {
  localStorage.setItem(THEME, document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
});
byId("change-token").hidden = !hasToken();
// Reloading clears whatever the earlier token was allowed to see.
byId("change-token").addEventListener("click", () => askForToken().then(() => location.reload()));
prefersDark.addEventListener("change", applyTheme);
addEventListener("hashchange", showView);

applyTheme();
showView();
startEditor();
startQueries();
startTables();
watchCluster();
