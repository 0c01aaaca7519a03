// The notes under a page's figures, which explain their marks.

import { el } from "./dom.js";
import { plural } from "./format.js";

export function drawNotes(list, { saved_usd, estimated, unpriced }) {
  const notes = [
    saved_usd < 0 &&
      "Trimming has cost more than it saved: each cut empties the cache, and summaries are billed. A larger step makes cuts rarer.",
    estimated &&
      `≈ marks an estimate. The upstream reported no usage for ${plural(estimated, "call")}, whose tokens and cache hits the proxy worked out. A chat stream reports usage if the client sets stream_options.include_usage.`,
    unpriced &&
      `No price is known for ${plural(unpriced, "call")}, which the dollars leave out: a sum ends in + if it lacks some. Set “price” for those models.`,
  ];
  list.replaceChildren(...notes.filter(Boolean).map((note) => el("li", {}, note)));
}
