// The form that runs a command.

import { form, notify } from "../actions.js";
import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { approvalCard } from "./approvals.js";

/**
 * @param {AbortSignal} signal
 * @param {Sandbox} sandbox
 * @param {(result: CommandReply) => unknown} onResult
 */
export function commandForm(signal, sandbox, onResult) {
  const source = h("input", { class: "source", "aria-label": "Shell command", placeholder: "A shell command, such as ls -l", required: true, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  const [network, waiting] = [h("input", { type: "checkbox" }), h("div")];
  const post = (/** @type {object} */ json) => /** @type {Promise<CommandReply>} */ (call("POST", `sandboxes/${sandbox.id}/commands`, { json, signal, lasting: true }));

  /** @param {string} id */
  async function decision(id) {
    const read = (/** @type {number} */ seconds) => /** @type {Promise<Approval>} */ (call("GET", `approvals/${id}?wait_seconds=${seconds}`, { signal }));
    try {
      let approval = await read(0);
      fill(waiting, approvalCard(approval));
      while (approval.state === "pending") approval = await read(60);
      return approval.state;
    } finally {
      fill(waiting);
      source.focus();
    }
  }

  async function run() {
    const request = { shell: source.value, network: network.checked };
    let reply = await post(request);
    if (reply.approval_id) {
      const state = await decision(reply.approval_id);
      if (state !== "approved") return notify(`The command did not run: its approval was ${state}.`);
      reply = await post({ ...request, approval_id: reply.approval_id });
    }
    if (source.value === request.shell) source.value = "";
    await onResult(reply);
  }

  const mayAsk = sandbox.resolved_configuration.policy.network.access !== "deny";
  return h("div", { class: "stack" },
    form({ class: "row" }, run, source, mayAsk && h("label", { class: "row" }, network, "Network"), h("button", { class: "primary" }, "Run")),
    waiting);
}
