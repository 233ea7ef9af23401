import assert from "node:assert/strict";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox } from "e2b";

// create starts a sandbox that ends with a case or, given null, with the file.
export async function create(t, options = {}, kind = Sandbox) {
  const sandbox = await kind.create(options);
  (t ? t.after.bind(t) : after)(() => sandbox.kill());
  return sandbox;
}

// fails returns the error of a promise, which must have a name and match a pattern.
export async function fails(promise, name, pattern) {
  const error = await promise.then((value) => assert.fail(`it gave ${JSON.stringify(value)?.slice(0, 300)}, and no ${name}`), (error) => error);
  if (!(name instanceof RegExp ? name.test(error.name) : error.name === name) || !pattern.test(error.message)) {
    assert.fail(`want ${name} with ${pattern}, got ${error.stack}`);
  }
  return error;
}

// eventually waits, for a long while, until a check gives something true, and returns that.
export async function eventually(check, describe = () => check.toString()) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(25)) {
    const value = await check();
    if (value) return value;
  }
  assert.fail(`it never happened: ${describe()}`);
}

// v1 calls Glovebox's own API, with the same key.
export async function v1(method, path, body) {
  const response = await fetch(`${process.env.E2B_API_URL}/v1${path}`, {
    method, body: body && JSON.stringify(body), headers: { Authorization: `Bearer ${process.env.E2B_API_KEY}` },
  });
  const text = await response.text();
  assert.ok(response.ok, text);
  return text && JSON.parse(text);
}
