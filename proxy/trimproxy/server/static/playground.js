// The playground: asks the pipeline what it would do to a request, again at each change, or shows a captured call.

import { get, post } from "./api.js";
import { byId, el } from "./dom.js";
import * as editor from "./editor.js";
import { drawExplanation } from "./explanation.js";
import { moment } from "./format.js";
import { SAMPLES } from "./samples.js";

const TYPING_MS = 250;
const [settings, budget, slider, banner] = ["settings", "budget", "slider", "captured"].map(byId);
let wanted = null; // the newest question, until it is asked
let isAsking = false;
let typing = 0;
let captureId = "";

export function show(id) {
  captureId = id;
  banner.hidden = true;
  if (id) ask(loadCapture);
  else if (editor.isEmpty()) useSample("chat");
  else ask(tryOut);
}

function useSample(name) {
  const { request, budget } = SAMPLES[name];
  editor.lend({ request: JSON.stringify(request, null, 2), budget: String(budget), sample: name });
  leaveCapture();
  ask(tryOut);
}

function leaveCapture() {
  captureId = "";
  banner.hidden = true;
  history.replaceState(null, "", "#playground");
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
      await loadChoices();
      await asked();
    } catch (error) {
      problem = error.message;
    }
    byId("playground-problem").textContent = problem;
    if (problem) byId("explanation").hidden = true;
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

async function loadChoices() {
  if (byId("api").length > 1) return;
  const { apis, models } = await get("playground");
  byId("api").append(...apis.map((name) => el("option", {}, name)));
  byId("policy-models").append(...models.map((name) => el("option", {}, name)));
}

async function tryOut() {
  if (captureId) drawBanner("This is a trial under today’s policy, not what the proxy did.", true);
  const overrides = chosenSettings();
  drawSnippet(overrides);
  if (editor.isEmpty()) throw new Error("Paste a request, or a list of messages, as JSON. Or pick a sample.");
  const result = await post("explain", { ...editor.question(), overrides });
  draw(result, result.shadow ? "What would be sent, unchanged" : "What would be sent");
}

async function loadCapture() {
  const capture = await get(`captures/${encodeURIComponent(captureId)}`);
  if (isOutdated()) return; // It must not replace what was typed or picked meanwhile.
  settings.reset();
  editor.lend({ request: capture.request, api: capture.api });
  drawSnippet({});
  const about = [moment(capture.at), capture.user, `status ${capture.status}`].filter(Boolean).join(", ");
  drawBanner(`A real call: ${about}. Change anything to try it another way.`, false);
  draw(capture, "What was sent");
  byId("messages").querySelector(".aside")?.scrollIntoView({ block: "nearest" });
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

function drawBanner(text, isTrial) {
  banner.hidden = false;
  banner.firstChild.textContent = text;
  banner.lastChild.hidden = !isTrial;
}

function drawSnippet(overrides) {
  const keys = Object.entries(overrides).map(([name, value]) => `${name}: ${value}`);
  byId("snippet").hidden = !keys.length;
  byId("snippet").lastChild.textContent = keys.join("\n");
}

function onInput({ target }) {
  if (target.name === "sample") return useSample(target.value);
  if (target === slider) budget.value = slider.value;
  if (target.type.startsWith("text")) tryOutSoon();
  else ask(tryOut);
}

byId("playground").addEventListener("input", onInput);
byId("undo").addEventListener("click", () => {
  editor.undo();
  leaveCapture();
  ask(tryOut);
});
banner.lastChild.addEventListener("click", () => ask(loadCapture));
settings.addEventListener("submit", (event) => event.preventDefault());
