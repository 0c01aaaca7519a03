// Signing in, the choice of page, and the theme.

import { askOtherTabs, isSignedIn, signIn, signOut } from "./api.js";
import * as conversation from "./conversation.js";
import { byId } from "./dom.js";
import * as overview from "./overview.js";

const THEME = "trimproxy-theme";

// Each page is the element with its name, at the address #NAME or #NAME/REST. `show` is given the rest.
const PAGES = {
  overview: { title: "Overview", show: overview.show },
  conversation: { title: "Conversation", show: conversation.show },
  playground: { title: "Playground", show: async (rest) => (await import("./playground.js")).show(rest) },
};
const SIGN_IN = { title: "Sign in", show: () => byId("key").focus() };

const places = new Map(); // by address: where the reader had scrolled to, and what had the focus
let address;

function route() {
  const key = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key");
  if (key !== null) {
    signIn(key);
    history.replaceState(null, "", location.pathname); // out of the address bar, and of this page's place in the history
  }
  const [, named, rest] = location.hash.match(/^#?([^/]*)\/?(.*)/);
  const name = !isSignedIn() ? "sign-in" : Object.hasOwn(PAGES, named) ? named : "overview";
  places.set(address, { top: scrollY, focused: document.activeElement.id });
  address = `${name}/${rest}`;

  for (const page of document.querySelectorAll("main > [id]")) page.hidden = page.id !== name;
  const nav = document.querySelector("nav");
  nav.hidden = byId("sign-out").hidden = name === "sign-in";
  for (const link of nav.children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  const { title, show } = PAGES[name] ?? SIGN_IN;
  document.title = `${title} · trimproxy`;

  const { top = 0, focused = "" } = places.get(address) ?? {};
  scrollTo({ top });
  byId(focused)?.focus({ preventScroll: true });
  show(rest);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(byId("key").value);
  event.target.reset();
  byId("sign-in-problem").textContent = "";
  route();
});

byId("sign-out").addEventListener("click", signOut);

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
  byId("sign-in-problem").textContent = "That is not this proxy's admin key.";
  route();
});
addEventListener("wrong-link", () => (byId("wrong-link").hidden = false)); // until the next change of page
addEventListener("signed-in", route);
addEventListener("hashchange", route);
history.scrollRestoration = "manual"; // the browser would scroll before the page is shown
applyTheme();
route();
if (!isSignedIn()) askOtherTabs();
