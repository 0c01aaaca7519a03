// The playground's request, with the fields that belong to it. Nothing that the user wrote is lost.
// A sample or a capture is "lent": it can be had again, so it is not saved when it is replaced.

import { byId } from "./dom.js";

const FIELDS = ["request", "api", "model", "budget"];
const request = byId("request");
const replaced = []; // the user's own requests, the latest last
let lent = {};

const values = () => Object.fromEntries(FIELDS.map((name) => [name, byId(name).value]));
const isUsersOwn = () => !isEmpty() && request.value !== lent.request;

export const isEmpty = () => !request.value.trim();

export function question() {
  const { request, api, model } = values();
  return { request: request.toWellFormed(), api: api || null, model: model.trim().toWellFormed() || null };
}

export function lend(given) {
  if (isUsersOwn()) replaced.push(values());
  fill(given);
  lent = values();
}

export function undo() {
  const latest = replaced.pop();
  if (isUsersOwn()) replaced.unshift(values());
  fill(latest);
  lent = {};
  request.focus();
}

function fill(given) {
  for (const name of FIELDS) byId(name).value = given[name] ?? "";
  markSample(given.sample);
  byId("undo").hidden = !replaced.length;
}

function markSample(name) {
  for (const radio of byId("samples").querySelectorAll("input")) radio.checked = radio.value === name;
}

// An edit keeps the budget and the API that came with a request. A whole new request does not.
request.addEventListener("beforeinput", () => {
  if (request.selectionEnd - request.selectionStart < request.value.length) return;
  for (const name of ["api", "budget"]) if (byId(name).value === lent[name]) byId(name).value = "";
  lent = {};
});
request.addEventListener("input", () => markSample(null));
