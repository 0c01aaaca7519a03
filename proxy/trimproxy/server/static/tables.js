// The tables of conversations, models, users, calls, budgets and spending. A column is [title, class, cell(row)].

import { sawtooth, sawtoothTop } from "./charts.js";
import { el, svg } from "./dom.js";
import * as format from "./format.js";

const { cacheHits, clockFor, compact, cost, count, dollars, marked, moment, percent, plural, shadowSaving, tone } = format;
const KEY_TENANT_LETTERS = 16; // of a tenant that is named by the hash of a key

const REQUESTS = ["Requests", "number optional", (row) => count(row.requests)];
const CACHED = ["Cached", "number optional", cacheHits];
const COST = ["Cost", "number strong", cost];
const SAVING = ["Net saving", "number", savings];
const TOKENS = ["Tokens", "number optional", (row) => (row.tokens_before ? change(row.tokens_before, row.tokens_after, compact) : "–")];

const change = (before, after, write) => [
  before !== after && el("span", { class: "quiet" }, `${write(before)} → `),
  write(after),
];
const name = (text) => el("bdi", {}, text);
const tag = (text, kind = "") => el("span", { class: `tag ${kind}` }, text);
const modelOf = (row) => name(row.model || "No model");
export const clientOf = ({ tenant }) =>
  tenant.startsWith("client-") ? tenant.slice("client-".length) : tenant.slice(0, KEY_TENANT_LETTERS);
// A key's hash says nothing while there is only one.
const namesClients = (rows) => rows.some(({ tenant }) => tenant.startsWith("client-") || tenant !== rows[0].tenant);
const bar = (part, all, kind = "") =>
  el("div", { class: `share ${kind}` }, el("i", { style: { width: percent(Math.min(part, all), all) } }));
const wouldSave = (row) => el("span", { class: tone(row.shadow_saved_usd) }, shadowSaving(row));

// What shadow mode would save stands apart from what was saved, under its own label.
function savings(row) {
  const real = el("div", { class: tone(row.saved_usd) }, format.saving(row));
  if (!row.shadowed) return real;
  return [row.saved_usd && real, el("small", { class: "would" }, "would save "), wouldSave(row)];
}

function cuts(row) {
  if (!row.shadow_cuts) return count(row.cuts);
  return [row.cuts && el("div", {}, count(row.cuts)), el("small", { class: "would" }, "would cut "), count(row.shadow_cuts)];
}

export const titleOf = (row) => row.session ?? `#${row.id}`;
export const aboutOf = (row, when, withClient = true) =>
  [row.user, withClient && clientOf(row), row.model].flatMap((text) => (text ? [name(text), " · "] : [])).concat(when);

export function conversations(table, rows) {
  const withClient = namesClients(rows);
  const about = (row) => [
    el(
      "div",
      { class: "title" },
      el("a", { class: "row", id: `open-${row.id}`, href: `#conversation/${row.id}` }, name(titleOf(row))),
      row.runaway && tag("Runaway", "loss"),
      row.began_earlier && tag("Began earlier", "quiet"),
    ),
    el("small", {}, aboutOf(row, moment(row.last_at), withClient)),
  ];
  const columns = [["Conversation", "name", about], ["Prompt, latest turns", "spark", spark], REQUESTS];
  draw(table, [...columns, ["Cuts", "number optional", cuts], TOKENS, CACHED, COST, SAVING], rows);
}

export const models = (table, rows) => shares(table, "Model", rows, modelOf);

export function users(table, rows) {
  const withClient = namesClients(rows);
  shares(table, "User", rows, (row) => [
    row.user === null ? "No user" : name(row.user),
    (row.user === null || withClient) && el("span", { class: "quiet" }, " · ", name(clientOf(row))),
  ]);
}

export function shadowModels(table, rows) {
  const summaries = ({ shadow_summariser_usd: amount }) => (amount ? format.about(dollars(amount)) : dollars(amount));
  const columns = [
    ["Model", "name", (row) => el("div", { class: "label" }, modelOf(row))],
    ["Sent whole", "number optional", (row) => count(row.shadowed)],
    ["Would trim", "number optional", (row) => count(row.shadow_trimmed)],
    ["Would cut", "number optional", (row) => plural(row.shadow_cuts, "time")],
    ["Would remove", "number optional", (row) => `${compact(row.shadow_removed_tokens)} tokens`],
    ["Summaries", "number", summaries],
    ["Would save", "number strong", wouldSave],
  ];
  draw(table, columns, rows);
}

export function calls(table, rows) {
  const remarks = (row) => [
    row.cuts > 0 && tag("Cut", "cut"),
    row.summariser_calls > 0 && tag("Summariser"),
    row.shadowed > 0 && tag("Shadow"),
    row.shadow_cuts > 0 && tag("Would cut", "cut"),
    row.failed > 0 && tag(row.status === 499 ? "Client left" : `Error ${row.status}`, "loss"),
  ];
  const time = clockFor(rows);
  const when = (row) => (row.captured ? openCapture(row, time(row.at)) : time(row.at));
  // The ledger keeps no size for a call that the upstream did not serve.
  const isUnserved = (row) => row.failed && !row.input_tokens;
  const prompt = (row) =>
    row.tokens_before ? change(row.tokens_before, row.tokens_after, count) : count(row.input_tokens);
  const columns = [
    ["Time", "", (row) => [when(row), " ", ...remarks(row)]],
    ["Model", "", modelOf],
    COST,
    SAVING,
    ["Prompt tokens", "number", (row) => (isUnserved(row) ? el("span", { class: "quiet" }, "Not billed") : prompt(row))],
    ["Dropped", "number", (row) => count(row.shadowed ? 0 : row.dropped)],
    ["Output", "number", (row) => (isUnserved(row) ? "–" : marked(row, count(row.output_tokens)))],
    ["Cached", "number", cacheHits],
    ["Request id", "", (row) => row.id && el("code", {}, row.id)],
  ];
  draw(table, columns, rows);
}

