// Numbers and times as the page shows them.

const number = (options) => new Intl.NumberFormat("en", options).format;
const whole = number({ maximumFractionDigits: 0 });
const short = number({ notation: "compact", maximumSignificantDigits: 3 });
const cents = number({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const small = number({ minimumFractionDigits: 4, maximumFractionDigits: 4 });
const tiny = number({ maximumSignificantDigits: 2 });
const date = (options) => {
  let format; // slow to make, and few are needed at once
  return (seconds) => (format ??= new Intl.DateTimeFormat(undefined, options)).format(seconds * 1000);
};

export const count = whole;
export const compact = short;
export const plural = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (part, all) => (all ? `${Math.round((100 * part) / all)}%` : "–");
export const tone = (amount) => (amount > 0 ? "gain" : amount < 0 ? "loss" : "quiet");

export function dollars(amount) {
  if (amount === null) return "unknown";
  const size = Math.abs(amount);
  const digits = size >= 10_000 ? whole : size >= 0.1 || size === 0 ? cents : size >= 0.001 ? small : tiny;
  return `${amount < 0 ? "−" : ""}$${digits(size)}`;
}

// For an axis: $2K and $0.002, but $0.50.
export const roundDollars = (amount) =>
  `${amount < 0 ? "−" : ""}$${short(Math.abs(amount)).replace(/\.\d$/, "$&0")}`;

export const signed = (amount) => (amount > 0 ? "+" : "") + dollars(amount);

// ≈ marks an estimate. A tilde would look like a minus sign.
export const about = (figure) => `≈\u00a0${figure}`;
export const marked = (row, figure) => (row.estimated ? about(figure) : figure);

// + marks a sum that lacks some unpriced calls.
export const cost = (row) =>
  row.cost_usd === null ? "unknown" : `${marked(row, dollars(row.cost_usd))}${row.unpriced ? "+" : ""}`;

// With nothing trimmed, the saving is nothing for sure.
export const saving = (row) => (row.saved_usd ? marked(row, signed(row.saved_usd)) : signed(row.saved_usd));

// What shadow mode would have saved is always an estimate.
export const shadowSaving = ({ shadow_saved_usd: amount }) => (amount === null ? "unknown" : about(signed(amount)));

export const cacheHits = (row) =>
  row.input_tokens ? marked(row, percent(row.cache_read_tokens, row.input_tokens)) : "–";

export const clock = date({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
export const exactClock = date({ timeStyle: "medium", hourCycle: "h23" });
export const moment = date({ month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
export const localDay = date({ month: "short", day: "numeric" });
export const utcDay = date({ month: "short", day: "numeric", timeZone: "UTC" });

// Calls that span hours need their dates, and those that do not, their seconds.
export const clockFor = (calls) => (Math.abs(calls[0].at - calls.at(-1).at) > 6 * 3600 ? moment : exactClock);
