import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox } from "@e2b/code-interpreter";
import { create, eventually, fails } from "./helpers.mjs";

const sandbox = await create(null, { envs: { WHOLE: "sandbox" } }, Sandbox);
const textOf = async (code, options) => {
  const execution = await sandbox.runCode(code, options);
  assert.equal(execution.error, undefined);
  return execution.text;
};

test("cells keep their state, and count", async () => {
  const first = await sandbox.runCode("x = 40");
  const second = await sandbox.runCode("import sys\nprint('out')\nprint('err', file=sys.stderr)\nx + 2", { language: "python" });
  assert.deepEqual([first.results, first.executionCount, second.executionCount, second.text], [[], 1, 2, "42"]);
  assert.deepEqual(second.logs, { stdout: ["out\n"], stderr: ["err\n"] });
  assert.equal(JSON.parse(JSON.stringify(second)).results[0].text, "42");
});

test("callbacks are called while the cell runs", async () => {
  const seen = [];
  const onStdout = async ({ line }) => {
    seen.push(line);
    await sandbox.commands.run("touch go");
  };
  const code = "import os, sys, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(.02)\nprint('late', file=sys.stderr)\ndisplay(7)\n1/0";
  const execution = await sandbox.runCode(code, { onStdout, onStderr: ({ line }) => seen.push(line), onResult: (result) => seen.push(result.text), onError: (error) => seen.push(error.name) });
  assert.deepEqual([seen[0], seen.slice(1, 3).sort(), seen.slice(3)], ["waiting\n", ["7", "late\n"], ["ZeroDivisionError"]]);
  assert.equal(execution.results[0].isMainResult, false);
  assert.equal(execution.error.value, "division by zero");
  assert.match(execution.error.traceback, /1\/0/);
});

test("text of any script survives, at any length", async () => {
  const execution = await sandbox.runCode("print('日本語🙂é' * 100000)\n'\\u2028🙂'");
  assert.ok(execution.logs.stdout.join("") === "日本語🙂é".repeat(100000) + "\n");
  assert.match(execution.text, /🙂/);
});

test("a plot is a PNG, and a whole table has data", async () => {
  const plot = await sandbox.runCode("import matplotlib.pyplot as plt\nplt.plot([1, 2, 3])\nplt.show()", { timeoutMs: 0 });
  assert.deepEqual(plot.results.map((result) => Buffer.from(result.png, "base64").subarray(1, 4).toString()), ["PNG"]);
  assert.ok(plot.results[0].formats().includes("png"));

  const [table] = (await sandbox.runCode("import pandas as pd\npd.DataFrame({'z': [1, 2], 'é': ['a', None]})", { timeoutMs: 0 })).results;
  assert.deepEqual(Object.entries(table.data), [["z", [1, 2]], ["é", ["a", null]]]);
  assert.match(table.html, /<table/);
  const [part] = (await sandbox.runCode("pd.DataFrame({'n': range(1000000)})")).results;
  assert.deepEqual([part.data, /1000000 rows/.test(part.text)], [undefined, true]);
});

test("envs last for one cell", async () => {
  const code = "import os\nos.environ['WHOLE'], os.environ.get('ONE')";
  assert.equal(await textOf(code, { envs: { ONE: "cell" } }), "('sandbox', 'cell')");
  assert.equal(await textOf(code), "('sandbox', None)");
  await fails(sandbox.runCode("1", { envs: { MY_SECRET: "x" } }), "SandboxError", /^400 .*"MY_SECRET" is a name kept for credentials/);
});

test("a timeout interrupts the cell, and keeps the state", async () => {
  await sandbox.runCode("kept = 'yes'");
  await fails(sandbox.runCode("while True: pass", { timeoutMs: 1000 }), "TimeoutError", /Execution timed out/);
  assert.equal(await textOf("kept"), "'yes'");
});

test("contexts", async () => {
  await sandbox.commands.run("mkdir project");
  const context = await sandbox.createCodeContext({ cwd: "/home/user/project", language: "python" });
  assert.deepEqual(context, { id: context.id, language: "python", cwd: "/home/user/project" });
  assert.deepEqual((await sandbox.listCodeContexts()).map(({ cwd }) => cwd), ["/home/user", "/home/user/project"]);
  assert.equal(await textOf("import os\ny = 1\nos.getcwd(), 'x' in dir()", { context }), "('/workspace/project', False)");
  assert.deepEqual(await sandbox.commands.list(), [], "an interpreter is no command");

  await sandbox.restartCodeContext(context);
  assert.equal((await sandbox.runCode("y", { context })).error.name, "NameError");
  await sandbox.removeCodeContext(context.id);
  assert.equal((await sandbox.listCodeContexts()).length, 1);
  for (const call of [() => sandbox.runCode("1", { context }), () => sandbox.restartCodeContext(context), () => sandbox.removeCodeContext(context)]) {
    await fails(call(), "NotFoundError", new RegExp(context.id));
  }
});

test("other languages are refused by name", async () => {
  await fails(sandbox.runCode("1", { language: "javascript" }), "NotFoundError", /does not support cells in the language "javascript"/);
  await fails(sandbox.createCodeContext({ language: "r" }), "NotFoundError", /does not support cells in the language "r"/);
});

test("an interpreter that dies is an error, and the next cell runs", async (t) => {
  const small = await create(t, { template: "small" }, Sandbox);
  for (const [code, pattern] of [["import os; os._exit(3)", /interpreter/], ["a = []\nwhile True: a.append(b'x' * 10**7)", /memory/i]]) {
    const { error } = await small.runCode(code);
    assert.match(`${error.name}: ${error.value}`, pattern);
  }
  const pid = (await small.runCode("import os; os.getpid()")).text;
  await small.commands.run(`kill -9 ${pid}; while test -e /proc/${pid}; do sleep .02; done`);
  // Until the node has heard of the death, it is the next cell's error.
  const next = await small.runCode("1");
  assert.match(next.error?.value ?? next.logs.stderr.join(""), /interpreter/);
  assert.equal((await small.runCode("2")).text, "2");
});

test("a sandbox that ends is a timeout, as on E2B", async () => {
  const doomed = await Sandbox.create({ template: "small" });
  await fails(doomed.runCode("print(1)\nwhile True: pass", { onStdout: () => doomed.kill() }), "TimeoutError", /sandbox was killed/);
  await eventually(async () => !(await doomed.isRunning()));
  await fails(doomed.runCode("1"), "TimeoutError", /has ended \(destroyed\)/);
  await fails(doomed.listCodeContexts(), "TimeoutError", /has ended \(destroyed\)/);
});

test("a policy's refusal says why", async (t) => {
  const plain = await create(t, { template: "default" }, Sandbox);
  await fails(plain.runCode("1"), "SandboxError", /^403 .*"default" allows no background processes/);
  await fails(plain.createCodeContext(), "SandboxError", /^403 .*"default" allows no background processes/);
});