const openCapture = ({ id }, text) =>
  el("a", { id: `capture-${id}`, href: `#playground/${id}`, title: "Open this request in the playground" }, text);

export function budgets(table, { untrimmed, budgets: bills, requests, best, current_budget: current, shadow }) {
  const rows = [untrimmed, ...bills];
  const measure = rows.every((row) => row.cost_usd) ? "cost_usd" : "input_tokens";
  const most = Math.max(...rows.map((row) => row[measure]));
  const about = (row) => [
    el(
      "div",
      { class: "title label" },
      row.budget ? count(row.budget) : "No trimming",
      row.budget && row.budget === best && tag("Suggested", "gain"),
      row.budget && row.budget === current && tag(shadow ? "In shadow mode" : "Now", "quiet"),
      !row.budget && shadow && tag("Now", "quiet"),
    ),
    bar(row[measure], most),
  ];
  const cost = ({ cost_usd: usd, is_estimate: isEstimate }) => {
    if (usd === null) return "unknown";
    return isEstimate ? format.about(dollars(usd)) : dollars(usd);
  };
  const against = ({ budget, saved_usd: saved }) => {
    if (!budget || saved === null || !untrimmed.cost_usd) return "–";
    const share = percent(Math.abs(saved), untrimmed.cost_usd);
    return share === "0%" ? "The same" : el("span", { class: tone(saved) }, `${share} ${saved < 0 ? "more" : "less"}`);
  };
  const columns = [
    ["Budget", "name", about],
    ["History sent", "number optional", (row) => percent(row.history_sent, 1)],
    ["Trimmed", "number optional", (row) => percent(row.trimmed, requests)],
    ["Cuts", "number optional", (row) => count(row.cuts)],
    ["Tokens", "number optional", (row) => compact(row.input_tokens)],
    ["Cached", "number optional", cacheHits],
    ["Cost", "number strong", cost],
    ["Against none", "number", against],
  ];
  draw(table, columns, rows);
}

export function spending(table, title, rows) {
  const writers = { usd: dollars, tokens: (tokens) => `${compact(tokens)} tokens` };
  const cappedBy = (row) => Object.keys(writers).filter((unit) => (row.cap?.[unit] ?? null) !== null);
  const lines = (units, amounts) => units.map((unit) => el("div", {}, writers[unit](amounts[unit])));
  const about = (row) => {
    const client = name(clientOf(row));
    const who = row.user === null ? client : el("span", {}, name(row.user), el("span", { class: "quiet" }, " · ", client));
    const block = row.reached ? "Cap reached" : row.client_reached && "Blocked by client's cap";
    return [
      el("div", { class: "title label" }, who, block && tag(block, "loss"), row.refused && tag(`${count(row.refused)} refused`, "cut")),
      row.share_used !== null && bar(row.share_used, 1, row.reached ? "full" : ""),
    ];
  };
  const columns = [
    [title, "name", about],
    ["Spent", "number strong", (row) => lines(cappedBy(row).length ? cappedBy(row) : Object.keys(writers), row)],
    ["Cap", "number", (row) => (cappedBy(row).length ? lines(cappedBy(row), row.cap) : "None")],
  ];
  draw(table, columns, rows);
}

export function offerMore(table, more) {
  const button = el("button", { class: "plain", id: `more-${table.id}`, onclick: more }, "Show more");
  table.append(el("tfoot", {}, el("tr", {}, el("td", { colspan: table.rows[0].cells.length }, button))));
}

function shares(table, title, rows, label) {
  const measure = rows.some((row) => row.cost_usd) ? "cost_usd" : "input_tokens";
  const most = Math.max(...rows.map((row) => row[measure]));
  const first = [title, "name", (row) => [el("div", { class: "label" }, label(row)), bar(row[measure], most)]];
  draw(table, [first, REQUESTS, CACHED, COST, SAVING], rows);
}

function spark({ sawtooth: points, requests, cuts, shadow_cuts: shadowCuts }) {
  if (!points.length) return "";
  const top = sawtoothTop(points, 1.7);
  const label = `${plural(requests, "request")} with ${plural(cuts + shadowCuts, "cut")}`;
  return svg("svg", { role: "img", "aria-label": label }, sawtooth(points, (tokens) => 1 - tokens / top));
}

function draw(table, columns, rows) {
  const head = columns.map(([title, kind]) => el("th", { class: kind, scope: "col" }, title));
  const line = (row) => el("tr", {}, columns.map(([, kind, cell]) => el("td", { class: kind }, cell(row))));
  table.replaceChildren(el("thead", {}, el("tr", {}, head)), el("tbody", {}, rows.map(line)));
}
