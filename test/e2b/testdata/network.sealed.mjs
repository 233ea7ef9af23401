// Only TestNetwork runs this, where the hosts are its own decoys.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox } from "@e2b/code-interpreter";
import { create, eventually, v1 } from "./helpers.mjs";

const { KEPT, DROPPED } = process.env;
const visit = async (sandbox, host) => (await sandbox.commands.run(`curl -sS http://${host}.b.example.test/ 2>&1; true`)).stdout;

test("commands and cells have the policy's network", async (t) => {
  const sandbox = await create(t, { template: "online" }, Sandbox);
  assert.match(await visit(sandbox, "dropped"), new RegExp(DROPPED));
  const cell = await sandbox.runCode("import urllib.request\nurllib.request.urlopen('http://kept.b.example.test/').read()");
  assert.match(cell.text ?? cell.error.traceback, new RegExp(KEPT));
});

test("allowOut narrows it, on /v1 too", async (t) => {
  const sandbox = await create(t, { template: "online", network: { allowOut: ["kept.b.example.test"] } });
  assert.match(await visit(sandbox, "kept"), new RegExp(KEPT));
  assert.doesNotMatch(await visit(sandbox, "dropped"), new RegExp(DROPPED));
  const path = `/sandboxes/${sandbox.sandboxId}`;
  const result = await v1("POST", `${path}/commands`, { shell: "curl -s -o /dev/null -w '%{http_code}' http://dropped.b.example.test/", network: true });
  assert.equal(result.stdout, "403");
  await eventually(async () => JSON.stringify(await v1("GET", `${path}/events`)).includes("host_not_allowed"));
});

test("allowInternetAccess: false closes it", async (t) => {
  const sandbox = await create(t, { template: "online", allowInternetAccess: false });
  assert.match(await visit(sandbox, "dropped"), /^curl: \(6\)/);
});
