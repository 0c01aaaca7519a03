// The tables of conversations, models, users and calls. A column is [title, class, cell(row)].

import { sawtooth } from "./charts.js";
import { el, svg } from "./dom.js";
import { clockFor, compact, cost, count, moment, percent, plural, signed, tone } from "./format.js";

const REQUESTS = ["Requests", "number optional", (row) => count(row.requests)];
const CACHED = ["Cached", "number optional", (row) => percent(row.cache_read_tokens, row.input_tokens)];
const COST = ["Cost", "number strong", cost];
const SAVING = ["Net saving", "number", (row) => el("span", { class: tone(row.saved_usd) }, signed(row.saved_usd))];
const TOKENS = ["Tokens", "number optional", (row) => change(row, compact)];

const change = (row, format) => [
  row.tokens_before !== row.tokens_after && el("span", { class: "quiet" }, `${format(row.tokens_before)} → `),
  format(row.tokens_after),
];
const name = (text) => el("bdi", { title: text }, text);
const tag = (text, kind = "") => el("span", { class: `tag ${kind}` }, text);

export const titleOf = (row) => row.session ?? `#${row.id}`;
export const aboutOf = (row) => [row.user, row.model, moment(row.last_at)].filter(Boolean).join(" · ");

export function conversations(table, rows, open) {
  const opener = (row) => [
    el(
      "div",
      { class: "title" },
      el("button", { class: "row", id: `open-${row.id}`, onclick: () => open(row) }, name(titleOf(row))),
      row.runaway && tag("Runaway", "loss"),
    ),
    el("small", {}, name(aboutOf(row))),
  ];
  const cuts = ["Cuts", "number optional", (row) => count(row.cuts)];
  const columns = [["Conversation", "name", opener], ["Prompt, turn by turn", "spark", spark], REQUESTS, cuts];
  draw(table, [...columns, TOKENS, CACHED, COST, SAVING], rows);
}

export const models = (table, rows) => shares(table, "Model", rows, (row) => name(row.model || "No model"));

export const users = (table, rows) =>
  shares(table, "User", rows, (row) => [
    row.user === null ? "No user" : name(row.user),
    (row.user === null || rows.some((other) => other.tenant !== row.tenant)) &&
      el("span", { class: "quiet", title: `Tenant ${row.tenant}` }, ` · ${row.tenant.slice(0, 16)}`),
  ]);

export function calls(table, rows) {
  const remarks = (row) => [
    row.cuts > 0 && tag("Cut", "cut"),
    row.summariser_calls > 0 && tag("Summariser"),
    row.shadowed > 0 && tag("Shadow"),
    row.failed > 0 && tag(row.status === 499 ? "Client left" : `Error ${row.status}`, "loss"),
  ];
  const time = clockFor(rows);
  const prompt = (row) => (row.tokens_before ? change(row, count) : count(row.input_tokens));
  const columns = [
    ["Time", "", (row) => [time(row.at), " ", ...remarks(row)]],
    ["Prompt tokens", "number", prompt],
    ["Dropped", "number", (row) => count(row.dropped)],
    ["Output", "number", (row) => count(row.output_tokens)],
    ["Cached", "number", CACHED[2]],
  ];
  draw(table, [...columns, COST, SAVING], rows);
}

export function offerMore(table, more) {
  const button = el("button", { class: "plain", id: `more-${table.id}`, onclick: more }, "Show more");
  table.append(el("tfoot", {}, el("tr", {}, el("td", { colspan: table.rows[0].cells.length }, button))));
}

function shares(table, title, rows, label) {
  const measure = rows.some((row) => row.cost_usd) ? "cost_usd" : "input_tokens";
  const most = Math.max(...rows.map((row) => row[measure]));
  const share = (row) => el("div", { class: "share" }, el("i", { style: { width: percent(row[measure], most) } }));
  const first = [title, "name", (row) => [el("div", { class: "label" }, label(row)), share(row)]];
  draw(table, [first, REQUESTS, CACHED, COST, SAVING], rows);
}

function spark({ sawtooth: points, requests, cuts }) {
  if (!points.length) return "";
  // A long history would flatten the teeth, so it runs off the top.
  const top = Math.min(Math.max(...points.flat()), 1.7 * Math.max(...points.map(([, after]) => after))) || 1;
  const label = `${plural(requests, "request")} with ${plural(cuts, "cut")}`;
  return svg("svg", { role: "img", "aria-label": label }, sawtooth(points, (tokens) => Math.max(0, 1 - tokens / top)));
}

function draw(table, columns, rows) {
  const head = columns.map(([title, kind]) => el("th", { class: kind, scope: "col" }, title));
  const line = (row) => el("tr", {}, columns.map(([, kind, cell]) => el("td", { class: kind }, cell(row))));
  table.replaceChildren(el("thead", {}, el("tr", {}, head)), el("tbody", {}, rows.map(line)));
}
