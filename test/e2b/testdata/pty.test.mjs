import assert from "node:assert/strict";
import { test } from "node:test";
import { create, eventually, fails } from "./helpers.mjs";

const sandbox = await create(null, { template: "small" });
const { pty } = sandbox;

function screen() {
  let text = "";
  return {
    onData: (bytes) => void (text += new TextDecoder().decode(bytes)),
    shows: (pattern) => eventually(() => pattern.test(text), () => `${pattern} in ${JSON.stringify(text)}`),
  };
}

const type = (pid, text) => pty.sendInput(pid, new TextEncoder().encode(text));

test("a shell has a size, a directory, Ctrl-C and an exit code", async () => {
  const { onData, shows } = screen();
  const shell = await pty.create({ cols: 80, rows: 24, cwd: "/tmp", onData });
  await type(shell.pid, 'echo "<$(stty size) $TERM $PWD é>"\n');
  // Before each prompt, readline writes back the size that it has just read, which could undo a resize.
  await shows(/<24 80 xterm-256color \/tmp é>[^]*\$ $/);
  await pty.resize(shell.pid, { cols: 132, rows: 50 });
  await type(shell.pid, `sh -c 'echo "<$(stty size)>"; exec sleep 600'\n`);
  await shows(/<50 132>/);
  await type(shell.pid, "\x03");
  await shows(/<50 132>[^]*\$ $/);
  await type(shell.pid, "exit $?\n");
  assert.equal((await fails(shell.wait(), "CommandExitError", /exit status/)).exitCode, 130);
});

test("a terminal outlives its connection, until it is killed", async () => {
  const first = await pty.create({ cols: 80, rows: 24, onData() {} });
  await type(first.pid, "kept=41\n");
  await first.disconnect();
  assert.deepEqual((await sandbox.commands.list()).map(({ pid }) => pid), [first.pid]);
  const { onData, shows } = screen();
  const second = await pty.connect(first.pid, { onData });
  await type(first.pid, "echo =$((kept + 1))=\n");
  await shows(/=42=/);
  assert.equal(await pty.kill(first.pid), true);
  await fails(second.wait(), "CommandExitError", /killed by CANCELLED/);
  assert.equal(await pty.kill(first.pid), false);
  await fails(pty.connect(first.pid, { onData }), "NotFoundError", /no command or terminal/);
  await fails(pty.resize(first.pid, { cols: 1, rows: 1 }), "NotFoundError", /no command or terminal/);
});

test("the SDK's own variables don't run into a policy that lets no caller set any", async (t) => {
  const strict = await create(t, { template: "strict" });
  const options = { cols: 80, rows: 24, onData() {} };
  assert.equal(await (await strict.pty.create(options)).kill(), true);
  await fails(strict.pty.create({ ...options, envs: { TERM: "vt100" } }), "SandboxError", /lets no caller set variables/);
});

test("refusals", async () => {
  const options = { cols: 80, rows: 24, onData() {} };
  await fails(pty.create({ ...options, cols: 0 }), "InvalidArgumentError", /0 columns/);
  await fails(pty.create({ ...options, user: "root" }), "InvalidArgumentError", /does not support the user "root"/);
  const command = await sandbox.commands.run("sleep 600", { background: true });
  await fails(pty.resize(command.pid, { cols: 1, rows: 1 }), "SandboxError", /terminal/);
  await command.kill();
});
