// How the console does things: on a press or on a timer, and what it says when they fail.

import { byID, fill, h } from "./dom.js";
import { sentence } from "./format.js";

/** @param {unknown} error */
export function explain(error) {
  return sentence(error instanceof Error ? error.message : String(error)).replace(/\.?$/, ".");
}

/**
 * Shows a message. That of a failure stays until it is dismissed, or the page is left.
 * @param {string} message
 * @param {boolean} failed
 */
export function notify(message, failed = false) {
  const notice = h("div", { class: failed ? "notice bad" : "notice", role: failed ? "alert" : "status" }, h("span", {}, message));
  if (failed) notice.append(button("Dismiss", () => notice.remove(), { class: "quiet" }));
  else setTimeout(() => notice.remove(), 5000);
  fill(byID("notices"), notice);
}

/**
 * Runs an action, unless the control's last one is still under way. The control
 * is never disabled, which would take the keyboard's focus from it.
 * @param {HTMLElement} control
 * @param {() => unknown} action
 */
export async function attempt(control, action) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    if (!(error instanceof DOMException && error.name === "AbortError")) notify(explain(error), true);
  } finally {
    control.ariaBusy = null;
  }
}

/**
 * @param {string} label
 * @param {() => unknown} action
 * @param {Record<string, string | boolean>} attributes
 */
export function button(label, action, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, label);
  // By the second half of a double click, another row's button may be under the pointer.
  element.addEventListener("click", (event) => event.detail < 2 && attempt(element, action));
  return element;
}

/**
 * @param {Record<string, string | boolean>} attributes
 * @param {() => unknown} action
 * @param {...import("./dom.js").Child} children
 */
export function form(attributes, action, ...children) {
  const element = h("form", attributes, ...children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(element, action);
  });
  return element;
}

/**
 * Shows a dialog, and resolves to the value that it is closed with.
 * @param {string} title
 * @param {(close: (value: string) => void) => import("./dom.js").Child[]} content
 * @returns {Promise<string>}
 */
export function dialog(title, content) {
  const element = h("dialog", { "aria-label": title });
  fill(element, h("h2", {}, title), content((value) => element.close(value)));
  byID("view").append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.addEventListener("close", () => {
      element.remove();
      resolve(element.returnValue);
    });
  });
}

/**
 * Asks before something that can't be undone.
 * @param {string} question
 * @param {string} consequence
 * @param {string} verb
 */
export async function confirmed(question, consequence, verb) {
  const answer = await dialog(question, (close) => [
    h("p", {}, consequence),
    h("div", { class: "row end" }, button("Cancel", () => close("")), button(verb, () => close("yes"), { class: "danger" })),
  ]);
  return answer === "yes";
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Refreshes something now, and then at an interval while the page is in sight. While
 * that fails, the problem element says why. The function that it returns refreshes at once.
 * @param {AbortSignal} signal
 * @param {number} interval In milliseconds.
 * @param {HTMLElement | null} problem
 * @param {() => Promise<void>} refresh
 */
export function poll(signal, interval, problem, refresh) {
  let last = Promise.resolve();
  // In turn, so that an old answer never replaces a newer one.
  const now = () => (last = last.then(refresh).then(() => "", explain).then((message) => {
    if (problem && !signal.aborted && problem.textContent !== message) fill(problem, message);
  }));
  (async () => {
    for (let first = true; !signal.aborted; first = false) {
      if (first || !document.hidden) await now();
      await pause(interval);
    }
  })();
  return now;
}
