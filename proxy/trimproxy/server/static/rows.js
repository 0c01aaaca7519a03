// The playground's table: a row for each message and each added block. Both columns of tokens add up to their totals.
// A fold is a row that stands for several others, and opens to them.

import { byId, el } from "./dom.js";
import { count, plural } from "./format.js";

const SHORTEST_FOLD = 4;
const ROWS_AT_EACH_END = 4; // of a long stretch, on either side of the cut
const MOST_ROWS_IN_FOLD = 100;
const opened = new Set(); // the keys of the rows that are open, so that they stay so while the settings change

export function rowsOf({ messages, blocks, overhead, tokens_before }) {
  const ofMessages = messages.map(({ role, fate, preview, tokens, tokens_sent, text, text_sent }, at) => ({
    key: `${at} ${preview}`, place: at, role, fate, preview, received: tokens, sent: tokens_sent, text, textSent: text_sent,
  }));
  const ofBlocks = blocks.map(({ source, before, tokens, text }, at) => ({
    key: `${source} ${at}`, place: before - 0.5, role: source, fate: "added", preview: text.slice(0, 200), received: 0, sent: tokens, text,
  }));
  const rest = { role: "other", fate: "kept", received: tokens_before - sum(ofMessages, "received"), sent: overhead };
  rest.preview = overhead < 0 ? "Tools and framing, less what the cut leaves unbilled" : "Tools, schemas and framing";
  const rows = [...ofMessages, ...ofBlocks].sort((one, other) => one.place - other.place);
  return rest.received || rest.sent ? [...rows, rest] : rows;
}

export function drawRows(rows, { tokens_before, tokens_after }) {
  const cut = rows.findLastIndex((row) => ["dropped", "quoted", "excerpted"].includes(row.fate)) + 1;
  byId("messages").replaceChildren(
    drawCells("div", "titles", { received: "Before", sent: "After" }),
    ...folded(rows.slice(0, cut)).map(drawRow),
    ...(cut ? [el("p", { class: "aside" }, "The cut")] : []),
    ...folded(rows.slice(cut)).map(drawRow),
    drawCells("div", "total", { role: "Tokens", received: count(tokens_before), sent: count(tokens_after) }),
  );
}

const sum = (rows, column) => rows.reduce((total, row) => total + row[column], 0);

// Folds each run of dropped messages, and then the middle of whatever is still long. An added block always shows.
function folded(rows) {
  const shorter = foldRuns(rows, (row) => row.fate === "dropped");
  const isInMiddle = (at) => at >= ROWS_AT_EACH_END && at < shorter.length - ROWS_AT_EACH_END;
  return foldRuns(shorter, (row, at) => isInMiddle(at) && row.fate !== "added");
}

function foldRuns(rows, mayFold) {
  const runs = [];
  rows.forEach((row, at) => {
    if (at && mayFold(row, at) && mayFold(rows[at - 1], at - 1)) runs.at(-1).push(row);
    else runs.push([row]);
  });
  return runs.flatMap((run) => (run.length < SHORTEST_FOLD ? run : fold(run.flatMap((row) => row.rows ?? row))));
}

function fold(rows) {
  const fates = [...new Set(rows.map((row) => row.fate))];
  return {
    key: `fold ${rows[0].key} ${rows.length}`,
    role: `${count(rows[0].place + 1)}–${count(rows.at(-1).place + 1)}`,
    fate: fates.length > 1 ? "mixed" : fates[0],
    preview: plural(rows.length, "message") + (fates.length > 1 ? `: ${fates.join(", ")}` : ""),
    received: sum(rows, "received"),
    sent: sum(rows, "sent"),
    rows,
  };
}

function inPages(rows) {
  if (rows.length <= MOST_ROWS_IN_FOLD) return rows;
  const size = Math.max(MOST_ROWS_IN_FOLD, Math.ceil(rows.length / MOST_ROWS_IN_FOLD));
  return Array.from({ length: Math.ceil(rows.length / size) }, (_, page) => fold(rows.slice(page * size, (page + 1) * size)));
}

function drawRow(row) {
  const amount = (tokens) => (tokens ? count(tokens) : "–");
  const cells = { ...row, received: amount(row.received), sent: amount(row.sent) };
  if (!row.key) return drawCells("div", row.fate, cells);
  const details = el("details", {}, drawCells("summary", row.rows ? `${row.fate} fold` : row.fate, cells));
  const follow = () => {
    if (!details.open) return void opened.delete(row.key);
    opened.add(row.key);
    if (details.children.length === 1) details.append(el("div", { class: "inside" }, drawInside(row)));
  };
  details.open = opened.has(row.key);
  follow();
  details.addEventListener("toggle", follow);
  return details;
}

function drawInside({ rows, text, textSent }) {
  if (rows) return inPages(rows).map(drawRow);
  const drawText = (text) => el("pre", { dir: "auto", tabindex: 0 }, text || "(no text)");
  if (textSent == null) return drawText(text);
  return [el("small", {}, "After"), drawText(textSent), el("small", {}, "Before"), drawText(text)];
}

const drawCells = (tag, kind, { role, preview, fate, received, sent }) =>
  el(
    tag,
    { class: `cells ${kind}` },
    el("span", { class: "role" }, role),
    el("bdi", {}, preview),
    el("span", { class: "fate" }, fate),
    el("span", { class: "amount received" }, received),
    el("span", { class: "amount sent" }, sent),
  );
