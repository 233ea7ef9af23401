import { button, notify } from "../actions.js";
import { send } from "../api.js";
import { fill, h, keyedList } from "../dom.js";
import { commandLine, words } from "../format.js";
import { badge, empty, facts, heading, liveList, sandboxLink, tabs, when } from "../widgets.js";

const states = { pending: "Pending", approved: "Approved", denied: "Denied", expired: "Expired", cancelled: "Cancelled" };
const millisecondsToNotice = 1000;

/**
 * @param {HTMLElement} view
 * @param {AbortSignal} signal
 * @param {string} state
 */
export function approvalsPage(view, signal, state = "pending") {
  const element = h("div", { class: "stack" });
  if (state === "pending") guardAgainstShifts(element);
  const all = liveList(signal, {
    path: () => `approvals?state=${encodeURIComponent(state)}&order=${state === "pending" ? "oldest" : "newest"}`, interval: 2000,
    view: { element, show: keyedList(element, (/** @type {Approval} */ approval) => approval.id, approvalCard) },
    ifEmpty: state === "pending"
      ? empty("Nothing is waiting for you", "Under this setting, or a policy like it, a command that asks for the network waits here for a person.", "network: {access: approval}")
      : empty(`No call has been ${state}`, "Each owner's last 1,000 stay here, for as long as the audit trail."),
  });
  addEventListener("decided", all.refresh, { signal });
  fill(view, heading("Approvals", "An approval covers one call, once. It can send anything in its workspace to these destinations."), tabs("#/approvals", states, state), all.element);
}

/**
 * A caller can withdraw one call, and so slide another under a pointer that is about to click.
 * @param {HTMLElement} cards
 */
function guardAgainstShifts(cards) {
  let shiftedAt = -Infinity;
  new MutationObserver((changes) => {
    if (changes.some(({ removedNodes }) => removedNodes.length > 0)) shiftedAt = performance.now();
  }).observe(cards, { childList: true });
  cards.addEventListener("click", (event) => {
    const byPointer = event.detail > 0 && event.target instanceof HTMLButtonElement;
    if (!byPointer || performance.now() - shiftedAt > millisecondsToNotice) return;
    event.stopPropagation();
    notify("The list has just moved, so nothing was decided. Look again.");
  }, { capture: true });
}

/** @param {Approval} approval */
export function approvalCard(approval) {
  const { command, ...rest } = approval.arguments;
  const reason = h("input", { "aria-label": "Reason", placeholder: "A reason for the caller (optional)", maxlength: "250" });
  const decide = (/** @type {string} */ verb, /** @type {string} */ outcome) => async () => {
    await send("POST", `approvals/${approval.id}/${verb}`, { json: { reason: reason.value } });
    notify(outcome);
    dispatchEvent(new Event("decided"));
  };
  const pending = approval.state === "pending";
  // Every argument is shown, whatever the tool.
  const others = Object.entries(Array.isArray(command) ? rest : approval.arguments);
  return h("section", { class: "card approval", "aria-label": `A call of ${approval.tool}` },
    h("div", { class: "row" },
      h("h2", {}, approval.destinations.length > 0 ? `Reach ${approval.destinations.join(", ")}` : `Call ${approval.tool}`),
      approval.reasons.map((why) => badge(words(why), "warn"))),
    Array.isArray(command) && h("pre", { class: "output whole" }, commandLine(command.map(String))),
    facts([
      ["Asked by", approval.owner],
      ["Tool", approval.tool],
      ["Sandbox", sandboxLink(approval.sandbox_id)],
      ...others.map(([name, value]) => /** @type {[string, Node]} */ ([words(name), h("code", {}, JSON.stringify(value))])),
      ["Asked", when(approval.created_at)],
      ["Expires", pending && when(approval.expires_at)],
      ["Decided by", approval.decided_by],
      ["Reason", approval.decision_reason],
    ]),
    pending && h("div", { class: "row" }, reason,
      button("Deny", decide("deny", "The call is denied."), { class: "danger" }),
      button("Approve", decide("approve", "The call is approved, once."), { class: "primary" })));
}
