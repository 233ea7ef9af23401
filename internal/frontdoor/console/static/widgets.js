// The pieces that several pages have.

import { button, poll } from "./actions.js";
import { list } from "./api.js";
import { fill, h, keyedList } from "./dom.js";
import { relative, shortID } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @param {string} title
 * @param {string} summary
 * @param {...Child} controls
 */
export function heading(title, summary, ...controls) {
  document.title = `${title} · Glovebox`;
  return h("div", { class: "heading" }, h("div", {}, h("h1", {}, title), h("p", {}, summary)), h("div", { class: "row" }, controls));
}

/**
 * @param {string} text
 * @param {"good" | "bad" | "warn" | ""} tone
 */
export function badge(text, tone = "") {
  return h("span", { class: `badge ${tone}` }, text);
}

/**
 * What a list says when it has nothing: why, and what to do next.
 * @param {string} title
 * @param {string} advice
 * @param {string} [example]
 */
export function empty(title, advice, example) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice), example && h("pre", {}, example));
}

export function problem() {
  return h("p", { class: "problem", role: "alert" });
}

/** @param {string} time */
export function when(time) {
  return h("time", { class: "relative", datetime: time, title: new Date(time).toLocaleString() }, relative(time));
}

export function refreshTimes() {
  for (const time of document.querySelectorAll("time.relative")) fill(time, relative(time.getAttribute("datetime") ?? ""));
}

/** @param {string | null} id */
export function sandboxLink(id) {
  return id && h("a", { class: "id", href: `#/sandboxes/${encodeURIComponent(id)}` }, shortID(id));
}

/**
 * Links to the views of one page.
 * @param {string} base
 * @param {Record<string, string>} names By the end of each link.
 * @param {string} current
 */
export function tabs(base, names, current) {
  const links = Object.entries(names).map(([end, name]) => h("a", { href: `${base}/${end}`, "aria-current": end === current && "page" }, name));
  return h("nav", { class: "tabs", "aria-label": "Views" }, links);
}

/** @param {[string, Child][]} pairs Those without a value are left out. */
export function facts(pairs) {
  return h("dl", { class: "facts" }, pairs.map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

/**
 * A list's element, and the function that fills it.
 * @template T
 * @typedef {{element: HTMLElement, show: (items: T[]) => void}} ListView
 */

/**
 * A table, which on a narrow screen becomes a card for each row.
 * @template T
 * @param {Record<string, (item: T) => Child | Child[]>} columns By their titles.
 * @param {(item: T) => string} keyOf
 * @returns {ListView<T>}
 */
export function table(columns, keyOf = (item) => JSON.stringify(item)) {
  const body = h("tbody");
  const head = h("tr", {}, Object.keys(columns).map((title) => h("th", { scope: "col", "data-label": title }, title)));
  const row = (/** @type {T} */ item) => h("tr", {}, Object.entries(columns).map(([title, cell]) => h("td", { "data-label": title }, cell(item))));
  return { element: h("div", { class: "card table" }, h("table", {}, h("thead", {}, head), body)), show: keyedList(body, keyOf, row) };
}

/**
 * Keeps a view in step with one of the API's lists.
 * @template T
 * @param {AbortSignal} signal
 * @param {{path: () => string, view: ListView<T>, ifEmpty: HTMLElement, step?: number, interval?: number}} options
 */
export function liveList(signal, { path, view, ifEmpty, step = 50, interval = 3000 }) {
  let most = step;
  const trouble = problem();
  const more = button("Show more", () => {
    most += step;
    return refresh();
  }, { class: "more" });
  view.element.hidden = ifEmpty.hidden = more.hidden = true;
  const refresh = poll(signal, interval, trouble, async () => {
    /** @type {{items: T[], more: boolean}} */
    const found = await list(path(), most, signal);
    view.show(found.items);
    view.element.hidden = found.items.length === 0;
    ifEmpty.hidden = !view.element.hidden;
    more.hidden = !found.more;
  });
  return { element: h("div", {}, trouble, view.element, ifEmpty, more), refresh };
}
