// What each budget would have cost, for one model at a time. It loads apart, since it takes the proxy real work.

import { get } from "./api.js";
import { el, withCode } from "./dom.js";
import { compact, plural } from "./format.js";
import * as tables from "./tables.js";

const FRESH_MS = 300_000;
const NOTABLE_CHANGE = 0.05; // in a model's requests, which is worth asking again for

const picker = el("select", { id: "advice-model", "aria-label": "Model", onchange: () => ask() });
const about = el("p", { id: "advice-about" });
const table = el("table", { id: "advice", class: "ranking" });
const verdict = el("p", { id: "advice-verdict", role: "status" });
const notes = el("ul", { class: "notes" });
const header = el("header", {}, el("h2", {}, "What each budget would cost"), picker);
export const section = el("section", { id: "budgets", class: "card wide" }, header, about, table, verdict, notes);

let period, models, policy, asked;

// `policyMark` changes whenever the policy does.
export function show(last, rows, policyMark) {
  policy = policyMark;
  [period, models] = [last, new Map(rows.filter((row) => row.tokens_before).map((row) => [row.model, row]))];
  section.hidden = !models.size;
  const [listed, picked] = [[...picker.options].map((option) => option.value), picker.value];
  // An open list would close if its options were replaced.
  if (listed.length !== models.size || !listed.every((name) => models.has(name))) {
    picker.replaceChildren(...[...models.keys()].map((name) => el("option", { value: name }, name)));
    if (models.has(picked)) picker.value = picked;
  }
  if (models.size) ask();
}

async function ask() {
  const { model, requests } = models.get(picker.value);
  if (asked?.model !== model || asked.period !== period) clear("Working it out…");
  else if (stillHolds(requests)) return;
  const mine = (asked = { model, period, policy, requests, at: Date.now() });
  try {
    const advice = await get("advice", { model, last: period });
    if (asked === mine) draw(advice);
  } catch (error) {
    if (asked === mine) clear(error.message);
  }
}

const stillHolds = (requests) =>
  asked.policy === policy && Date.now() - asked.at < FRESH_MS && Math.abs(requests / asked.requests - 1) < NOTABLE_CHANGE;

function clear(message) {
  asked = undefined;
  for (const part of [about, table, notes]) part.replaceChildren();
  verdict.textContent = message;
}

function draw(advice) {
  const traffic = `${plural(advice.requests, "request")} in ${plural(advice.conversations, "conversation")}`;
  const sizes = `${compact(advice.median_tokens)} tokens at the median and ${compact(advice.peak_tokens)} at most`;
  about.textContent = `Estimated from ${traffic}, of ${sizes}.`;
  tables.budgets(table, advice);
  verdict.replaceChildren(...withCode(advice.verdict));
  notes.replaceChildren(...advice.notes.map((note) => el("li", {}, withCode(note))));
}

addEventListener("refused", () => clear(""));
