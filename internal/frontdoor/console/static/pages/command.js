// The form that runs a command.

import { form, notify, pause } from "../actions.js";
import { APIError, call } from "../api.js";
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

  /**
   * The wait for a person outlasts a restart of the server.
   * @param {string} id
   * @param {number} seconds
   * @returns {Promise<Approval>}
   */
  async function read(id, seconds) {
    for (;;) {
      try {
        return await call("GET", `approvals/${id}?wait_seconds=${seconds}`, { signal });
      } catch (error) {
        if (!(error instanceof APIError) || (error.status > 0 && error.status < 500)) throw error;
        await pause(2000);
      }
    }
  }

  /** @param {string} id */
  async function decision(id) {
    try {
      let approval = await read(id, 0);
      fill(waiting, approvalCard(approval), h("p", { class: "hint" }, "Stay on this page: it runs the command once that is approved."));
      while (approval.state === "pending") approval = await read(id, 60);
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
