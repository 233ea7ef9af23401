import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { Sandbox } from "e2b";
import { create, eventually, fails } from "./helpers.mjs";

const sandbox = await create(null);
const { commands } = sandbox;
const isListed = async (pid) => (await commands.list()).some((process) => process.pid === pid);

test("run gives both streams, as they come and whole", async () => {
  const seen = { out: "", err: "" };
  const result = await commands.run("echo one; echo två >&2; cat; echo three", { onStdout: (text) => (seen.out += text), onStderr: (text) => (seen.err += text) });
  assert.deepEqual([result.exitCode, result.stdout, result.stderr, result.error], [0, "one\nthree\n", "två\n", undefined]);
  assert.deepEqual(seen, { out: result.stdout, err: result.stderr });
});

test("a failure carries its code and its output", async () => {
  const error = await fails(commands.run("echo so far; exit 3"), "CommandExitError", /^exit status 3$/);
  assert.deepEqual([error.exitCode, error.stdout], [3, "so far\n"]);
  assert.match((await fails(commands.run("no-such-program"), "CommandExitError", /127/)).stderr, /no-such-program/);
});

test("a login shell finds the image's programs", async () => {
  const { stdout } = await commands.run(`node -p 1+1; python3 -c 'import sys; print(sys.version_info[0])'`);
  assert.equal(stdout, "2\n3\n");
});

test("cwd, envs and user", async () => {
  await commands.run("mkdir -p /home/user/a/b");
  for (const [cwd, want] of [[undefined, "/workspace"], ["~", "/workspace"], ["a", "/workspace/a"], ["~/a/b/..", "/workspace/a"], ["/home/user/a/", "/workspace/a"], ["/workspace/a", "/workspace/a"], ["/tmp", "/tmp"]]) {
    assert.equal((await commands.run("pwd -P", { cwd })).stdout, `${want}\n`, cwd);
  }
  const missing = await commands.run("pwd", { cwd: "absent" }).catch((error) => error);
  assert.match(`${missing.message} ${missing.stderr}`, /absent/);
  assert.equal((await commands.run('printf %s "$A"', { envs: { A: "$(b) 'é'\n" }, user: "user" })).stdout, "$(b) 'é'\n");
  await fails(commands.run("true", { envs: { GITHUB_TOKEN: "x" } }), "InvalidArgumentError", /"GITHUB_TOKEN" is a name kept for credentials/);
  await fails(commands.run("id", { user: "root" }), "InvalidArgumentError", /does not support the user "root"/);
  await fails(commands.run(`: ${"x".repeat(1 << 20)}`), "InvalidArgumentError", /64 ?KiB/);
});

test("all of a large output arrives, with its characters whole", async () => {
  const line = "日本語🙂é\n";
  const { stdout, stderr } = await commands.run(`yes '${line.trim()}' | head -n 600000`);
  const digest = (text) => createHash("sha256").update(text).digest("hex");
  assert.deepEqual([stdout.length, digest(stdout), stderr], [line.length * 600000, digest(line.repeat(600000)), ""]);
});

test("output that was skipped is told of", async () => {
  let stalled;
  // The reader stops until the process has given up on it, and ended.
  const onStdout = () => (stalled ??= eventually(() => sandbox.files.exists("flooded")));
  const result = await commands.run("head -c 40000000 /dev/zero; touch flooded", { onStdout });
  const skipped = Number(/^(\d+) bytes of output were skipped/.exec(result.error)?.[1]);
  assert.equal(result.stdout.length + skipped, 40000000);
  assert.match(result.stderr, /glovebox: \d+ bytes of output were skipped/);
});

test("a background command is listed, survives a disconnect, and is killed", async () => {
  const handle = await commands.run("exec sleep 600", { background: true, cwd: "/tmp", envs: { A: "b" } });
  await handle.disconnect();
  assert.deepEqual((await commands.list()).find(({ pid }) => pid === handle.pid), { pid: handle.pid, cmd: "/bin/bash", args: ["-l", "-c", "exec sleep 600"], envs: { A: "b" }, cwd: "/tmp" });
  await eventually(async () => (await commands.run(`cat /proc/${handle.pid}/comm`)).stdout === "sleep\n");
  const again = await commands.connect(handle.pid);
  assert.equal(await again.kill(), true);
  assert.equal((await fails(again.wait(), "CommandExitError", /killed by CANCELLED/)).exitCode, -1);
  assert.equal(await isListed(handle.pid), false);
  assert.equal(await commands.kill(handle.pid), false);
  await fails(commands.connect(handle.pid), "NotFoundError", new RegExp(`pid ${handle.pid}`));
  await fails(commands.sendStdin(999999, "x"), "NotFoundError", /pid 999999/);
});

test("stdin, and connect from another client", async () => {
  const handle = await commands.run("cat", { background: true, stdin: true });
  await handle.sendStdin("before\n");
  await eventually(() => handle.stdout === "before\n");
  const other = await Sandbox.connect(sandbox.sandboxId);
  const joined = await other.commands.connect(handle.pid);
  // One character, in two writes.
  await other.commands.sendStdin(handle.pid, new Uint8Array([0xc3]));
  await other.commands.sendStdin(handle.pid, new Uint8Array([0xa9]));
  await handle.closeStdin();
  assert.deepEqual([(await handle.wait()).stdout, (await joined.wait()).stdout], ["before\né", "é"]);

  const count = await commands.run("wc -c", { background: true, stdin: true });
  await commands.sendStdin(count.pid, new Uint8Array(3 << 20));
  await commands.closeStdin(count.pid);
  assert.equal((await count.wait()).stdout, `${3 << 20}\n`);

  const deaf = await commands.run("sleep 600", { background: true });
  await fails(deaf.sendStdin("x"), "SandboxError", /stdin/);
  await deaf.kill();
});

test("a timeout kills the command, but that of connect only ends the wait", async () => {
  const handle = await commands.run("sleep 600", { background: true, timeoutMs: 0 });
  await fails(commands.connect(handle.pid, { timeoutMs: 500 }).then((joined) => joined.wait()), /./, /timeout|timed out/);
  assert.equal(await isListed(handle.pid), true);
  await handle.kill();

  await fails(commands.run("sleep 601", { timeoutMs: 1500 }), "TimeoutError", /timeoutMs/);
  await eventually(async () => (await commands.list()).length === 0);
});

test("a server that a command starts outlives it, and its timeout", async () => {
  const timeoutMs = 4000;
  const passed = new Promise((resolve) => setTimeout(resolve, timeoutMs + 500));
  await commands.run("echo served > page; nohup python3 -m http.server 8000 --bind 127.0.0.1 > /dev/null 2>&1 &", { timeoutMs });
  await passed;
  const { stdout } = await eventually(() => commands.run("curl -sS http://127.0.0.1:8000/page").catch(() => false));
  assert.equal(stdout, "served\n");
});

test("a limit is named, and the sandbox lives on", async (t) => {
  const small = await create(t, { template: "small" });
  await fails(small.commands.run(`python3 -c 'a = []\nwhile True: a.append(b"x" * 10**7)'`), "CommandExitError", /^killed by MEMORY: .*memory_bytes/);
  assert.equal((await small.commands.run("echo alive")).stdout, "alive\n");
});

test("a policy without background processes refuses", async (t) => {
  const plain = await create(t, { template: "default" });
  await fails(plain.commands.run("true"), "SandboxError", /permission_denied.*"default" allows no background processes/);
});
