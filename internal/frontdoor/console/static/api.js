// Calls to the HTTP API. The credential lasts as long as the browser's tab.

const credentialKey = "glovebox.credential";

export const credential = {
  get: () => sessionStorage.getItem(credentialKey),
  set: (/** @type {string} */ value) => sessionStorage.setItem(credentialKey, value),
  forget: () => sessionStorage.removeItem(credentialKey),
};

export class APIError extends Error {
  /**
   * @param {number} status Zero if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @typedef {object} Options
 * @property {object} [json]
 * @property {Blob} [body]
 * @property {boolean} [lasting] The work goes on if the page is closed.
 * @property {AbortSignal} [signal]
 */

/**
 * @param {string} method
 * @param {string} path Under /v1, and already escaped.
 * @param {Options} options
 */
export async function send(method, path, { json, body, lasting, signal } = {}) {
  const headers = new Headers();
  if (credential.get()) headers.set("Authorization", `Bearer ${credential.get()}`);
  if (json) headers.set("Content-Type", "application/json");
  // Without a key, hanging up on a command cancels it.
  if (lasting) headers.set("Idempotency-Key", crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const response = await fetch(`../v1/${path}`, { method, headers, signal, body: json ? JSON.stringify(json) : body }).catch((error) => {
    throw signal?.aborted ? error : new APIError(0, "the server doesn't answer; check that it is running");
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  if (response.status === 401) dispatchEvent(new Event("unauthenticated"));
  throw new APIError(response.status, reply?.error?.message ?? `the server answered ${response.status}; try again`);
}

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export async function call(method, path, options) {
  return (await send(method, path, options)).json();
}

/**
 * Reads a list from its start, until it has so many items.
 * @template T
 * @param {string} path
 * @param {number} most
 * @param {AbortSignal} signal
 * @returns {Promise<{items: T[], more: boolean}>}
 */
export async function list(path, most, signal) {
  /** @type {T[]} */
  const items = [];
  for (let cursor = ""; ; ) {
    /** @type {Page<T>} */
    const page = await call("GET", `${path}${path.includes("?") ? "&" : "?"}limit=${Math.min(most - items.length, 1000)}${cursor}`, { signal });
    items.push(...page.items);
    if (!page.next_cursor || items.length >= most) return { items, more: Boolean(page.next_cursor) };
    cursor = `&cursor=${encodeURIComponent(page.next_cursor)}`;
  }
}

/**
 * Saves what a route returns, under the name that the server has sanitized.
 * @param {string} path
 */
export async function download(path) {
  const response = await send("GET", path);
  const disposition = response.headers.get("Content-Disposition") ?? "";
  const escaped = /filename\*=utf-8''([^;]+)/i.exec(disposition)?.[1];
  const plain = /filename=(?:"((?:[^"\\]|\\.)*)"|([^;]+))/.exec(disposition);
  const content = await response.blob().catch(() => {
    throw new APIError(0, "the download was cut short; try again");
  });
  const link = document.createElement("a");
  link.download = escaped ? decodeURIComponent(escaped) : (plain?.[1] ?? plain?.[2] ?? "download");
  // A blob has this page's origin, so it must never have a type that a browser would render.
  link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** @param {string} base64 */
export function decode(base64) {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}
