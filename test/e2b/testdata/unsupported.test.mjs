import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, Secret, Template, Volume } from "e2b";
import { create, fails } from "./helpers.mjs";

const sandbox = await create(null, { template: "small" });
const template = () => Template().fromBaseImage();

for (const [feature, calls] of Object.entries({
  pausing: [() => sandbox.pause(), () => sandbox.betaPause()],
  snapshots: [() => sandbox.createSnapshot(), () => sandbox.listSnapshots().nextItems(), () => Sandbox.deleteSnapshot("a")],
  forking: [() => sandbox.fork()],
  metrics: [() => sandbox.getMetrics()],
  "updating a sandbox's network": [() => sandbox.updateNetwork({ allowInternetAccess: false })],
  'the user "root"': [() => sandbox.getMcpToken()],
  templates: [
    () => Template.build(template(), "a"), () => Template.buildInBackground(template(), "a"), () => Template.getBuildStatus({ templateId: "a", buildId: "b" }),
    () => Template.exists("a"), () => Template.aliasExists("a"), () => Template.assignTags("a:b", "c"), () => Template.removeTags("a", "b"), () => Template.getTags("a"),
  ],
  volumes: [() => Volume.create("a"), () => Volume.connect("a"), () => Volume.getInfo("a"), () => Volume.list(), () => Volume.destroy("a")],
  secrets: [
    () => Secret.create("a", "b"), () => Secret.update("a", "b"), () => Secret.getInfo("a"), () => Secret.exists("a"), () => Secret.list().nextItems(), () => Secret.destroy("a"),
  ],
})) {
  test(feature, async () => {
    for (const call of calls) {
      await fails(call(), /Error$/, new RegExp(`Glovebox does not support .*${feature}`));
    }
    assert.equal(await sandbox.isRunning(), true);
  });
}

test("getHost gives a name that says why it never resolves", () => {
  assert.match(sandbox.getHost(3000), /\.gethost-is-not-supported\..*\.invalid$/);
  assert.match(new URL(sandbox.getMcpUrl()).hostname, /\.invalid$/);
});
