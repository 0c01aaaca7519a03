// The playground: asks the pipeline what it would do to a request, again at each change, or shows a captured call.

import { get, post } from "./api.js";
import { byId, el } from "./dom.js";
import * as editor from "./editor.js";
import { drawExplanation } from "./explanation.js";
import { count, moment } from "./format.js";
import { SAMPLES } from "./samples.js";

const TYPING_MS = 250;
const [settings, budget, slider, banner] = ["settings", "budget", "slider", "captured"].map(byId);
let wanted = null; // the newest question, until it is asked
let isAsking = false;
let typing = 0;
let capture = null; // the call that is open: its `id`, and once it is loaded the proxy's account of it as `real`

export function show(id) {
  if (!id) ask(showOwnRequest);
  else if (id === capture?.id && capture.real) ask(capture.isTrial ? tryOut : showRealCall);
  else ask(() => openCapture(id));
}

async function showOwnRequest() {
  const leavesCapture = capture?.real && !editor.isUsersOwn();
  leaveCapture();
  if ((leavesCapture || editor.isEmpty()) && editor.canUndo()) editor.undo();
  else if (leavesCapture || editor.isEmpty()) lendSample("chat");
  await tryOut();
}

function lendSample(name) {
  const { request, budget } = SAMPLES[name];
  editor.lend({ request: JSON.stringify(request, null, 2), budget: String(budget), sample: name });
}

function leaveCapture() {
  capture = null;
  banner.hidden = true;
  budget.placeholder = "Policy’s";
  if (location.hash.startsWith("#playground/")) history.replaceState(null, "", "#playground");
}

// A question is a function that gets an answer from the proxy, and draws it.
// One is asked at a time, so that dragging cannot queue up work or show an old answer last.
async function ask(question) {
  clearTimeout(typing);
  typing = 0;
  wanted = question;
  byId("outcome").ariaBusy = "true";
  if (isAsking) return;
  isAsking = true;
  while (wanted) {
    const asked = wanted;
    wanted = null;
    let problem = "";
    try {
      await prepare();
      await asked();
    } catch (error) {
      problem = error.message;
    }
    byId("playground-problem").textContent = problem;
    if (problem) byId("explanation").hidden = byId("snippet").hidden = true;
  }
  isAsking = false;
  if (!typing) byId("outcome").ariaBusy = null;
}

const isOutdated = () => Boolean(wanted || typing);

function tryOutSoon() {
  byId("outcome").ariaBusy = "true";
  clearTimeout(typing);
  typing = setTimeout(ask, TYPING_MS, tryOut);
}

async function prepare() {
  if (byId("api").length > 1) return;
  const { apis, models } = await get("playground");
  byId("api").append(...apis.map((name) => el("option", {}, name)));
  byId("policy-models").append(...models.map((name) => el("option", {}, name)));
  editor.restore();
}

async function tryOut() {
  const opened = capture?.real && capture;
  if (opened) drawBanner(true);
  const overrides = chosenSettings();
  if (editor.isEmpty()) throw new Error("Paste a request, or a list of messages, as JSON. Or pick a sample.");
  const result = await post("explain", { ...editor.question(), overrides, capture: opened ? opened.id : null });
  if (opened && opened === capture) drawBanner(true, result);
  drawSnippet(result.entry, overrides);
  draw(result, result.shadow ? "What would be sent, unchanged" : "What would be sent");
}

async function openCapture(id) {
  [capture, banner.hidden] = [null, true];
  const real = await get(`captures/${encodeURIComponent(id)}`);
  if (isOutdated()) return; // It must not replace what was typed or picked meanwhile.
  capture = { id, real };
  editor.lend({ request: real.request, api: real.api });
  budget.placeholder = real.budget ? count(real.budget) : "None";
  showRealCall();
  byId("messages").querySelector(".aside")?.scrollIntoView({ block: "nearest" });
}

// The form keeps its values meanwhile, so that the reader can go back and forth.
function showRealCall() {
  if (!capture) return;
  drawBanner(false);
  draw(capture.real, "What was sent");
}

function chosenSettings() {
  const typed = (text) => (/^(true|false|null|0\.\d+|0|[1-9]\d{0,14})$/.test(text) ? JSON.parse(text) : text);
  const given = [...new FormData(settings)].map(([name, text]) => [name, text.trim()]).filter(([, text]) => text);
  const chosen = Object.fromEntries(given.map(([name, text]) => [name, typed(text)]));
  return "max_turns" in chosen ? { ...chosen, keep_turns: chosen.max_turns } : chosen;
}

function draw(result, bodyTitle) {
  slider.max = Math.ceil(1.15 * result.tokens_before) + 1;
  if (!isOutdated()) slider.value = result.budget ?? slider.max;
  drawExplanation(result, bodyTitle);
  byId("explanation").hidden = false;
}

function drawBanner(isTrial, trial) {
  const { real } = capture;
  const hasChanges = Object.keys(chosenSettings()).length > 0 || editor.isUsersOwn();
  const about = [moment(real.at), real.user, `status ${real.status}`].filter(Boolean).join(", ");
  const hint = hasChanges ? "Your changes are not applied." : "Change anything to try it another way.";
  capture.isTrial = isTrial;
  banner.hidden = false;
  byId("captured-about").textContent = isTrial ? "This is a trial, not what the proxy did." : `A real call: ${about}. ${hint}`;
  byId("captured-switch").textContent = isTrial ? "Show the real call" : "Show the trial";
  byId("captured-switch").hidden = !isTrial && !hasChanges;
  const compared = isTrial ? [["Real call", totalsOf(real)], ["This trial", trial ? totalsOf(trial) : "…"]] : [];
  byId("compared").replaceChildren(...compared.flatMap(([name, totals]) => [el("dt", {}, name), el("dd", {}, totals)]));
}

const totalsOf = ({ tokens_before: before, tokens_after: after, dropped, budget }) =>
  `${count(before)} → ${count(after)} tokens, ${count(dropped)} dropped, ${budget ? `budget ${count(budget)}` : "no budget"}`;

function drawSnippet(entry, overrides) {
  const [place, indent] = entry === "defaults" ? ["defaults:", "  "] : [`models:\n  ${JSON.stringify(entry)}:`, "    "];
  const keys = Object.entries(overrides).map(([name, value]) => `${indent}${name}: ${value}`);
  byId("snippet").hidden = !keys.length;
  byId("snippet").lastChild.textContent = [place, ...keys].join("\n");
}

function onInput({ target }) {
  if (target.name === "sample") {
    lendSample(target.value);
    leaveCapture();
  }
  if (target === slider) budget.value = slider.value;
  if (target.type.startsWith("text")) tryOutSoon();
  else ask(tryOut);
}

byId("playground").addEventListener("input", onInput);
byId("undo").addEventListener("click", () => {
  editor.undo();
  byId("request").focus();
  leaveCapture();
  ask(tryOut);
});
byId("captured-switch").addEventListener("click", () => ask(capture.isTrial ? showRealCall : tryOut));
addEventListener("request-replaced", leaveCapture);
settings.addEventListener("submit", (event) => event.preventDefault());
