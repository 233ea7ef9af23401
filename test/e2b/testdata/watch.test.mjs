import assert from "node:assert/strict";
import { test } from "node:test";
import { create, eventually, fails, v1 } from "./helpers.mjs";

const sandbox = await create(null);
const { files } = sandbox;
const shell = (script) => sandbox.commands.run(script);
const tools = async () => (await v1("GET", `/sandboxes/${sandbox.sandboxId}/processes`)).items.filter((process) => process.kind === "file_tool" && process.state === "running");

// watch returns a handle, with a way to wait for events and to learn how the watch ended.
async function watch(t, path, options, box = sandbox) {
  const seen = [], { promise: exit, resolve: onExit } = Promise.withResolvers();
  const handle = await box.files.watchDir(path, (event) => void seen.push(`${event.type} ${event.name}`), { timeoutMs: 0, onExit, ...options });
  t.after(() => handle.stop());
  return {
    stop: () => handle.stop(),
    failure: () => exit.then((error) => Promise.reject(error)),
    // expect waits for these events, and allows no other but further writes to the files that they name.
    async expect(...want) {
      await eventually(() => want.every((event) => seen.includes(event)), () => `${want} among ${seen}`);
      const names = want.map((event) => `write ${event.split(" ")[1]}`);
      assert.deepEqual(seen.splice(0).filter((event) => !want.includes(event) && !names.includes(event)), []);
    },
  };
}

for (const [where, root] of [["in the workspace", "/home/user/w"], ["outside it", "/tmp/w"]]) {
  test(`${where}: changes by file calls and by processes`, async (t) => {
    const dir = `${root}/flat`;
    await files.write([{ path: `${dir}/old`, data: "1" }, { path: `${dir}/sub/unseen`, data: "1" }]);
    const watcher = await watch(t, dir);
    assert.equal((await tools()).length, root.startsWith("/tmp") ? 1 : 0);
    for (const [change, ...events] of [
      [() => files.write(`${dir}/old`, "2"), "write old"],
      [() => files.write([{ path: `${dir}/sub/unseen`, data: "2" }, { path: `${dir}/é`, data: "1" }]), "create é", "write é"],
      [() => files.rename(`${dir}/é`, `${dir}/moved`), "rename é", "create moved"],
      [() => files.remove(`${dir}/moved`), "remove moved"],
      [() => files.makeDir(`${dir}/made`), "create made"],
      [() => shell(`echo 1 > ${dir}/new`), "create new", "write new"],
      [() => shell(`printf 2 | dd of=${dir}/new conv=notrunc`), "write new"],
      [() => shell(`chmod +x ${dir}/new`), "chmod new"],
      [() => shell(`mv ${dir}/new ${dir}/newer`), "rename new", "create newer"],
      [() => shell(`rm ${dir}/newer`), "remove newer"],
    ]) {
      await change();
      await watcher.expect(...events);
    }
    await watcher.stop();
    await eventually(async () => (await tools()).length === 0);
  });

  test(`${where}: recursively, as directories come and go`, async (t) => {
    const dir = `${root}/deep`;
    await files.makeDir(dir);
    const watcher = await watch(t, dir, { recursive: true });
    await files.write(`${dir}/a/b/file`, "1");
    await watcher.expect("create a", "create a/b", "create a/b/file", "write a/b/file");
    await sandbox.commands.run(`exec 3>> ${dir}/a/b/file; echo more >&3; exec sleep 600`, { background: true });
    await watcher.expect("write a/b/file");
    await files.remove(dir);
    await watcher.expect("remove a/b/file", "remove a/b", "remove a", "remove .");
    await files.makeDir(dir);
    await watcher.expect("create .");
    await watcher.stop();
    await eventually(async () => (await tools()).length === 0);
  });

  test(`${where}: what can't be watched, and a timeout`, async (t) => {
    await files.write(`${root}/file`, "");
    await fails(watch(t, `${root}/missing`), "FileNotFoundError", /does not exist/);
    await fails(watch(t, `${root}/file`), "InvalidArgumentError", /directory/);
    await fails(watch(t, root, { timeoutMs: 1000 }).then((watcher) => watcher.failure()), "TimeoutError", /timeoutMs/);
    await eventually(async () => (await tools()).length === 0);
  });
}

test("a tree that grows past the limit ends its watch", async (t) => {
  await files.makeDir("/tmp/huge");
  const watcher = await watch(t, "/tmp/huge", { recursive: true });
  // Long names reach the limit with few files.
  await shell(`python3 -c 'import os; d = "/tmp/huge/" + "/".join(["x" * 250] * 15); os.makedirs(d); os.chdir(d); [open(str(i), "w").close() for i in range(2300)]'`);
  await fails(watcher.failure(), "InvalidArgumentError", /too big to watch/);
  await fails(watch(t, "/tmp/huge", { recursive: true }), "InvalidArgumentError", /too big to watch/);
  await (await watch(t, "/tmp/huge")).stop();
  await eventually(async () => (await tools()).length === 0);
});

test("a watch whose tool is killed says so, and one whose tool is stopped leaves nothing", async (t) => {
  const killed = await watch(t, "/tmp");
  await v1("POST", `/sandboxes/${sandbox.sandboxId}/processes/${(await tools())[0].process_id}/signal`, { signal: "SIGKILL" });
  await fails(killed.failure(), "InvalidArgumentError", /file tool was killed/);
  const stopped = await watch(t, "/tmp");
  await v1("POST", `/sandboxes/${sandbox.sandboxId}/processes/${(await tools())[0].process_id}/signal`, { signal: "SIGSTOP" });
  await stopped.stop();
  await eventually(async () => (await tools()).length === 0);
});

test("watches end with their sandbox", async (t) => {
  const box = await create(t, { template: "small" });
  const watchers = [await watch(t, ".", {}, box), await watch(t, "/tmp", {}, box)];
  await box.kill();
  for (const watcher of watchers) await fails(watcher.failure(), /^(TimeoutError|SandboxNotRunningError)$/, /has ended/);
});
