// One sandbox: what it is and what it uses, above one of its views.

import { button, confirmed, poll } from "../actions.js";
import { call, send } from "../api.js";
import { fill, h } from "../dom.js";
import { duration, shortID } from "../format.js";
import { empty, facts, heading, problem, tabs, when } from "../widgets.js";
import { networkOf } from "./catalog.js";
import { filesView } from "./files.js";
import { labelsOf, stateOf } from "./sandboxes.js";
import { timelineView } from "./timeline.js";
import { gauges } from "./usage.js";

/**
 * @param {HTMLElement} view
 * @param {AbortSignal} signal
 * @param {string} id
 * @param {string} tab
 * @param {...string} rest
 */
export async function sandboxPage(view, signal, id, tab = "timeline", ...rest) {
  const read = () => /** @type {Promise<Sandbox>} */ (call("GET", `sandboxes/${encodeURIComponent(id)}`, { signal }));
  const sandbox = await read();
  const live = sandbox.state !== "ended";
  const [use, trouble, panel] = [gauges(sandbox, signal), problem(), h("div")];
  const reload = () => signal.aborted || dispatchEvent(new HashChangeEvent("hashchange"));
  const destroy = button("Destroy", async () => {
    if (!(await confirmed("Destroy this sandbox?", "All that runs in it is killed, and its workspace is deleted. Its artifacts and its timeline stay.", "Destroy"))) return;
    await send("DELETE", `sandboxes/${sandbox.id}`);
    reload();
  }, { class: "danger" });
  fill(view,
    heading(`Sandbox ${shortID(sandbox.id)}`, sandbox.id, labelsOf(sandbox).length > 0 && h("span", { class: "row" }, labelsOf(sandbox)), stateOf(sandbox), live && destroy),
    trouble,
    h("div", { class: "card" }, live && use.element, about(sandbox)),
    tabs(`#/sandboxes/${sandbox.id}`, { timeline: "Timeline", terminal: "Terminal", files: "Files" }, tab),
    panel);
  if (live) {
    poll(signal, 2000, trouble, async () => {
      if ((await read()).state === sandbox.state) await use.measure();
      else reload();
    });
  }
  if (tab !== "terminal" && tab !== "files") timelineView(panel, signal, sandbox);
  else if (!live) fill(panel, empty("This sandbox has ended", "Its timeline says what it did, and its exports are among the artifacts."));
  else if (tab === "files") filesView(panel, signal, sandbox, rest);
  // The emulator is most of the console's weight, so it is fetched only when it is wanted.
  else await (await import("./terminal.js")).terminalView(panel, signal, sandbox);
}

/** @param {Sandbox} sandbox */
function about(sandbox) {
  const { class: machine, policy } = sandbox.resolved_configuration;
  return facts([
    ["Configuration", sandbox.configuration_id],
    ["Image", `${machine.image} on ${machine.mechanism}`],
    ["Network", networkOf(policy)],
    ["Owner", sandbox.owner],
    ["Conversation", sandbox.conversation_id],
    ["Each command", `Up to ${duration(machine.limits.wall_clock_seconds * 1000)}`],
    ["Started", when(sandbox.created_at)],
    sandbox.ended_at ? ["Ended", when(sandbox.ended_at)] : ["Ends", h("span", {}, when(sandbox.expires_at), `, or ${sandbox.idle_timeout} idle`)],
  ]);
}
