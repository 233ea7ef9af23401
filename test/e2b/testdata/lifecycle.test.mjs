import assert from "node:assert/strict";
import { test } from "node:test";
import { E2B, Sandbox } from "e2b";
import { create, eventually, fails, v1 } from "./helpers.mjs";

const minute = 60_000;

// endsIn checks that a change has a sandbox end so long after some moment of that change.
async function endsIn(sandbox, lifetime, change) {
  const before = Date.now();
  await change();
  const { endAt } = await sandbox.getInfo();
  assert.ok(endAt >= before + lifetime - 1 && endAt <= Date.now() + lifetime + 1, `it ends at ${endAt.toISOString()}`);
}

test("create, describe and kill", async () => {
  const metadata = { userID: "ann@example.com", task: '{"é": "a b+c%20&d=e"}', empty: "" };
  const sandbox = await Sandbox.create({ metadata });
  assert.equal(await sandbox.isRunning(), true);
  const info = await sandbox.getInfo();
  assert.deepEqual(
    [info.sandboxId, info.templateId, info.state, info.metadata, info.cpuCount, info.memoryMB, info.allowInternetAccess, info.endAt - info.startedAt],
    [sandbox.sandboxId, "interactive", "running", metadata, 2, 1024, false, 5 * minute],
  );
  assert.deepEqual(await Sandbox.getFullInfo(sandbox.sandboxId), info);
  assert.deepEqual((await v1("GET", `/sandboxes/${sandbox.sandboxId}`)).labels, metadata);

  assert.equal(await sandbox.kill(), true);
  assert.equal(await sandbox.isRunning(), false);
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
  for (const id of [sandbox.sandboxId, "never-was"]) {
    await fails(Sandbox.getInfo(id), "SandboxNotFoundError", /not found/);
    await fails(Sandbox.connect(id), "SandboxNotFoundError", /not found/);
    await fails(Sandbox.setTimeout(id, minute), "SandboxNotFoundError", /not found/);
  }
  await fails(sandbox.commands.run("true"), /^(SandboxNotFoundError|SandboxNotRunningError)$/, /not running|has ended/);
  await fails(sandbox.commands.list(), /^(TimeoutError|SandboxNotRunningError)$/, /has ended \(destroyed\)/);
});

test("the timeout moves either way, within the maximum", async (t) => {
  const sandbox = await create(t, { template: "small", timeoutMs: 1000 * minute });
  const atMaximum = async () => {
    const { startedAt, endAt } = await sandbox.getInfo();
    assert.equal(endAt - startedAt, 60 * minute);
  };
  await atMaximum();
  await endsIn(sandbox, 2 * minute, () => sandbox.setTimeout(2 * minute));
  await endsIn(sandbox, 5 * minute, () => sandbox.connect());
  await endsIn(sandbox, 20 * minute, () => Sandbox.connect(sandbox.sandboxId, { timeoutMs: 20 * minute }));
  const { endAt } = await sandbox.getInfo();
  await sandbox.connect({ timeoutMs: minute });
  assert.deepEqual((await sandbox.getInfo()).endAt, endAt, "connecting never shortens it");
  await sandbox.setTimeout(1e15);
  await atMaximum();
  await fails(sandbox.setTimeout(-5000), "SandboxError", /timeout is negative/);
});

test("a sandbox ends at its timeout, whatever it is doing", async () => {
  const sandbox = await Sandbox.create();
  const command = await sandbox.commands.run("sleep 600", { background: true });
  await sandbox.setTimeout(1000);
  // Either the end of the process or that of the sandbox gets there first.
  await fails(command.wait(), /./, /killed by EXPIRED|has ended \(expired\)/);
  await eventually(async () => !(await sandbox.isRunning()));
  assert.equal((await v1("GET", `/sandboxes/${sandbox.sandboxId}`)).end_reason, "expired");
});

test("connect reaches a sandbox that was made on /v1, and leaves its lifetime alone", async (t) => {
  const made = await v1("POST", "/sandboxes", { configuration_id: "small" });
  await v1("POST", `/sandboxes/${made.id}/commands`, { shell: "echo mine > note" });
  const sandbox = await Sandbox.connect(made.id);
  t.after(() => sandbox.kill());
  assert.equal((await sandbox.commands.run("cat note")).stdout, "mine\n");
  assert.deepEqual((await sandbox.getInfo()).endAt, new Date(made.expires_at));
});

test("list filters and pages", async (t) => {
  const odd = "a b+c%20&d=é/";
  const first = await create(t, { metadata: { group: "list", odd } });
  const second = await create(t, { template: "small", metadata: { group: "list" } });
  const third = await create(t, { metadata: { group: "other" } });
  const [a, b, c] = [first, second, third].map((sandbox) => sandbox.sandboxId);
  const pages = async (options) => {
    const found = [];
    for (const paginator = Sandbox.list(options); paginator.hasNext; ) {
      found.push((await paginator.nextItems()).map((info) => info.sandboxId));
    }
    return found;
  };
  const startedAfter = (await second.getInfo()).startedAt;
  for (const [options, want] of [
    [{}, [[c, b, a]]],
    [{ limit: 2 }, [[c, b], [a]]],
    [{ limit: 3 }, [[c, b, a]]],
    [{ limit: 2, order: "asc" }, [[a, b], [c]]],
    [{ limit: 1, query: { metadata: { group: "list" } } }, [[b], [a]]],
    [{ query: { metadata: { group: "list", odd } } }, [[a]]],
    [{ query: { metadata: { group: "none" } } }, [[]]],
    [{ query: { state: ["running", "paused"] } }, [[c, b, a]]],
    [{ query: { state: ["paused"] } }, [[]]],
    [{ query: { template: "base" } }, [[c, a]]],
    [{ query: { template: "small", metadata: { group: "list" } } }, [[b]]],
    [{ query: { startedAfter } }, [[c, b]]],
    [{ query: { startedAfter, metadata: { group: "list" } } }, [[b]]],
  ]) {
    assert.deepEqual(await pages(options), want, JSON.stringify(options));
  }
  const paginator = Sandbox.list({ limit: 2 });
  assert.deepEqual((await paginator.nextItems())[1].metadata, { group: "list" });
  assert.deepEqual(await pages({ nextToken: paginator.nextToken }), [[a]]);
  await fails(pages({ nextToken: "x" }), "SandboxError", /nextToken is "x"/);
  await fails(pages({ limit: 1001 }), "SandboxError", /limit is "1001"/);
});

