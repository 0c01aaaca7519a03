// One conversation, in a dialog: its sawtooth and its latest calls.

import { get } from "./api.js";
import { chart, rule, sawtooth } from "./charts.js";
import { byId, figure } from "./dom.js";
import { clockFor, compact, cost, count, percent, signed, tone } from "./format.js";
import * as tables from "./tables.js";

const MOST_CALLS = 500;
let shown;

export async function openConversation(row) {
  shown = row;
  byId("conversation-title").textContent = tables.titleOf(row);
  byId("conversation-about").textContent = tables.aboutOf(row);
  byId("conversation-figures").replaceChildren(
    figure("Net saving", signed(row.saved_usd), "", tone(row.saved_usd)),
    figure("Cost", cost(row)),
    figure("Requests", count(row.requests)),
    figure("Cuts", count(row.cuts)),
    figure("Cache hits", percent(row.cache_read_tokens, row.input_tokens)),
  );
  for (const id of ["conversation-problem", "conversation-chart", "calls"]) byId(id).replaceChildren();
  byId("conversation").showModal();
  try {
    const page = await get(`conversations/${row.id}`, { limit: MOST_CALLS });
    if (shown !== row) return;
    drawChart(page.data.filter((call) => call.tokens_before).reverse());
    tables.calls(byId("calls"), page.data);
    if (page.has_more) byId("calls").createCaption().textContent = `The latest ${MOST_CALLS} calls`;
  } catch (error) {
    byId("conversation-problem").textContent = error.message;
  }
}

function drawChart(calls) {
  if (!calls.length) return;
  const points = calls.map((call) => [call.tokens_before, call.tokens_after, call.cuts]);
  const time = clockFor(calls);
  const { budget } = calls.at(-1);
  chart(byId("conversation-chart"), {
    name: "Prompt tokens of each request",
    size: calls.length,
    values: points.flat(),
    axis: compact,
    across: (at) => time(calls[at].at),
    marks: (y) => [sawtooth(points, y), budget && y(budget) >= 0 && rule(y(budget), "budget")],
    tip: (at) => [
      time(calls[at].at) + (calls[at].cuts ? " · cut" : ""),
      ["Before", count(calls[at].tokens_before)],
      ["After", count(calls[at].tokens_after)],
      ["Cached", count(calls[at].cache_read_tokens)],
      ["Net saving", signed(calls[at].saved_usd)],
    ],
  });
}

byId("conversation").addEventListener("click", ({ currentTarget: dialog, target, clientX: x, clientY: y }) => {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  if (target === dialog && (x < left || x > right || y < top || y > bottom)) dialog.close();
});
