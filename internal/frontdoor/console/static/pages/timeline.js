// A sandbox's audit trail, newest first, with all the events of one command together.

import { button, poll } from "../actions.js";
import { call, list, send } from "../api.js";
import { fill, h, keyedList } from "../dom.js";
import { bytes, commandLine, duration, number, oneLine, words } from "../format.js";
import { badge, problem } from "../widgets.js";
import { commandForm } from "./command.js";

const eventsPerStep = 200;

/** @type {Record<string, string>} */
const killReasons = {
  TIMEOUT: "It ran past its timeout.",
  MEMORY: "It took more memory than the sandbox has.",
  PIDS: "It started more processes than the sandbox may have.",
  DISK: "It filled the workspace.",
  OUTPUT_LIMIT: "It printed more than the policy allows.",
  CANCELLED: "It was cancelled.",
  EXPIRED: "The sandbox reached the end of its life.",
  SERVICE_SHUTDOWN: "Its node shut down.",
};

/**
 * The events of one command, cell or process, oldest first, or else any one event.
 * @typedef {{id: string, events: AuditEvent[], isJob: boolean}} Moment
 */

/**
 * @param {HTMLElement} panel
 * @param {AbortSignal} signal
 * @param {Sandbox} sandbox
 */
export function timelineView(panel, signal, sandbox) {
  const [path, live] = [`sandboxes/${sandbox.id}`, sandbox.state !== "ended"];
  /** @type {Map<string, CommandReply>} */
  const outputs = new Map();
  const [entries, trouble] = [h("ol", { class: "timeline" }), problem()];
  const show = keyedList(entries, (/** @type {Moment} */ { id, events }) => `${id} ${events.length} ${outputs.has(id)}`, (moment) => {
    const first = /** @type {AuditEvent} */ (moment.events[0]);
    const clock = h("time", { datetime: first.at, title: new Date(first.at).toLocaleString() }, new Date(first.at).toLocaleTimeString("en", { hourCycle: "h23" }));
    return h("li", {}, clock, moment.isJob ? job(moment, outputs.get(moment.id), live ? path : null) : plain(first));
  });
  let most = eventsPerStep;
  const earlier = button("Show earlier", () => {
    most += eventsPerStep;
    return refresh();
  }, { class: "more", hidden: true });
  const refresh = poll(signal, 1500, trouble, async () => {
    /** @type {{items: AuditEvent[], more: boolean}} */
    const { items, more } = await list(`${path}/events?order=newest`, most, signal);
    show(gather(items.toReversed()).toReversed());
    earlier.hidden = !more;
  });
  fill(panel, live && commandForm(signal, sandbox, (result) => {
    outputs.set(result.command_id, result);
    return refresh();
  }), trouble, entries, earlier);
}

/** @param {AuditEvent[]} events Oldest first. */
function gather(events) {
  /** @type {Map<string, Moment>} */
  const moments = new Map();
  for (const event of events) {
    const details = event.details ?? {};
    const jobID = /^(command|cell|process)\.|^egress$/.test(event.type) ? (details.command_id ?? details.cell_id ?? details.process_id) : undefined;
    const id = jobID ?? event.id;
    const moment = moments.get(id) ?? { id, events: [], isJob: Boolean(jobID) };
    moment.events.push(event);
    moments.set(id, moment);
  }
  return [...moments.values()];
}

/** @param {AuditEvent} event */
function plain({ type, details }) {
  const { path, tool, destinations, reason, configuration_id, pool_hit, size_bytes } = details ?? {};
  const about = [path && oneLine(path), tool, destinations?.join(", "), reason, configuration_id, pool_hit && "from the pool", size_bytes !== undefined && bytes(size_bytes)];
  return h("p", {}, h("span", {}, words(type)), " ", h("span", { class: "hint" }, about.filter(Boolean).join(" · ")));
}

/**
 * @param {Moment} moment
 * @param {CommandReply | undefined} result
 * @param {string | null} livePath The sandbox's, unless it has ended.
 */
