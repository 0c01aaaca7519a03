// What each client and user has spent today, against its cap. Caps work with the ledger off, and so does this.

import { el } from "./dom.js";
import { moment } from "./format.js";
import * as tables from "./tables.js";

const KINDS = { clients: "Client", users: "User" };

const cards = Object.entries(KINDS).map(([kind, title]) => {
  const [about, table] = [el("p", {}), el("table", { id: `spending-${kind}`, class: "ranking" })];
  const card = el("section", { class: "card" }, el("header", {}, el("h2", {}, `${title}s' caps`), about), table);
  return { kind, title, about, table, card };
});

export const section = el("div", { id: "spending" }, cards.map(({ card }) => card));

// `more` is called to ask for more rows, and is null once there can be no more.
export function draw(spending, more) {
  section.hidden = !spending.has_caps;
  for (const { kind, title, about, table, card } of cards) {
    const { data: rows, has_more: hasMore } = spending[kind];
    card.hidden = !rows.length;
    about.textContent = `Spent today. Resets ${moment(spending.resets_at)}`;
    tables.spending(table, title, rows);
    if (hasMore && more) tables.offerMore(table, more);
  }
}
