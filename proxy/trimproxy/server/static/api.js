// Calls to /trim/api/, and the admin key that they need. The key lasts as long as a tab that holds it.

const KEY = "trimproxy-key";
const GIVE_UP_MS = 35_000; // longer than the proxy gives a query

// A new tab starts with no key, so it asks the dashboard's other tabs.
const tabs = new BroadcastChannel(`trimproxy ${location.pathname}`);

export const isSignedIn = () => sessionStorage.getItem(KEY) !== null;
export const signIn = (key) => sessionStorage.setItem(KEY, key.trim());
export const askOtherTabs = () => tabs.postMessage({ type: "ask" });

export function signOut() {
  tabs.postMessage({ type: "sign-out" });
  leave();
}

function leave() {
  sessionStorage.removeItem(KEY);
  location.reload(); // forgets the figures too
}

tabs.onmessage = ({ data: { type, key } }) => {
  if (type === "sign-out") leave();
  else if (type === "ask" && isSignedIn()) tabs.postMessage({ type: "key", key: sessionStorage.getItem(KEY) });
  else if (type === "key" && !isSignedIn()) {
    signIn(key);
    dispatchEvent(new Event("signed-in"));
  }
};

export const get = (path, query) => call(`${path}?${new URLSearchParams({ ...query, wait: 0 })}`, {});
export const post = (path, body) => call(path, { method: "POST", body: JSON.stringify(body) });

async function call(path, options) {
  const key = sessionStorage.getItem(KEY);
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), GIVE_UP_MS);
  let response, body;
  try {
    // A header is bytes: each character here stands for one byte of the key's UTF-8.
    const bearer = String.fromCharCode(...new TextEncoder().encode(key));
    const headers = { authorization: `Bearer ${bearer}`, "content-type": "application/json" };
    response = await fetch(`api/${path}`, { ...options, headers, signal: patience.signal });
    body = await (response.ok ? response.json() : response.json().catch(() => null));
  } catch {
    throw new Error("The proxy does not answer. Check that it is still running.");
  } finally {
    clearTimeout(timer);
  }
  if (response.ok) return body;
  if (response.status === 401 && key === sessionStorage.getItem(KEY)) {
    sessionStorage.removeItem(KEY);
    dispatchEvent(new Event("refused"));
  }
  throw new Error(body?.error?.message ?? `The proxy answered ${response.status}.`);
}
