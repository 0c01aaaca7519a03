// One conversation, at #conversation/ID: its totals, and its calls a page at a time, as a chart and a table.

import { get } from "./api.js";
import { chart, rule, sawtooth, sawtoothTop } from "./charts.js";
import { byId, el, figure } from "./dom.js";
import { cacheHits, clockFor, compact, cost, count, marked, moment, saving, shadowSaving, tone } from "./format.js";
import { livePage } from "./live.js";
import { drawNotes } from "./notes.js";
import * as tables from "./tables.js";

const CALLS_A_PAGE = 1000;

const aboutCaptures = el("p", { class: "footnote" }, "A linked call was captured, and opens in the playground.");
byId("calls").parentElement.after(aboutCaptures);

// `show` takes "ID", or "ID/PAGE" for earlier calls.
export const { show } = livePage("conversation", { load, draw });

async function load(address) {
  const [, id, page = 1] = address.match(/^(\d+)(?:\/([1-9]\d{0,8}))?$/) ?? [];
  if (!id) throw new Error("This address names no conversation. Pick one in the overview.");
  const offset = (page - 1) * CALLS_A_PAGE;
  return { ...(await get(`conversations/${id}`, { limit: CALLS_A_PAGE, offset })), page: Number(page), offset };
}

function draw(answer) {
  const { conversation: whole, data: calls } = answer;
  byId("conversation-title").textContent = tables.titleOf(whole);
  byId("conversation-about").replaceChildren(...tables.aboutOf(whole, `all calls since ${moment(whole.first_at)}`));
  drawFigures(whole);
  drawNotes(byId("conversation-notes"), whole);
  drawPager(answer);
  byId("conversation-after").textContent = whole.shadowed ? "After, had it been trimmed" : "After";
  drawChart(calls.filter((call) => call.tokens_before).reverse());
  tables.calls(byId("calls"), calls);
  aboutCaptures.hidden = !calls.some((call) => call.captured);
}

function drawFigures(whole) {
  const figures = [
    figure("Net saving", saving(whole), "", tone(whole.saved_usd)),
    whole.shadowed && figure("Would save", shadowSaving(whole), "In shadow mode", tone(whole.shadow_saved_usd)),
    figure("Cost", cost(whole)),
    figure("Requests", count(whole.requests)),
    whole.shadowed < whole.requests && figure("Cuts", count(whole.cuts)),
    whole.shadowed && figure("Would cut", count(whole.shadow_cuts), "In shadow mode"),
    figure("Cache hits", cacheHits(whole)),
  ];
  byId("conversation-figures").replaceChildren(...figures.filter(Boolean));
}

function drawPager({ conversation: whole, data: calls, has_more: hasEarlier, page, offset }) {
  const all = whole.requests + whole.summariser_calls;
  const link = (text, to) => el("a", { id: `${text}-calls`, href: `#conversation/${whole.id}/${to}` }, text);
  const parts = [
    hasEarlier && link("Earlier", page + 1),
    el("span", {}, `Calls ${count(all - offset - calls.length + 1)} to ${count(all - offset)} of ${count(all)}`),
    page > 1 && link("Later", page - 1),
  ];
  byId("pager").replaceChildren(...parts.filter(Boolean));
}

function drawChart(calls) {
  byId("conversation-chart").hidden = !calls.length;
  if (!calls.length) return;
  const points = calls.map((call) => [
    call.tokens_before,
    call.tokens_after - call.shadow_removed_tokens,
    call.cuts + call.shadow_cuts,
  ]);
  const time = clockFor(calls);
  const { budget } = calls.at(-1);
  chart(byId("conversation-chart"), {
    name: "Prompt tokens of each request",
    size: calls.length,
    values: [sawtoothTop(points, 2.5)],
    axis: compact,
    across: (at) => time(calls[at].at),
    marks: (y) => [sawtooth(points, y), budget && y(budget) >= 0 && rule(y(budget), "budget")],
    tip: (at) => {
      const [call, [before, after, isCut]] = [calls[at], points[at]];
      return [
        time(call.at) + (isCut ? " · cut" : ""),
        ["Before", count(before)],
        ["After", count(after)],
        ["Cached", marked(call, count(call.cache_read_tokens))],
        call.shadowed ? ["Would save", shadowSaving(call)] : ["Net saving", saving(call)],
      ];
    },
  });
}
