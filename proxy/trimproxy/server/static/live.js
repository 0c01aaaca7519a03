// Keeps a page's figures up to date, and says so whenever they are not.

import { byId } from "./dom.js";
import { exactClock } from "./format.js";

const REFRESH_MS = 10_000;
const PENDING_MS = 3000; // calls that wait for an earlier turn are booked within this
const SLOW_MS = 4000;
const PAUSED_MS = 1000;

// The element `id` holds a `.problem`, an `.updated` and a `.content`. A subject is what the page is about, such as a
// period. `load(subject)` fetches an answer, and `draw(answer)` puts it into the content.
export function livePage(id, { load, draw }) {
  const page = byId(id);
  const [problem, updated, content] = [".problem", ".updated", ".content"].map((part) => page.querySelector(part));
  let subject, drawnAt, timer;
  let round = 0;

  function show(wanted) {
    if (wanted !== subject) {
      [subject, drawnAt] = [wanted, null];
      content.ariaBusy = "true"; // another subject's figures fade until this one's come
      problem.textContent = updated.textContent = "";
    }
    refresh();
  }

  async function refresh() {
    const mine = ++round;
    after(SLOW_MS, () => complain("The proxy is slow to answer. It may be frozen or overloaded."));
    try {
      const answer = await load(subject);
      if (mine !== round) return;
      keepingFocus(() => draw(answer));
      drawnAt = Date.now() / 1000;
      content.hidden = false;
      content.ariaBusy = null;
      problem.textContent = "";
      updated.textContent = `Updated ${exactClock(drawnAt)}`;
      after(answer.pending ? PENDING_MS : REFRESH_MS, refreshUnlessPaused);
    } catch (error) {
      if (mine !== round) return;
      complain(error.message);
      after(REFRESH_MS, refreshUnlessPaused);
    }
  }

  function refreshUnlessPaused() {
    if (page.hidden) return;
    const selection = getSelection();
    const isSelecting = String(selection) && selection.containsNode(content, true); // a redraw would lose it
    if (isSelecting && drawnAt) updated.textContent = `Paused since ${exactClock(drawnAt)}, while text is selected`;
    if (isSelecting || document.hidden) after(PAUSED_MS, refreshUnlessPaused);
    else refresh();
  }

  function complain(message) {
    content.hidden = !drawnAt;
    problem.textContent = drawnAt ? `${message} These figures are from ${exactClock(drawnAt)}.` : message;
  }

  function after(milliseconds, action) {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  }

  addEventListener("refused", () => {
    round++;
    clearTimeout(timer);
    subject = undefined;
    content.hidden = true;
    for (const part of content.querySelectorAll("table, dl, ul, .chart, .notice > span")) part.replaceChildren();
  });

  return { show, refresh };
}

function keepingFocus(draw) {
  const { id } = document.activeElement;
  draw();
  if (id && document.activeElement === document.body) byId(id)?.focus({ preventScroll: true });
}
