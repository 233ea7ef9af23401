// A sandbox's use of each of its limits.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, cores, number } from "../format.js";

/**
 * @param {string} name
 * @param {number} limit
 * @param {(figure: number) => string} format
 */
function gauge(name, limit, format) {
  const [level, used] = [h("div"), h("b", {}, "–")];
  return {
    element: h("div", { class: "gauge" }, h("span", { class: "name" }, name), h("span", { class: "figure" }, used, h("span", {}, ` of ${format(limit)}`)), h("div", { class: "level" }, level)),
    /** @param {number | undefined} figure */
    show(figure) {
      const share = Math.min((figure ?? 0) / limit, 1);
      level.style.width = `${100 * share}%`;
      level.classList.toggle("bad", share >= 0.8);
      fill(used, figure === undefined ? "–" : format(figure).replace(/ cores?$/, ""));
    },
  };
}

/**
 * Returns a gauge for each limit, and a function that takes a new reading.
 * @param {Sandbox} sandbox
 * @param {AbortSignal} signal
 */
export function gauges(sandbox, signal) {
  const limits = sandbox.resolved_configuration.class.limits;
  const all = {
    cpu: gauge("CPU", limits.cpu_millicores, cores),
    memory: gauge("Memory", limits.memory_bytes, bytes),
    pids: gauge("Processes", limits.pids_max, number),
    workspace: gauge("Workspace", limits.workspace_bytes, bytes),
    inodes: gauge("Files", limits.inodes_max, number),
    temporary: gauge("/tmp", limits.temporary_bytes, bytes),
  };
  /** @type {Usage | undefined} */
  let last;
  async function measure() {
    // One that is too busy to answer, or has just ended, shows dashes.
    const now = /** @type {Usage | undefined} */ (await call("GET", `sandboxes/${sandbox.id}/usage`, { signal }).catch(() => undefined));
    const elapsed = now && last && Date.parse(now.measured_at) - Date.parse(last.measured_at);
    all.cpu.show(now && last && elapsed ? (1000 * Math.max(now.cpu_time_ms - last.cpu_time_ms, 0)) / elapsed : undefined);
    all.memory.show(now?.memory_bytes);
    all.pids.show(now?.pids);
    all.workspace.show(now?.workspace_bytes);
    all.inodes.show(now?.inodes);
    all.temporary.show(now?.temporary_bytes);
    last = now;
  }
  return { element: h("div", { class: "gauges" }, Object.values(all).map(({ element }) => element)), measure };
}