test("envs reach all that runs, and are shown nowhere", async (t) => {
  const sandbox = await create(t, { envs: { COLOR: "ultramarine", SIZE: "1" } });
  const again = await Sandbox.connect(sandbox.sandboxId);
  assert.equal((await again.commands.run("echo $COLOR $SIZE", { envs: { SIZE: "2" } })).stdout, "ultramarine 2\n");
  const path = `/sandboxes/${sandbox.sandboxId}`;
  const running = await sandbox.commands.run("sleep 600", { background: true });
  const events = await v1("GET", `${path}/events`);
  assert.deepEqual(events.items[0].details.env, ["COLOR", "SIZE"]);
  assert.doesNotMatch(JSON.stringify([events, await v1("GET", path), await sandbox.getInfo(), await sandbox.commands.list()]), /ultramarine/);
  await running.disconnect();
});

test("network options only narrow the policy", async (t) => {
  const proxyOf = async (sandbox) => (await sandbox.commands.run('echo "$HTTPS_PROXY"')).stdout.trim();
  const hostsOf = async (sandbox) => (await sandbox.getInfo()).network.allowOut;
  const whole = await create(t, { template: "online", allowInternetAccess: true, network: { denyOut: ["10.0.0.0/8"] } });
  assert.deepEqual(await hostsOf(whole), ["*.b.example.test", "a.example.test"]);
  assert.match(await proxyOf(whole), /^http:/);

  const narrow = await create(t, { template: "online", network: { allowOut: ["X.b.example.test"], denyOut: ({ allTraffic }) => [allTraffic] } });
  assert.deepEqual(await hostsOf(narrow), ["x.b.example.test"]);

  for (const options of [{ template: "online", allowInternetAccess: false }, { template: "strict" }]) {
    const closed = await create(t, options);
    assert.deepEqual([await hostsOf(closed), await proxyOf(closed)], [[], ""]);
  }
});

test("an option that can't be honoured is named, and starts nothing", async () => {
  for (const [options, pattern] of [
    [{ template: "absent" }, /^404: a template is the id of a configuration.*"absent"/],
    [{ timeoutMs: 0 }, /timeout is 0/],
    [{ envs: { OPENAI_API_KEY: "x" } }, /^400: .*"OPENAI_API_KEY" is a name kept for credentials/],
    [{ template: "strict", envs: { A: "b" } }, /^403: .*"strict" lets no caller set variables/],
    [{ metadata: { "a b": "c" } }, /metadata is kept as labels.*"a b"/],
    [{ metadata: { prompt: "two\nlines" } }, /metadata is kept as labels.*prompt.*one line/],
    [{ metadata: { prompt: "x".repeat(513) } }, /metadata is kept as labels.*prompt is over 512 bytes/],
    [{ metadata: { count: 1 } }, /metadata.count .* a string/],
    [{ network: { allowOut: ["a.example.test"] } }, /^403: .*doesn't allow the host "a.example.test"/],
    [{ template: "online", network: { allowOut: ["*.example.test"] } }, /^403: .*can only narrow/],
    [{ template: "strict", network: { allowOut: ["a.example.test"] } }, /^403: .*a person must approve/],
    [{ template: "online", network: { allowOut: ["203.0.113.7"] } }, /never addresses/],
    [{ template: "online", network: { allowOut: ["0.0.0.0/0"] } }, /does not support allowing all traffic/],
    [{ template: "online", network: { denyOut: ["203.0.113.0/24"] } }, /does not support denying "203.0.113.0\/24"/],
    [{ network: { allowPublicTraffic: true } }, /does not support network.allowPublicTraffic/],
    [{ network: { maskRequestHost: "x" } }, /does not support network.maskRequestHost/],
    [{ network: { rules: { "a.example.test": [{}] } } }, /does not support network.rules/],
    [{ network: { egressProxy: { address: "proxy.example.test:1080" } } }, /does not support network.egressProxy/],
    [{ lifecycle: { onTimeout: "pause" } }, /does not support pausing/],
    [{ mcp: {} }, /does not support E2B's MCP gateway/],
    [{ iam: { tokens: { a: { audience: "b", tokenType: "JWT-SVID" } } } }, /does not support workload identity/],
    [{ volumeMounts: { "/data": "v" } }, /does not support volumes/],
  ]) {
    await fails(Sandbox.create(options), "SandboxError", pattern);
  }
  assert.deepEqual(await Sandbox.list().nextItems(), []);
});

test("a client's own key is used", async () => {
  const wrong = process.env.E2B_API_KEY.slice(0, -8) + "00000000";
  await fails(new E2B({ apiKey: wrong }).Sandbox.create(), "AuthenticationError", /not one of this service's/);
});
