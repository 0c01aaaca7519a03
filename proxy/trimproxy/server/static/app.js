// Signing in, the choice of page, and the theme.

import { isSignedIn, signIn, signOut } from "./api.js";
import { byId } from "./dom.js";
import * as overview from "./overview.js";

const THEME = "trimproxy-theme";

async function route() {
  const key = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key");
  if (key !== null) {
    signIn(key);
    history.replaceState(null, "", location.pathname); // out of the address bar, and of this page's place in the history
  }
  const page = !isSignedIn() ? "sign-in" : location.hash === "#playground" ? "playground" : "overview";
  for (const id of ["sign-in", "overview", "playground"]) byId(id).hidden = id !== page;
  const nav = document.querySelector("nav");
  nav.hidden = byId("sign-out").hidden = page === "sign-in";
  for (const link of nav.children) link.ariaCurrent = link.hash === `#${page}` ? "page" : null;
  document.title = `${byId(page).querySelector("h1").textContent} · trimproxy`;
  byId("conversation").close();
  if (page === "sign-in") byId("key").focus();
  else if (page === "overview") overview.show();
  else (await import("./playground.js")).show();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(byId("key").value);
  event.target.reset();
  byId("sign-in-problem").textContent = "";
  route();
});

byId("sign-out").addEventListener("click", () => {
  signOut();
  location.reload(); // forgets the figures too
});

byId("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.getItem(THEME) ?? system) !== system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, system === "dark" ? "light" : "dark");
  applyTheme();
});

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

addEventListener("refused", () => {
  signOut();
  byId("sign-in-problem").textContent = "That is not this proxy's admin key.";
  route();
});
addEventListener("hashchange", route);
applyTheme();
route();
