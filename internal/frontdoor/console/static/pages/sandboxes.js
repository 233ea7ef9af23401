import { form, poll } from "../actions.js";
import { call, list } from "../api.js";
import { fill, h, keyedList } from "../dom.js";
import { words } from "../format.js";
import { badge, empty, heading, liveList, sandboxLink, table, when } from "../widgets.js";
import { gauges } from "./usage.js";

/**
 * @param {HTMLElement} view
 * @param {AbortSignal} signal
 */
export function sandboxesPage(view, signal) {
  const filter = h("input", { type: "search", placeholder: "Label, as name=value", "aria-label": "Filter by label" });
  const [none, noMatch] = [
    empty("No sandbox is live", "Start one with the button above, or from a terminal.", "glovebox sandbox create"),
    empty("No live sandbox has that label", "Write the label whole, as name=value."),
  ];
  const ifEmpty = h("div", {}, none);
  const live = liveList(signal, {
    path: () => (filter.value.includes("=") ? `sandboxes?label=${encodeURIComponent(filter.value.trim())}` : "sandboxes"),
    view: cards(signal), ifEmpty, step: 20, interval: 2000,
  });
  filter.addEventListener("input", () => {
    fill(ifEmpty, filter.value.includes("=") ? noMatch : none);
    live.refresh();
  });
  fill(view,
    heading("Sandboxes", "What is running now, and how near each is to its limits.", filter, creator(signal)),
    live.element,
    h("h2", {}, "Recently ended"),
    ended(signal));
}

/** @param {AbortSignal} signal */
function creator(signal) {
  const choice = h("select", { "aria-label": "Configuration" }, h("option", {}, "default"));
  // Without the scope to list them, the default is still worth offering.
  list("configurations", 2100, signal).then(({ items }) => {
    for (const { id } of /** @type {Configuration[]} */ (items)) {
      if (id !== "default") choice.append(h("option", {}, id));
    }
  }, () => {});
  return form({ class: "row" }, async () => {
    /** @type {Sandbox} */
    const created = await call("POST", "sandboxes", { json: { configuration_id: choice.value } });
    if (!signal.aborted) location.hash = `#/sandboxes/${created.id}`;
  }, choice, h("button", { class: "primary" }, "New sandbox"));
}

/** @param {Sandbox} sandbox */
export function stateOf(sandbox) {
  if (sandbox.end_reason) return badge(`Ended: ${words(sandbox.end_reason).toLowerCase()}`, toneOfEnd(sandbox.end_reason));
  return badge(words(sandbox.state), sandbox.state === "running" ? "good" : "warn");
}

/** @param {string} reason */
function toneOfEnd(reason) {
  return ["lost", "failed", "escape_suspected"].includes(reason) ? "bad" : "";
}

/** @param {Sandbox} sandbox */
export function labelsOf(sandbox) {
  return Object.entries(sandbox.labels ?? {}).map(([name, value]) => h("span", { class: "label" }, `${name}=${value}`));
}

/**
 * @param {AbortSignal} signal
 * @returns {import("../widgets.js").ListView<Sandbox>}
 */
function cards(signal) {
  const element = h("ul", { class: "stack" });
  /** @type {WeakMap<Element, () => Promise<void>>} */
  const measures = new WeakMap();
  const show = keyedList(element, (/** @type {Sandbox} */ sandbox) => sandbox.id + sandbox.state, (sandbox) => {
    const use = gauges(sandbox, signal);
    const about = [sandbox.configuration_id, `owner ${sandbox.owner}`, sandbox.conversation_id && `conversation ${sandbox.conversation_id}`].filter(Boolean).join(" · ");
    const card = h("li", { class: "card sandbox" },
      h("div", { class: "row" }, sandboxLink(sandbox.id), stateOf(sandbox), h("span", { class: "hint" }, about), labelsOf(sandbox), h("span", { class: "hint last" }, when(sandbox.created_at))),
      use.element);
    if (sandbox.state === "running") {
      measures.set(card, use.measure);
      use.measure();
    }
    return card;
  });
  poll(signal, 2000, null, async () => {
    const inSight = [...element.children].filter((card) => card.getBoundingClientRect().bottom > 0 && card.getBoundingClientRect().top < innerHeight);
    await Promise.all(inSight.map((card) => measures.get(card)?.()));
  });
  return { element, show };
}

/** @param {AbortSignal} signal */
function ended(signal) {
  /** @type {import("../widgets.js").ListView<AuditEvent>} */
  const view = table({
    Sandbox: (event) => sandboxLink(event.sandbox_id),
    Reason: ({ details }) => badge(words(details?.reason ?? "unknown"), toneOfEnd(details?.reason ?? "")),
    Owner: (event) => event.owner,
    Ended: (event) => when(event.at),
  });
  const ifEmpty = h("p", { class: "hint" }, "None yet. A sandbox's timeline stays here after it has ended.");
  return liveList(signal, { path: () => "events?type=sandbox.ended&order=newest", view, ifEmpty, step: 5, interval: 5000 }).element;
}
