// The overview: totals, charts over time, and the costliest conversations, models and users.

import { get } from "./api.js";
import { bars, chart } from "./charts.js";
import { openConversation } from "./conversation.js";
import { byId, el, figure } from "./dom.js";
import * as format from "./format.js";
import * as tables from "./tables.js";

const { compact, count, dollars, percent, plural, signed, tone } = format;
const [HOUR, DAY] = [3600, 86_400];
const WEEK = "7d";
const FIRST_ROWS = 8;
const MOST_ROWS = 1000;
const [FEWEST_BARS, MOST_BARS] = [20, 64];
const REFRESH_MS = 10_000;
const CHARTED = "requests tokens_before tokens_after input_tokens cache_read_tokens cost_usd saved_usd".split(" ");

const limits = { conversations: FIRST_ROWS, models: FIRST_ROWS, users: FIRST_ROWS };
let period = sessionStorage.getItem("trimproxy-last");
let round = 0;
let timer;

export async function show() {
  const mine = ++round;
  const last = period ?? WEEK;
  const load = async (path, query, draw) => {
    const answer = await get(path, { last, ...query });
    if (mine === round) keepingFocus(() => draw(answer));
    return answer;
  };
  byId("last").querySelector(`[value="${last}"]`).checked = true;
  let [problem, pending] = ["", false];
  try {
    [{ pending }] = await Promise.all([
      load("overview", { limit: Math.min(MOST_ROWS, limits.models + 1) }, drawOverview),
      load("conversations", { limit: limits.conversations, points: 120 }, drawConversations),
      load("users", { limit: limits.users }, (page) => drawTable("users", page)),
    ]);
  } catch (error) {
    problem = error.message;
  }
  if (mine !== round) return;
  byId("overview-problem").textContent = problem;
  refreshIn(pending ? 3000 : REFRESH_MS);
}

function refreshIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(() => {
    if (byId("overview").hidden) return;
    const busy = document.hidden || document.querySelector("dialog[open], .tip:not(:empty)") || String(getSelection());
    if (busy) refreshIn(1000);
    else show();
  }, milliseconds);
}

function keepingFocus(draw) {
  const { id } = document.activeElement;
  draw();
  if (id && document.activeElement === document.body) byId(id)?.focus({ preventScroll: true });
}

// From the last week's figures. A young ledger would be one bar at the week's edge, and a dormant one nothing at all.
function fittingPeriod({ first_at, until }) {
  if (first_at === null) return "all";
  const age = until - first_at;
  return age < HOUR ? "1h" : age < DAY ? "24h" : WEEK;
}

function drawOverview(overview) {
  if (period === null && (period = fittingPeriod(overview)) !== WEEK) return void show();
  const { total, models } = overview;
  const empty = !overview.periods.length;
  byId("empty").hidden = !empty;
  byId("panels").hidden = empty;
  if (empty) return;
  drawFigures(total);
  drawNotes(total);
  drawCharts(overview);
  drawTable("models", { data: models.slice(0, limits.models), has_more: models.length > limits.models });
}

function drawFigures(total) {
  const { saved_usd: saved, tokens_before: before, tokens_after: after } = total;
  const against = `${percent(Math.abs(saved), total.cost_usd + saved)} ${saved < 0 ? "more" : "less"} than untrimmed`;
  const saving = saved === null ? "No price is known" : `${saved ? against : "Against no trimming"}, cache warm`;
  const spent = total.summariser_usd
    ? `${dollars(total.summariser_usd)} of it on summaries`
    : `${compact(total.input_tokens)} tokens in, ${compact(total.output_tokens)} out`;
  const fewer = `${percent(Math.abs(before - after), before)} ${after > before ? "up" : "down"} from ${compact(before)}`;
  const trimmed = `${count(total.trimmed)} trimmed · ${plural(total.cuts, "cut")}`;
  byId("figures").replaceChildren(
    figure("Net saving", signed(saved), saving, tone(saved)),
    figure("Cost", format.cost(total), spent),
    figure("Prompt tokens", compact(after), before === after ? "None trimmed" : fewer),
    figure("Cache hits", percent(total.cache_read_tokens, total.input_tokens), `${compact(total.cache_read_tokens)} tokens read`),
    figure("Requests", count(total.requests), trimmed + (total.failed ? ` · ${count(total.failed)} failed` : "")),
  );
}

