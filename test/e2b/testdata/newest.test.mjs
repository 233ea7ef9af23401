// What only the newest release has.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox } from "@e2b/code-interpreter";
import { create, eventually, fails } from "./helpers.mjs";

const sandbox = await create(null, { template: "small" }, Sandbox);

test("input as a stream", async () => {
  const command = await sandbox.commands.run("cat", { background: true, stdin: true });
  const input = sandbox.commands.streamInput(command.pid);
  await input.send("one\n");
  await eventually(() => command.stdout === "one\n");
  await input.send(new TextEncoder().encode("två\n"));
  await input.close();
  await command.closeStdin();
  assert.equal((await command.wait()).stdout, "one\ntvå\n");
  await fails(sandbox.commands.streamInput(command.pid).close(), "NotFoundError", /no command or terminal/);

  const shell = await sandbox.pty.create({ cols: 80, rows: 24, onData() {} });
  const keys = sandbox.pty.streamInput(shell.pid);
  await keys.send("exit 7\n");
  await keys.close();
  await fails(shell.wait(), "CommandExitError", /exit status 7/);
});

test("a key makes a create repeatable", async (t) => {
  const options = { template: "small", idempotencyKey: "once", envs: { A: "b" } };
  await fails(Sandbox.create({ ...options, template: "absent" }), "SandboxError", /"absent"/);
  const [first, second] = await Promise.all([create(t, options), create(t, options)]);
  assert.equal(first.sandboxId, second.sandboxId);
  assert.equal((await second.commands.run("echo $A")).stdout, "b\n");
  await fails(Sandbox.create({ ...options, timeoutMs: 5000 }), "SandboxError", /used for a different request/);
});

test("a cell's lines have the time", async () => {
  const before = Date.now();
  let at;
  await sandbox.runCode("print(1)", { onStdout: ({ timestamp }) => (at = timestamp / 1e6) });
  assert.ok(at >= before - 1 && at <= Date.now() + 1, String(at));
});

test("newer options are named", async () => {
  await fails(Sandbox.create({ network: { dnsServers: ["203.0.113.53"] } }), "SandboxError", /does not support network.dnsServers/);
  await fails(Sandbox.create({ allowInternetAccess: true }), "SandboxError", /^403: .*denies the network/);
});

test("a sandbox that has ended is told from one that can't be reached", async () => {
  const ended = await Sandbox.create({ template: "small" });
  await ended.kill();
  assert.equal(await ended.isRunning(), false);
  await fails(ended.commands.run("true"), "SandboxNotRunningError", /has ended \(destroyed\)/);
});
