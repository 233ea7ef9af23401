import assert from "node:assert/strict";
import { test } from "node:test";
import { create, fails } from "./helpers.mjs";

const { git, commands } = await create(null, { template: "small" });
const [origin, work, copy] = ["origin", "work", "copy"].map((name) => `/home/user/${name}`);

test("a repository, from init to pull", async () => {
  await git.configureUser("Ann", "ann@example.test");
  await git.setConfig("pull.ff", "only");
  assert.equal(await git.getConfig("user.name"), "Ann");
  await git.init(origin, { bare: true, initialBranch: "main" });
  await git.init(work, { initialBranch: "main" });
  await git.remoteAdd(work, "origin", origin);
  assert.equal(await git.remoteGet(work, "origin"), origin);
  const publish = async (text) => {
    await commands.run(`echo ${text} > note`, { cwd: work });
    await git.add(work);
    await git.commit(work, text);
    await git.push(work, { remote: "origin", branch: "main" });
  };
  await publish("one");
  await git.clone(origin, { path: copy });
  await publish("two");
  await git.pull(copy);
  assert.equal((await commands.run("cat copy/note")).stdout, "two\n");
});

test("branches and changes", async () => {
  await git.createBranch(work, "topic");
  assert.deepEqual(await git.branches(work), { branches: ["main", "topic"], currentBranch: "topic" });
  await git.checkoutBranch(work, "main");
  await git.deleteBranch(work, "topic");
  await fails(git.checkoutBranch(work, "topic"), "CommandExitError", /exit status 1/);
  await git.reset(work, { mode: "mixed", target: "HEAD~1" });
  assert.equal((await git.status(work)).isClean, false);
  await git.restore(work, { paths: ["note"] });
  assert.equal((await git.status(work)).isClean, true);
});

test("a stored login stays in the workspace", async () => {
  await git.dangerouslyAuthenticate({ username: "ann", password: "made-up", host: "git.example.test" });
  assert.equal((await commands.run("cat ~/.git-credentials")).stdout, "https://ann:made-up@git.example.test\n");
});
