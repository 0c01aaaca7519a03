// Calls to /trim/api/. The admin key lasts as long as the tab.

const KEY = "trimproxy-key";

export const isSignedIn = () => sessionStorage.getItem(KEY) !== null;
export const signIn = (key) => sessionStorage.setItem(KEY, key.trim());
export const signOut = () => sessionStorage.removeItem(KEY);

export const get = (path, query) => call(`${path}?${new URLSearchParams({ ...query, wait: 0 })}`, {});
export const post = (path, body) => call(path, { method: "POST", body: JSON.stringify(body) });

async function call(path, options) {
  let response;
  try {
    // A header is bytes: each character here stands for one byte of the key's UTF-8.
    const key = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(KEY)));
    const headers = { authorization: `Bearer ${key}`, "content-type": "application/json" };
    response = await fetch(`api/${path}`, { ...options, headers });
  } catch {
    throw new Error("The proxy does not answer. Check that it is still running.");
  }
  if (response.ok) return response.json();
  if (response.status === 401) dispatchEvent(new Event("refused"));
  const body = await response.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The proxy answered ${response.status}.`);
}
