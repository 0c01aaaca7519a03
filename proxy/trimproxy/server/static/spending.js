// What each client and user has spent today, against its cap. Caps work with the ledger off, and so does this.

import { byId, el } from "./dom.js";
import { count, moment, plural } from "./format.js";
import * as tables from "./tables.js";

const KINDS = { clients: "Client", users: "User" };
const MOST_NAMED = 3;

const cards = Object.entries(KINDS).map(([kind, title]) => {
  const [about, table] = [el("p", {}), el("table", { id: `spending-${kind}`, class: "ranking" })];
  const card = el("section", { class: "card" }, el("header", {}, el("h2", {}, `${title}s' caps`), about), table);
  return { kind, title, about, table, card };
});

export const section = el("div", { id: "spending" }, cards.map(({ card }) => card));

// `more` is called to ask for more rows, and is null once there can be no more.
export function draw(spending, more) {
  section.hidden = !spending.has_caps;
  drawNotice(spending);
  for (const { kind, title, about, table, card } of cards) {
    const { data: rows, has_more: hasMore } = spending[kind];
    card.hidden = !rows.length;
    about.textContent = `Spent today. Resets ${moment(spending.resets_at)}`;
    tables.spending(table, title, rows);
    if (hasMore && more) tables.offerMore(table, more);
  }
}

// Says at the top of the page who is at a cap, and how many requests the caps have refused.
function drawNotice(spending) {
  const { has_caps: hasCaps, refused, resets_at: resetsAt } = spending;
  const blocked = Object.entries(KINDS).flatMap(([kind, title]) => {
    const { data: rows, reached } = spending[kind];
    const named = rows.slice(0, Math.min(reached, MOST_NAMED)).map((row) => el("bdi", {}, row.user ?? tables.clientOf(row)));
    const names = named.flatMap((name, at) => (at ? [", ", name] : [name]));
    const more = reached > named.length ? ` and ${count(reached - named.length)} more` : "";
    const heading = `${plural(reached, title.toLowerCase())} ${reached === 1 ? "is" : "are"} at a cap: `;
    return reached ? [el("b", {}, heading), ...names, `${more}. `] : [];
  });
  const text = el(
    "span",
    {},
    blocked,
    `Caps ${refused ? `have refused ${plural(refused, "request")} today, and ` : ""}reset ${moment(resetsAt)}.`,
  );
  const notice = byId("at-cap");
  notice.hidden = !hasCaps || !(blocked.length || refused);
  if (notice.firstChild.textContent !== text.textContent) notice.firstChild.replaceWith(text); // or it is read out again
}

byId("see-caps").addEventListener("click", () => section.scrollIntoView());
