import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox } from "e2b";
import { create, fails } from "./helpers.mjs";

const sandbox = await create(null);

const watch = (files, path) => files.watchDir(path, () => {}).then((handle) => handle.stop());
const calls = (root) => ({
  reading: [(f) => f.read(`${root}/a`), (f) => f.list(root), (f) => f.getInfo(root), (f) => f.exists(root), (f) => watch(f, root)],
  writing: [(f) => f.write(`${root}/b`, ""), (f) => f.makeDir(`${root}/c`), (f) => f.rename(`${root}/d`, `${root}/e`), (f) => f.remove(`${root}/c`)],
});
const inside = calls("/home/user"), outside = calls("/tmp");
const needs = [
  [inside.reading, "workspace.read"], [inside.writing, "workspace.write"], [[...outside.reading, ...outside.writing], "sandbox.execute"],
  [[(f) => f.rename("f", "/tmp/g"), (f) => f.rename("/tmp/f", "g")], "workspace.write", "sandbox.execute"],
];

for (const [lacking, apiKey] of Object.entries(JSON.parse(process.env.KEYS_LACKING))) {
  test(`without ${lacking}`, async () => {
    await sandbox.commands.run("touch {.,/tmp}/{a,d,f}");
    const limited = await Sandbox.connect(sandbox.sandboxId, { apiKey });
    for (const [group, ...scopes] of needs) {
      for (const call of group) {
        await (scopes.includes(lacking) ? fails(call(limited.files), "SandboxError", new RegExp(lacking)) : call(limited.files));
      }
    }
    assert.equal((await fetch(await limited.downloadUrl("a"))).status, lacking === "workspace.read" ? 403 : 200);
  });
}
