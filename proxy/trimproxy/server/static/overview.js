// The overview: totals, charts over time, and the costliest conversations, models and users; caps and advice.

import * as advice from "./advice.js";
import { get } from "./api.js";
import { bars, chart } from "./charts.js";
import { byId, figure } from "./dom.js";
import * as format from "./format.js";
import { livePage } from "./live.js";
import { drawNotes } from "./notes.js";
import * as spending from "./spending.js";
import * as tables from "./tables.js";

const { cacheHits, compact, count, dollars, marked, percent, plural, saving, tone } = format;
const [HOUR, DAY] = [3600, 86_400];
const WEEK = "7d";
const PERIOD = "trimproxy-last";
const FIRST_ROWS = 8;
const MOST_ROWS = 1000;
const [FEWEST_BARS, MOST_BARS] = [20, 64];
const CHARTED =
  "requests estimated unpriced tokens_before tokens_after input_tokens cache_read_tokens cost_usd saved_usd".split(" ");

const limits = { conversations: FIRST_ROWS, models: FIRST_ROWS, users: FIRST_ROWS, spending: FIRST_ROWS };
const live = livePage("overview", { load, draw });
let period = sessionStorage.getItem(PERIOD) ?? WEEK;
let isPeriodSettled = sessionStorage.getItem(PERIOD) !== null;

export function show() {
  byId("last").querySelector(`[value="${period}"]`).checked = true;
  live.show(period);
}

// A new panel adds its request here, and its drawing to `draw`.
async function load(last) {
  const [overview, conversations, users, spent] = await Promise.all([
    get("overview", { last, limit: MOST_ROWS }),
    get("conversations", { last, limit: limits.conversations, points: 120 }),
    get("users", { last, limit: limits.users }),
    get("spending", { limit: limits.spending }),
  ]);
  if (!isPeriodSettled && last === period) {
    [period, isPeriodSettled] = [fittingPeriod(overview), overview.first_at !== null];
    if (period !== last) show();
  }
  return { last, overview, conversations, users, spent, pending: overview.pending };
}

// Picks the period to show once there is a call. A young ledger would be one bar at the edge of a week, and a dormant
// one nothing at all.
function fittingPeriod({ first_at, until }) {
  if (first_at === null) return "all";
  const age = until - first_at;
  return age < HOUR ? "1h" : age < DAY ? "24h" : period;
}

function draw({ last, overview, conversations, users, spent }) {
  const { total, models, shadow_models: shadowModels, recording } = overview;
  const isEmpty = !overview.periods.length;
  byId("ledger-off").hidden = recording;
  byId("empty").hidden = !isEmpty || !recording;
  byId("panels").hidden = isEmpty;
  spending.draw(spent, limits.spending < MOST_ROWS ? () => showMore("spending") : null);
  if (isEmpty) return;
  drawFigures(total);
  drawNotes(byId("notes"), total);
  byId("shadow").hidden = !shadowModels.length;
  tables.shadowModels(byId("shadow-models"), shadowModels);
  drawCharts(overview);
  drawConversations(conversations);
  drawTable("models", { data: models.slice(0, limits.models), has_more: models.length > limits.models });
  drawTable("users", users);
  advice.show(last, models, overview.policy);
}

function drawFigures(total) {
  const { tokens_before: before, tokens_after: after } = total;
  const spent = total.summariser_usd
    ? `${marked(total, dollars(total.summariser_usd))} of it on summaries`
    : `${marked(total, compact(total.input_tokens))} tokens in, ${marked(total, compact(total.output_tokens))} out`;
  const fewer = `${percent(Math.abs(before - after), before)} ${after > before ? "up" : "down"} from ${compact(before)}`;
  const requests = [
    `${count(total.trimmed)} trimmed`,
    plural(total.cuts, "cut"),
    total.shadowed && `${count(total.shadowed)} in shadow mode`,
    total.failed && `${count(total.failed)} failed`,
  ];
  byId("figures").replaceChildren(
    figure("Net saving", saving(total), aboutSaving(total), tone(total.saved_usd)),
    figure("Cost", format.cost(total), spent),
    figure("Prompt tokens", compact(after), before === after ? "None trimmed" : fewer),
    figure("Cache hits", cacheHits(total), `${marked(total, compact(total.cache_read_tokens))} tokens read`),
    figure("Requests", count(total.requests), requests.filter(Boolean).map(unbroken).join(" · ")),
  );
}

