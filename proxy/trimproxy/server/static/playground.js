// The playground: asks the pipeline what it would do to a request, again at each change.

import { post } from "./api.js";
import { byId, el } from "./dom.js";
import { count, plural } from "./format.js";
import { SAMPLES } from "./samples.js";

const MOST_ROWS = 600;
const TYPING_MS = 250;
const [request, settings, budget, slider] = ["request", "settings", "budget", "slider"].map(byId);
let [asking, stale, sent, typing] = [false, false, "", 0];

export function show() {
  if (request.value) update();
  else useSample("chat");
}

function useSample(name) {
  request.value = JSON.stringify(SAMPLES[name].request, null, 2);
  budget.value = SAMPLES[name].budget;
  update();
}

// One question at a time, so that dragging cannot queue up work or show an old answer last.
async function update() {
  stale = true;
  if (asking) return;
  asking = true;
  while (stale) {
    stale = false;
    const overrides = chosenSettings();
    let problem = "";
    try {
      if (!request.value.trim()) throw new Error("Paste a request, or a list of messages, as JSON. Or pick a sample.");
      draw(await post("explain", { request: request.value.toWellFormed(), overrides }), overrides);
    } catch (error) {
      problem = error.message;
    }
    byId("playground-problem").textContent = problem;
    byId("explanation").hidden = problem !== "";
  }
  asking = false;
}

function chosenSettings() {
  const typed = (text) => (/^(true|false|0\.\d+|0|[1-9]\d{0,14})$/.test(text) ? JSON.parse(text) : text);
  const given = [...new FormData(settings)].map(([name, text]) => [name, text.trim()]).filter(([, text]) => text);
  const chosen = Object.fromEntries(given.map(([name, text]) => [name, typed(text)]));
  return "max_turns" in chosen ? { ...chosen, keep_turns: chosen.max_turns } : chosen;
}

function draw(result, overrides) {
  const overhead = { role: "overhead", tokens: result.overhead, fate: "kept", preview: "Tools, schemas and framing" };
  const lines = result.overhead ? [overhead, ...result.messages] : result.messages;
  slider.max = Math.ceil(1.15 * result.tokens_before) + 1;
  if (!stale) slider.value = result.budget ?? slider.max;
  drawVerdict(result);
  drawRibbon(lines);
  drawMessages(lines, result);
  drawEntry(result, overrides);
  sent = result.body;
  drawSent();
}

function drawEntry({ entry }, overrides) {
  byId("entry").textContent = `Policy entry: ${entry}`;
  const keys = Object.entries(overrides).map(([name, value]) => `${name}: ${value}`);
  byId("snippet").hidden = !keys.length;
  byId("snippet").lastChild.textContent = keys.join("\n");
}

function drawVerdict({ tokens_before, tokens_after, budget, dropped, shortened, over_budget }) {
  const changes = [dropped && `${plural(dropped, "message")} dropped`, shortened && `${count(shortened)} shortened`];
  const untouched = over_budget ? "Nothing can be dropped" : budget ? "It fits, and goes unchanged" : "No budget applies";
  const parts = [
    el("b", {}, el("span", { class: "quiet" }, `${count(tokens_before)} → `), `${count(tokens_after)} tokens`),
    el("span", { class: "quiet" }, changes.filter(Boolean).join(", ") || untouched),
    over_budget && el("span", { class: "tag loss" }, `${count(over_budget)} over the budget`),
  ];
  byId("verdict").replaceChildren(...parts.filter(Boolean));
}

function drawRibbon(lines) {
  const runs = [];
  for (const { fate, tokens } of lines) {
    if (lines.length > 60 && runs.at(-1)?.fate === fate) runs.at(-1).tokens += tokens;
    else runs.push({ fate, tokens });
  }
  byId("ribbon").replaceChildren(...runs.map(({ fate, tokens }) => el("i", { class: fate, style: { flexGrow: tokens } })));
}

function drawMessages(lines, { summary, recalled }) {
  const largest = lines.reduce((most, line) => Math.max(most, line.tokens), 1);
  const row = ({ role, tokens, fate, preview }) =>
    el(
      "li",
      { class: fate },
      el("span", { class: "role" }, role),
      el("bdi", { title: preview }, preview),
      el("span", { class: "size" }, el("i", { style: { width: `${(100 * tokens) / largest}%` } })),
      el("span", { class: "amount" }, count(tokens)),
      el("span", { class: "fate" }, fate),
    );
  const note = (text) => el("li", { class: "aside" }, text);
  const added = [summary && summary !== "failed" && "a summary", recalled && plural(recalled, "recalled message")];
  const additions = added.filter(Boolean).join(" and ");
  const cut = lines.findLastIndex((line) => line.fate === "dropped");
  const rows = [];
  let skipped = 0;
  lines.forEach((line, at) => {
    // Of a very long history: both ends, the cut, and whatever is carried or shortened.
    const near = Math.min(at, Math.abs(at - cut), lines.length - 1 - at) < MOST_ROWS / 4;
    if (lines.length > MOST_ROWS && !near && ["kept", "dropped"].includes(line.fate)) return void skipped++;
    if (skipped) rows.push(note(`${plural(skipped, "message")} not shown`));
    skipped = 0;
    rows.push(row(line));
    if (at === cut) rows.push(note(additions ? `The cut. The proxy adds ${additions}` : "The cut"));
  });
  byId("messages").replaceChildren(...rows);
}

function drawSent() {
  if (!byId("sent").open) return;
  let text = sent;
  try {
    text = JSON.stringify(JSON.parse(sent), null, 2);
  } catch {
    // The proxy passes on some JSON that a browser refuses, such as NaN. It is shown as it is.
  }
  byId("sent").lastChild.textContent = text;
}

function updateSoon() {
  clearTimeout(typing);
  typing = setTimeout(update, TYPING_MS);
}

byId("samples").addEventListener("change", ({ target }) => useSample(target.value));
byId("sent").addEventListener("toggle", drawSent);
request.addEventListener("input", () => {
  const sample = byId("samples").querySelector(":checked");
  if (sample && budget.value === String(SAMPLES[sample.value].budget)) budget.value = ""; // it was the sample's
  if (sample) sample.checked = false;
  updateSoon();
});
slider.addEventListener("input", () => {
  budget.value = slider.value;
  update();
});
budget.addEventListener("input", updateSoon);
settings.addEventListener("input", ({ target }) => (target.type === "text" ? updateSoon() : update()));
settings.addEventListener("submit", (event) => event.preventDefault());
