// A shell in the sandbox. It is a process like any other, so it outlives the page.

import { button, explain, notify, pause } from "../actions.js";
import { APIError, call, decode, send } from "../api.js";
import { fill, h } from "../dom.js";
import { empty } from "../widgets.js";
import { openEmulator } from "./emulator.js";

/**
 * @param {HTMLElement} panel
 * @param {AbortSignal} signal
 * @param {Sandbox} sandbox
 */
export async function terminalView(panel, signal, sandbox) {
  if (!sandbox.resolved_configuration.policy.process.background) {
    return fill(panel, empty("This sandbox's policy allows no terminal",
      "Commands still run, from the timeline. For a terminal, start a sandbox from a configuration that allows background processes.",
      "glovebox sandbox create --configuration interactive"));
  }
  const processes = `sandboxes/${sandbox.id}/processes`;
  // Only this tab's own, so that two people never type into one shell.
  const memory = `glovebox.terminal.${sandbox.id}`;

  /** @param {string} note */
  function offer(note) {
    const open = button("Open a shell", () => attach(null), { class: "primary" });
    const invitation = empty(note, "It has the sandbox's files and limits, and no network. While it is open, a command that needs an approval can't run.");
    invitation.append(open);
    fill(panel, invitation);
    return open;
  }

  /** @param {string | null} id */
  async function attach(id) {
    const [screen, over] = [h("div", { class: "screen" }), new AbortController()];
    const attached = AbortSignal.any([signal, over.signal]);
    const close = button("Close the shell", () => send("DELETE", `${processes}/${id}`));
    // The terminal takes Tab, so nothing after it could be reached.
    fill(panel, h("div", { class: "row" }, h("span", { class: "hint" }, "Shift+Tab leaves the terminal."), h("span", { class: "last" }, close)), screen);
    const emulator = openEmulator(screen, attached);
    try {
      id ??= /** @type {ProcessInfo} */ (await call("POST", processes, { json: { terminal: { columns: emulator.cols, rows: emulator.rows }, tag: "console" } })).process_id;
      sessionStorage.setItem(memory, id);
      await relay(emulator, `${processes}/${id}`, attached);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof APIError && error.status === 404)) notify(explain(error), true);
    }
    over.abort();
    sessionStorage.removeItem(memory);
    offer("The shell has ended").focus();
  }

  const remembered = sessionStorage.getItem(memory);
  if (remembered) attach(remembered);
  else offer("No shell is open");
}

/**
 * Carries keys and output until the process ends.
 * @param {ReturnType<typeof openEmulator>} emulator
 * @param {string} process Its path.
 * @param {AbortSignal} signal
 */
async function relay(emulator, process, signal) {
  let [typed, sending] = ["", Promise.resolve()];
  // One request at a time keeps the order.
  const inTurn = (/** @type {() => unknown} */ request) => {
    sending = sending.then(request).then(() => {}, (error) => {
      if (error instanceof APIError && error.status !== 409) notify(explain(error), true);
    });
  };
  const resize = () => inTurn(() => send("POST", `${process}/resize`, { json: { columns: emulator.cols, rows: emulator.rows }, signal }));
  // Old output may hold questions for a terminal, whose answers would now be typed at the prompt.
  let caughtUp = false;
  emulator.onData((keys) => {
    if (caughtUp) typed += keys;
    inTurn(() => {
      const text = typed;
      typed = "";
      return text && send("POST", `${process}/input`, { json: { text }, signal });
    });
  });
  emulator.onResize(resize);
  resize();
  for (let offset = 0; ; ) {
    try {
      /** @type {ProcessOutput} */
      const output = await call("GET", `${process}/output?offset=${offset}&wait_seconds=${caughtUp ? 30 : 0}`, { signal });
      for (const { text, base64 } of output.chunks) emulator.write(base64 ? decode(base64) : new TextEncoder().encode(text));
      // The next read waits for the screen, so that a flood of output can't fill the browser's memory.
      await new Promise((resolve) => emulator.write("", () => resolve(null)));
      if (output.complete) return;
      if (!caughtUp) emulator.focus();
      [offset, caughtUp] = [output.next_offset, true];
    } catch (error) {
      if (!(error instanceof APIError) || (error.status !== 0 && error.status < 500)) throw error;
      await pause(1000);
    }
  }
}