function drawNotes({ saved_usd, shadowed, shadow_saved_usd, estimated, unpriced }) {
  const notes = [
    saved_usd < 0 &&
      "Trimming has cost more than it saved: each cut empties the cache, and summaries are billed. A larger step makes cuts rarer.",
    shadowed &&
      `${plural(shadowed, "request")} went untrimmed in shadow mode. Tokens show what trimming would have done; its net saving would be about ${signed(shadow_saved_usd)}.`,
    estimated && `~ The upstream reported no usage for ${plural(estimated, "call")}, so that is estimated.`,
    unpriced && `No price is known for ${plural(unpriced, "call")}, which the dollars leave out. Set “price” for those models.`,
  ];
  byId("notes").replaceChildren(...notes.filter(Boolean).map((note) => el("li", {}, note)));
}

// The periods from the first with a call, without gaps, and merged until few enough are left to draw.
function bucketsOf({ periods, since, until, span }) {
  const first = Math.max(since, Math.min(periods[0].start, (Math.floor(until / span) + 1 - FEWEST_BARS) * span));
  const spans = Math.floor((Math.max(until, periods.at(-1).start) - first) / span) + 1;
  const width = span * Math.ceil(spans / MOST_BARS);
  const buckets = Array.from({ length: Math.ceil((spans * span) / width) }, (_, at) => ({
    start: first + at * width,
    ...Object.fromEntries(CHARTED.map((name) => [name, 0])),
  }));
  for (const row of periods) {
    const bucket = buckets[Math.floor((row.start - first) / width)];
    for (const name of CHARTED) bucket[name] += row[name];
    bucket.unpriced ||= row.unpriced;
  }
  for (const bucket of buckets) if (bucket.unpriced && !bucket.cost_usd) bucket.cost_usd = bucket.saved_usd = null;
  return buckets;
}

function drawCharts(overview) {
  const buckets = bucketsOf(overview);
  const column = (name) => buckets.map((bucket) => bucket[name] ?? 0);
  const daily = overview.span === DAY;
  const label = daily ? format.utcDay : overview.until - buckets[0].start > 2 * DAY ? format.localDay : format.clock;
  const draw = (id, { details, ...options }) =>
    chart(byId(id), {
      size: buckets.length,
      across: (at) => label(buckets[at].start),
      tip: (at) => [(daily ? format.utcDay : format.moment)(buckets[at].start), ...details(buckets[at])],
      ...options,
    });
  const [before, after, saved] = ["tokens_before", "tokens_after", "saved_usd"].map(column);
  const hits = buckets.map((bucket) => (100 * bucket.cache_read_tokens) / (bucket.input_tokens || 1));
  draw("tokens-chart", {
    name: "Prompt tokens",
    values: [...before, ...after],
    lines: 5,
    axis: compact,
    marks: (y) => [...bars(before, y, "before"), ...bars(after, y, "after")],
    details: (bucket) => [
      ["Before", count(bucket.tokens_before)],
      ["After", count(bucket.tokens_after)],
      ["Requests", count(bucket.requests)],
    ],
  });
  draw("saving-chart", {
    name: "Net saving",
    values: saved,
    lines: 3,
    axis: format.roundDollars,
    marks: (y) => bars(saved, y, tone),
    details: (bucket) => [
      ["Net saving", signed(bucket.saved_usd)],
      ["Cost", format.cost(bucket)],
    ],
  });
  draw("cache-chart", {
    name: "Cache hits",
    values: [100],
    lines: 2,
    axis: (value) => `${value}%`,
    marks: (y) => bars(hits, y, "cached"),
    details: (bucket) => [
      ["Cache hits", percent(bucket.cache_read_tokens, bucket.input_tokens)],
      ["Input tokens", count(bucket.input_tokens)],
    ],
  });
}

function drawConversations(page) {
  const tokens = (n) => `${compact(n)} tokens`;
  const [median, p95] = page.median_usd
    ? [page.median_usd, page.p95_usd].map(dollars)
    : [page.median_tokens, page.p95_tokens].map(tokens);
  byId("spread").textContent = page.median_tokens ? `Median ${median} · 95th percentile ${p95}` : "";
  drawTable("conversations", page, openConversation);
}

function drawTable(id, page, open) {
  tables[id](byId(id), page.data, open);
  if (!page.has_more || limits[id] === MOST_ROWS) return;
  tables.offerMore(byId(id), () => {
    limits[id] = Math.min(MOST_ROWS, 3 * limits[id]);
    show();
  });
}

byId("base-url").textContent = new URL("../v1", location.href);
byId("last").addEventListener("change", ({ target }) => {
  sessionStorage.setItem("trimproxy-last", (period = target.value));
  show();
});
