// Calls to /trim/api/, and the admin key that they need. The key lasts as long as a tab that holds it.

const KEY = "trimproxy-key";
const FORMER_KEY = "trimproxy-former-key"; // kept until a link's key has proved right
const GIVE_UP_MS = 35_000; // longer than the proxy gives a query

// A new tab starts with no key, so it asks the dashboard's other tabs.
const tabs = new BroadcastChannel(`trimproxy ${location.pathname}`);

export const isSignedIn = () => sessionStorage.getItem(KEY) !== null;
export const askOtherTabs = () => tabs.postMessage({ type: "ask" });

export function signIn(key) {
  const former = sessionStorage.getItem(FORMER_KEY) ?? sessionStorage.getItem(KEY);
  if (former !== null) sessionStorage.setItem(FORMER_KEY, former);
  sessionStorage.setItem(KEY, key.trim());
}

export function signOut() {
  tabs.postMessage({ type: "sign-out" });
  leave();
}

function leave() {
  sessionStorage.clear();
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
  if (key === sessionStorage.getItem(KEY)) {
    if (response.status === 401) dropKey();
    else if (response.ok) sessionStorage.removeItem(FORMER_KEY);
  }
  if (response.ok) return body;
  if (response.status === 401 && isSignedIn() && key !== sessionStorage.getItem(KEY)) return call(path, options);
  throw new Error(body?.error?.message ?? `The proxy answered ${response.status}.`);
}

// A wrong key in a link gives way to the one that the tab had before.
function dropKey() {
  const [wrong, former] = [KEY, FORMER_KEY].map((name) => sessionStorage.getItem(name));
  const hasOther = former !== null && former !== wrong;
  for (const name of [KEY, FORMER_KEY]) sessionStorage.removeItem(name);
  if (hasOther) signIn(former);
  dispatchEvent(new Event(hasOther ? "wrong-link" : "refused"));
}
