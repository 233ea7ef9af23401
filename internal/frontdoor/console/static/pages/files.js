// A sandbox's workspace. Reading it counts as a use, so it is refreshed only when asked.

import { attempt, button, confirmed, dialog, explain, notify } from "../actions.js";
import { APIError, call, decode, download, send } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, number, oneLine } from "../format.js";
import { badge, empty, problem, table, when } from "../widgets.js";

const mostEntries = 1000;
const mostPreviewBytes = 256 << 10;

/**
 * A path is bytes, and need not be UTF-8. Here it is kept escaped, as in a URL.
 * @param {Entry} entry
 */
function escapedPath({ path, path_base64 }) {
  const raw = path_base64 ? decode(path_base64) : new TextEncoder().encode(path);
  return [...raw].map((byte) => (/[\w./-]/.test(String.fromCharCode(byte)) ? String.fromCharCode(byte) : `%${byte.toString(16).padStart(2, "0")}`)).join("");
}

/** @param {string} escaped */
function readable(escaped) {
  try {
    return oneLine(decodeURIComponent(escaped));
  } catch {
    return escaped;
  }
}

/** @param {Entry} entry */
function nameOf(entry) {
  return oneLine(entry.path.slice(entry.path.lastIndexOf("/") + 1));
}

/**
 * @param {HTMLElement} panel
 * @param {AbortSignal} signal
 * @param {Sandbox} sandbox
 * @param {string[]} parts Those of the directory's path, from the page's address.
 */
export function filesView(panel, signal, sandbox, parts) {
  const [base, page] = [`sandboxes/${sandbox.id}`, `#/sandboxes/${sandbox.id}/files`];
  // Anyone may have written the address, so nothing in it may end the query's value.
  const directory = parts.filter(Boolean).map((part) => part.replace(/[^\w.%-]/gu, encodeURIComponent));
  const file = (/** @type {Entry} */ entry) => `${base}/files?path=${escapedPath(entry)}`;
  const [trouble, note] = [problem(), h("p", { class: "hint" })];
  const ifEmpty = empty("This directory is empty", "Upload a file, or run a command that writes one.");

  /** @param {Entry} entry */
  async function remove(entry) {
    if (!(await confirmed(`Delete ${nameOf(entry)}?`, entry.kind === "directory" ? "All that it holds goes too." : "This can't be undone.", "Delete"))) return;
    await send("DELETE", file(entry));
    await refresh();
  }

  /** @param {Entry} entry */
  async function keep(entry) {
    await send("POST", `${base}/exports`, { json: { path: entry.path } });
    notify(`${nameOf(entry)} is now an artifact, and outlives this sandbox.`);
  }

  /** @type {import("../widgets.js").ListView<Entry>} */
  const listing = table({
    Name: (entry) => {
      if (entry.kind === "directory") return h("a", { class: "name", href: `${page}/${escapedPath(entry)}` }, `${nameOf(entry)}/`);
      return entry.kind === "file" ? button(nameOf(entry), () => preview(entry, file(entry)), { class: "link name" }) : [h("span", { class: "name" }, nameOf(entry)), " ", badge(entry.kind)];
    },
    Size: (entry) => entry.kind === "file" && bytes(entry.size_bytes),
    Modified: (entry) => when(entry.modified_at),
    Actions: (entry) => {
      const action = (/** @type {string} */ verb, /** @type {() => unknown} */ act) => button(verb, act, { class: "quiet", "aria-label": `${verb} ${nameOf(entry)}` });
      return [
        entry.kind === "file" && action("Download", () => download(file(entry))),
        entry.kind === "file" && !entry.path_base64 && action("Export", () => keep(entry)),
        action("Delete", () => remove(entry)),
      ];
    },
  });

  async function refresh() {
    try {
      /** @type {{items: Entry[], truncated: boolean}} */
      const { items, truncated } = await call("GET", `${base}/entries?limit=${mostEntries}&path=${directory.join("/") || "."}`, { signal });
      listing.show(items.toSorted((a, b) => Number(b.kind === "directory") - Number(a.kind === "directory")));
      [listing.element.hidden, ifEmpty.hidden] = [items.length === 0, items.length > 0];
      fill(note, truncated && `Only ${number(mostEntries)} entries are shown. A command can list the rest.`);
      fill(trouble);
    } catch (error) {
      fill(trouble, explain(error));
    }
  }

  const chooser = h("input", { type: "file", multiple: true, hidden: true });
  const upload = button("Upload", () => chooser.click());
  chooser.addEventListener("change", () => attempt(upload, async () => {
    const chosen = [...(chooser.files ?? [])];
    chooser.value = "";
    for (const body of chosen) {
      const path = [...directory, encodeURIComponent(body.name)].join("/");
      const taken = await send("GET", `${base}/entries?limit=1&path=${path}`).then(() => true, (error) => {
        if (error instanceof APIError && error.status === 404) return false;
        throw error;
      });
      if (taken && !(await confirmed(`Replace ${oneLine(body.name)}?`, "The workspace has something of that name.", "Replace"))) continue;
      await send("PUT", `${base}/files?path=${path}`, { body });
      await refresh();
    }
  }));

  const crumbs = ["workspace", ...directory].map((part, depth) => h("a", { href: [page, ...directory.slice(0, depth)].join("/") }, readable(part)));
  listing.element.hidden = ifEmpty.hidden = true;
  fill(panel,
    h("div", { class: "row" }, h("nav", { class: "crumbs", "aria-label": "Directory" }, crumbs), h("span", { class: "row last" }, button("Refresh", refresh), upload, chooser)),
    trouble, listing.element, ifEmpty, note);
  refresh();
}

/**
 * A file may have grown since it was listed.
 * @param {Response} response
 */
async function beginning({ body }) {
  const [reader, kept] = [body?.getReader(), new Uint8Array(mostPreviewBytes)];
  let length = 0;
  while (length < kept.length) {
    const chunk = (await reader?.read())?.value?.subarray(0, kept.length - length);
    if (!chunk) break;
    kept.set(chunk, length);
    length += chunk.length;
  }
  await reader?.cancel();
  return new TextDecoder().decode(kept.subarray(0, length));
}

/**
 * @param {Entry} entry
 * @param {string} route
 */
async function preview(entry, route) {
  /** @type {HTMLElement} */
  let content = h("p", {}, `It is over ${bytes(mostPreviewBytes)}. Download it to see it.`);
  if (entry.size_bytes <= mostPreviewBytes) {
    const text = await beginning(await send("GET", route));
    content = text.includes("\0") ? h("p", {}, "It is not text. Download it to see it.") : h("pre", { class: "output", tabindex: "0" }, text.replaceAll("\r\n", "\n") || " ");
  }
  await dialog(nameOf(entry), (close) => [content, h("div", { class: "row end" }, button("Download", () => download(route)), button("Close", () => close("")))]);
}
