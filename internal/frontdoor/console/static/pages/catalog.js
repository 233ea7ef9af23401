import { button, dialog } from "../actions.js";
import { fill, h } from "../dom.js";
import { bytes, cores, number, words } from "../format.js";
import { badge, empty, heading, liveList, table, tabs } from "../widgets.js";

/** @param {Policy} policy */
export function networkOf({ network: { access, destinations = [] } }) {
  if (access === "deny" || destinations.length === 0) return "None";
  const named = destinations.slice(0, 3).join(", ") + (destinations.length > 3 ? ` and ${destinations.length - 3} more` : "");
  return access === "approval" ? `${named}, with approval` : named;
}

/**
 * A name that opens the whole record.
 * @param {string} name
 * @param {{built_in?: boolean}} record
 */
function named(name, record) {
  const show = () => dialog(name, (close) => [
    h("pre", { class: "output", tabindex: "0" }, JSON.stringify(record, null, 2)),
    h("div", { class: "row end" }, button("Close", () => close(""))),
  ]);
  return [button(name, show, { class: "link name" }), " ", record.built_in && badge("Built in")];
}

/** @type {Record<string, () => import("../widgets.js").ListView<never>>} */
const kinds = {
  configurations: () => table(/** @type {Record<string, (item: Configuration) => any>} */ ({
    Name: (item) => named(item.id, item),
    Class: (item) => item.class,
    Policy: (item) => item.policy,
    "Idle timeout": (item) => item.idle_timeout,
    Lifetime: (item) => item.maximum_lifetime,
  })),
  classes: () => table(/** @type {Record<string, (item: SandboxClass) => any>} */ ({
    Name: (item) => named(`${item.name}@${item.revision}`, item),
    Image: (item) => `${item.image} on ${item.mechanism}`,
    CPU: (item) => cores(item.limits.cpu_millicores),
    Memory: (item) => bytes(item.limits.memory_bytes),
    Processes: (item) => number(item.limits.pids_max),
    Workspace: (item) => `${bytes(item.limits.workspace_bytes)}, ${item.workspace}`,
  })),
  policies: () => table(/** @type {Record<string, (item: Policy) => any>} */ ({
    Name: (item) => named(`${item.name}@${item.revision}`, item),
    Network: networkOf,
    "Background processes": (item) => (item.process.background ? "Allowed" : "No"),
    Output: (item) => bytes(item.output.maximum_bytes),
  })),
  images: () => table(/** @type {Record<string, (item: SandboxImage) => any>} */ ({
    Name: (item) => h("span", { class: "name" }, item.name || "unnamed"),
    Digest: (item) => h("code", { title: item.digest }, item.digest.slice(0, 19)),
    Size: (item) => bytes(item.size_bytes),
    "Belongs to": (item) => (item.shared ? "The operator" : "This tenant"),
  })),
};

/**
 * @param {HTMLElement} view
 * @param {AbortSignal} signal
 * @param {string} kind
 */
export function catalogPage(view, signal, kind = "configurations") {
  const makeView = Object.hasOwn(kinds, kind) && kinds[kind];
  if (!makeView) throw new Error("the catalog has no such part; choose Catalog above");
  const ifEmpty = kind === "images"
    ? empty("There are no images", "Without one, a sandbox sees this machine's /usr, read-only.", "glovebox image pull python:3.13-slim")
    : empty(`There are no ${kind}`, "Write some in a file, and apply it.", "glovebox apply -f catalog.yaml");
  fill(view,
    heading("Catalog", "A configuration pairs a class, the machine, with a policy, its rules. Change them with glovebox apply."),
    tabs("#/catalog", Object.fromEntries(Object.keys(kinds).map((name) => [name, words(name)])), kind),
    liveList(signal, { path: () => kind, view: makeView(), ifEmpty, interval: 10_000 }).element);
}
