// Draws the proxy's explanation of one request.

import { byId, el, withCode } from "./dom.js";
import { count, plural } from "./format.js";
import { drawRows, rowsOf } from "./rows.js";

const FATES = {
  kept: "Kept",
  carried: "Carried across the cut",
  shortened: "Shortened",
  quoted: "Quoted whole in an added block",
  excerpted: "Quoted in part in an added block",
  added: "Added by the proxy",
  dropped: "Dropped",
};
const MOST_STRIPES = 60;
let body = "";

export function drawExplanation(result, bodyTitle) {
  const rows = rowsOf(result);
  byId("refusal").replaceChildren(...withCode(result.refusal ?? ""));
  drawVerdict(result);
  drawReading(result);
  drawNotes(result);
  drawRibbon(rows);
  drawRows(rows, result);
  body = result.body;
  byId("sent").hidden = Boolean(result.refusal);
  byId("sent").firstChild.textContent = bodyTitle;
  drawBody();
}

function drawVerdict(result) {
  const { tokens_before, tokens_after, over_budget, shadow } = result;
  const parts = [
    el("b", {}, el("span", { class: "quiet" }, `${count(tokens_before)} → `), `${count(tokens_after)} tokens`),
    el("span", { class: "quiet" }, changesIn(result)),
    over_budget && el("span", { class: "tag loss" }, `${count(over_budget)} over the budget`),
    shadow && el("span", { class: "tag cut" }, "Shadow mode"),
  ];
  byId("verdict").replaceChildren(...parts.filter(Boolean));
}

function changesIn({ budget, dropped, shortened, blocks, over_budget, refusal, tokens_before, tokens_after }) {
  const changes = [
    dropped && `${plural(dropped, "message")} dropped`,
    shortened && `${count(shortened)} shortened`,
    blocks.length && `${plural(blocks.length, "block")} added`,
  ].filter(Boolean);
  if (changes.length) return changes.join(", ");
  if (over_budget) return "Nothing can be dropped";
  if (refusal || tokens_after !== tokens_before) return "";
  return budget ? "It fits, and goes unchanged" : "No budget applies";
}

function drawReading({ api, model, entry, budget }) {
  const facts = { API: api, Model: model || "none", "Policy entry": entry, "Budget in force": budget ? count(budget) : "none" };
  const drawFact = ([name, value]) => el("div", {}, el("dt", {}, name), " ", el("dd", {}, el("bdi", {}, value)));
  byId("reading").replaceChildren(...Object.entries(facts).map(drawFact));
}

function drawNotes({ notes, textbook }) {
  const onTextbook = textbook ? [`With ${textbook}, the default is plain dropping, so no extract was added.`] : [];
  byId("playground-notes").replaceChildren(...[...notes, ...onTextbook].map((note) => el("li", {}, withCode(note))));
}

function drawRibbon(rows) {
  const stripes = [];
  for (const { fate, received, sent } of rows) {
    const tokens = Math.max(received, sent, 0);
    if (rows.length > MOST_STRIPES && stripes.at(-1)?.fate === fate) stripes.at(-1).tokens += tokens;
    else stripes.push({ fate, tokens });
  }
  byId("ribbon").replaceChildren(...stripes.map(({ fate, tokens }) => el("i", { class: fate, style: { flexGrow: tokens } })));
  const shown = Object.entries(FATES).filter(([fate]) => stripes.some((stripe) => stripe.fate === fate));
  byId("fates").replaceChildren(...shown.map(([fate, label]) => el("span", { class: `key ${fate}` }, label)));
}

function drawBody() {
  if (!byId("sent").open) return;
  let text = body;
  try {
    // Numbers keep their spelling where the browser allows, since a large one would be rounded.
    const asWritten = (_, value, { source } = {}) => (typeof value === "number" && source ? JSON.rawJSON(source) : value);
    text = JSON.stringify(JSON.parse(body, asWritten), null, 2);
  } catch {
    // The proxy passes on some JSON that a browser refuses, such as NaN. It is shown as it is.
  }
  byId("sent").lastChild.textContent = text;
}

byId("sent").addEventListener("toggle", drawBody);
