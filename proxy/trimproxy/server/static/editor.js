// The playground's request, with the fields that belong to it. Nothing that the user wrote is lost.
// A sample or a capture is "lent": it can be had again, so it is not saved when it is replaced.

import { isSignedIn } from "./api.js";
import { byId } from "./dom.js";

const FIELDS = ["request", "api", "model", "budget"];
const SAVED = "trimproxy-playground";
const [request, settings] = ["request", "settings"].map(byId);
let replaced = []; // the user's own requests, the latest last
let lent = {};

const values = () => Object.fromEntries(FIELDS.map((name) => [name, byId(name).value]));
export const isUsersOwn = () => !isEmpty() && request.value !== lent.request;

export const isEmpty = () => !request.value.trim();
export const canUndo = () => replaced.length > 0;

export function question() {
  const { request, api, model } = values();
  return { request: request.toWellFormed(), api: api || null, model: model.trim().toWellFormed() || null };
}

// A budget that the user chose stays, unless the new request brings its own.
export function lend(given) {
  const before = values();
  if (isUsersOwn()) replaced.push(before);
  fill({ budget: before.budget === lent.budget ? "" : before.budget, ...given });
  lent = { ...given, request: request.value }; // A text area changes line endings.
}

export function undo() {
  const latest = replaced.pop();
  if (isUsersOwn()) replaced.unshift(values());
  fill(latest);
  lent = {};
}

function fill(given) {
  for (const name of FIELDS) byId(name).value = given[name] ?? "";
  markSample(given.sample);
  byId("undo").hidden = !replaced.length;
}

function markSample(name) {
  for (const radio of byId("samples").querySelectorAll("input")) radio.checked = radio.value === name;
}

// Returns whether the tab's storage had room. A capture is not saved, since the proxy may have to forget it.
function save() {
  const isCapture = !isUsersOwn() && !lent.sample;
  const shown = { ...values(), ...(isCapture && { request: "", api: "" }), sample: !isUsersOwn() && lent.sample };
  const state = { shown, replaced, lentBudget: lent.budget, settings: [...new FormData(settings)] };
  sessionStorage.removeItem(SAVED);
  try {
    if (isSignedIn()) sessionStorage.setItem(SAVED, JSON.stringify(state));
    return true;
  } catch {
    return false;
  }
}

// Brings back what the page held before a reload. The list of APIs must have its options by now.
export function restore() {
  const state = JSON.parse(sessionStorage.getItem(SAVED));
  if (!state || !isEmpty()) return;
  for (const [name, value] of state.settings) settings.elements[name].value = value;
  ({ replaced } = state);
  fill(state.shown);
  lent = { ...(state.shown.sample && state.shown), budget: state.lentBudget };
}

// An edit keeps the API and a lent budget. A whole new request does not, and "request-replaced" tells of it.
function forgetRequest() {
  byId("api").value = "";
  if (byId("budget").value === lent.budget) byId("budget").value = "";
  lent = {};
  dispatchEvent(new Event("request-replaced"));
}

request.addEventListener("beforeinput", () => {
  if (!isEmpty() && request.selectionEnd - request.selectionStart >= request.value.trim().length) forgetRequest();
});
request.addEventListener("input", () => {
  markSample(null);
  if (isEmpty()) forgetRequest();
});
// The browser asks before it leaves a request that is too large to be saved.
addEventListener("beforeunload", (event) => save() || event.preventDefault());
document.addEventListener("visibilitychange", save); // A phone may close a hidden tab without warning.