const unbroken = (text) => text.replace(" ", "\u00a0"); // keeps a count with its noun

function aboutSaving(total) {
  const saved = total.saved_usd;
  if (saved === null) return "No price is known";
  if (saved === 0) return total.shadowed ? "What shadow mode would save is below" : "Against no trimming, cache warm";
  const share = marked(total, percent(Math.abs(saved), total.cost_usd + saved));
  return `${share} ${saved < 0 ? "more" : "less"} than untrimmed, cache warm`;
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
  }
  for (const bucket of buckets) if (bucket.unpriced && !bucket.cost_usd) bucket.cost_usd = bucket.saved_usd = null;
  return buckets;
}

function drawCharts(overview) {
  const buckets = bucketsOf(overview);
  const column = (name) => buckets.map((bucket) => bucket[name] ?? 0);
  const daily = overview.span === DAY;
  const label = daily ? format.utcDay : overview.until - buckets[0].start > 2 * DAY ? format.localDay : format.clock;
  const plot = (id, { details, ...options }) =>
    chart(byId(id), {
      size: buckets.length,
      across: (at) => label(buckets[at].start),
      tip: (at) => [(daily ? format.utcDay : format.moment)(buckets[at].start), ...details(buckets[at])],
      ...options,
    });
  const [before, after, saved] = ["tokens_before", "tokens_after", "saved_usd"].map(column);
  const hits = buckets.map((bucket) => (100 * bucket.cache_read_tokens) / (bucket.input_tokens || 1));
  for (const mark of document.querySelectorAll("#panels .estimated")) mark.hidden = !overview.total.estimated;
  plot("tokens-chart", {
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
  plot("saving-chart", {
    name: "Net saving",
    values: saved,
    lines: 3,
    axis: format.roundDollars,
    marks: (y) => bars(saved, y, tone),
    details: (bucket) => [
      ["Net saving", saving(bucket)],
      ["Cost", format.cost(bucket)],
    ],
  });
  plot("cache-chart", {
    name: "Cache hits",
    values: [100],
    lines: 2,
    axis: (value) => `${value}%`,
    marks: (y) => bars(hits, y, "cached"),
    details: (bucket) => [
      ["Cache hits", cacheHits(bucket)],
      ["Input tokens", marked(bucket, count(bucket.input_tokens))],
    ],
  });
}

function drawConversations(page) {
  const tokens = (n) => `${compact(n)} tokens`;
  const [median, p95] = page.median_usd
    ? [page.median_usd, page.p95_usd].map(dollars)
    : [page.median_tokens, page.p95_tokens].map(tokens);
  const spread = `Whole conversations: median ${marked(page, median)} · 95th percentile ${marked(page, p95)}`;
  byId("spread").textContent = page.median_tokens ? spread : "";
  byId("about-runaways").hidden = !page.data.some((row) => row.runaway);
  byId("about-earlier").hidden = !page.data.some((row) => row.began_earlier);
  drawTable("conversations", page);
}

function drawTable(id, page) {
  tables[id](byId(id), page.data);
  if (page.has_more && limits[id] < MOST_ROWS) tables.offerMore(byId(id), () => showMore(id));
}

function showMore(id) {
  limits[id] = Math.min(MOST_ROWS, 3 * limits[id]);
  live.refresh();
}

byId("conversations").closest("section").after(advice.section);
byId("panels").after(spending.section);
byId("base-url").textContent = new URL("../v1", location.href);
byId("last").addEventListener("change", ({ target }) => {
  [period, isPeriodSettled] = [target.value, true];
  sessionStorage.setItem(PERIOD, period);
  show();
});