function job({ id, events }, result, livePath) {
  const [start, end] = [".started", ".finished"].map((step) => events.find(({ type }) => type.endsWith(step)));
  const kind = (start ?? end)?.type.split(".")[0] ?? "command";
  const { argv, argv_truncated, code, terminal } = start?.details ?? {};
  const { killed_by, duration_ms } = end?.details ?? {};
  const [output, route] = [h("div"), livePath && `${livePath}/${kind === "process" ? "processes" : `${kind}s`}/${id}`];
  const reveal = button("Output", async () => fill(output, !output.hasChildNodes() && streams(await call("GET", route ?? ""))), { class: "quiet" });
  if (result) fill(output, streams(result));
  const kill = () => (kind === "process" ? send("DELETE", route ?? "") : send("POST", `${route}/cancel`));
  return h("div", { class: "card job" },
    h("div", { class: "row" },
      h("pre", { class: "source" }, (code ?? (argv ? commandLine(argv) : "Its start is earlier")) + (argv_truncated ? " …" : "")),
      kind !== "command" && badge(terminal ? "Terminal" : words(kind)),
      duration_ms !== undefined && h("span", { class: "hint" }, duration(duration_ms)),
      outcome(end, Boolean(livePath)),
      route && (end ? kind !== "process" && !result && reveal : start && button("Kill", kill, { class: "quiet" }))),
    killed_by && h("p", { class: "hint" }, killReasons[killed_by] ?? ""),
    output,
    changes(end?.details ?? {}),
    connections(events));
}

/**
 * @param {AuditEvent | undefined} end
 * @param {boolean} live
 */
function outcome(end, live) {
  if (!end) return live ? badge("Running", "warn") : badge("Ended with the sandbox");
  const { killed_by, exit_code } = end.details ?? {};
  if (killed_by) return badge(`Killed: ${killed_by}`, "bad");
  return typeof exit_code === "number" ? badge(`Exit ${exit_code}`, exit_code === 0 ? "good" : "warn") : badge("Failed", "bad");
}

/** @param {CommandReply} result */
function streams({ stdout, stderr }) {
  const stream = (/** @type {string} */ name, /** @type {string | undefined} */ text) =>
    text && h("pre", { class: `output ${name}`, tabindex: "0", role: "group", "aria-label": name }, text.replaceAll("\r\n", "\n"));
  return stdout || stderr ? [stream("stdout", stdout), stream("stderr", stderr)] : h("p", { class: "hint" }, "It printed nothing.");
}

/** @param {EventDetails} details */
function changes({ changes = [], files_changed = 0 }) {
  return files_changed > 0 && h("ul", { class: "effects", "aria-label": "Changed files" },
    changes.map(({ path, change }) => h("li", {}, badge(words(change), change === "CREATED" ? "good" : change === "DELETED" ? "bad" : ""), h("code", {}, oneLine(path)))),
    files_changed > changes.length && h("li", { class: "hint" }, `${number(files_changed - changes.length)} more files changed`));
}

/** @param {AuditEvent[]} events */
function connections(events) {
  /** @type {Map<string, {details: EventDetails, count: number}>} */
  const alike = new Map();
  for (const { type, details } of events) {
    const key = JSON.stringify([details?.host, details?.port, details?.reason]);
    if (type === "egress" && details) alike.set(key, { details, count: (alike.get(key)?.count ?? 0) + 1 });
  }
  return alike.size > 0 && h("ul", { class: "effects", "aria-label": "Egress decisions" }, [...alike.values()].map(({ details, count }) => h("li", {},
    badge(words(details.outcome ?? ""), details.outcome === "allowed" ? "good" : "bad"),
    h("code", {}, `${oneLine(details.host ?? "")}:${details.port}`),
    h("span", { class: "hint" }, words(details.reason ?? "") + (count > 1 ? `, ${number(count)} times` : "")))));
}
