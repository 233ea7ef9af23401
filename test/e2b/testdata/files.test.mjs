import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { describe, test } from "node:test";
import { create, eventually, fails, v1 } from "./helpers.mjs";

const MiB = 1 << 20;
const sha256 = (data) => createHash("sha256").update(data).digest("hex");
const sandbox = await create(null);
const { files } = sandbox;
const shell = async (script, box = sandbox) => (await box.commands.run(script)).stdout;
const paths = async (...args) => (await files.list(...args)).map((entry) => entry.path);
const noToolRuns = () => eventually(async () => (await v1("GET", `/sandboxes/${sandbox.sandboxId}/processes`)).items.every((process) => process.state !== "running"));

async function audited(type, path) {
  return eventually(async () => {
    const { items } = await v1("GET", `/sandboxes/${sandbox.sandboxId}/events?type=${type}&limit=1000`);
    return items.findLast((event) => event.details.path === path)?.details;
  }, () => `${type} of ${path}`);
}

for (const [where, root, inTrail] of [["in the workspace", "/home/user/t", "t"], ["outside it", "/tmp/t", "/tmp/t"]]) {
  describe(where, () => {
    test(`${where}: each way to write, and each way to read`, async () => {
      const bytes = randomBytes(70_000);
      const sources = { text: () => "é\n", buffer: () => new Uint8Array(bytes).buffer, blob: () => new Blob([bytes]), stream: () => new Blob([bytes]).stream(), empty: () => "" };
      for (const [kind, source] of Object.entries(sources)) {
        for (const options of [kind === "stream" ? {} : { useOctetStream: false }, { useOctetStream: true }, { gzip: true }]) {
          const path = `${root}/ways/${kind}`, want = Buffer.from(await new Response(source()).arrayBuffer());
          assert.deepEqual(await files.write(path, source(), options), { name: kind, type: "file", path, metadata: undefined });
          assert.deepEqual(Buffer.from(await files.read(path, { format: "bytes", gzip: options.gzip })), want);
        }
      }
      assert.equal(await files.read(`${root}/ways/text`), "é\n");
      assert.equal(await files.read(`${root}/ways/empty`, { user: "user" }), "");
      for (const format of ["blob", "stream"]) {
        assert.deepEqual(Buffer.from(await new Response(await files.read(`${root}/ways/blob`, { format })).arrayBuffer()), bytes);
        assert.equal(await new Response(await files.read(`${root}/ways/empty`, { format })).text(), "");
      }
      for (const type of ["file.written", "file.read"]) {
        const details = await audited(type, `${inTrail}/ways/blob`);
        assert.deepEqual([details.size_bytes, details.sha256], [bytes.length, sha256(bytes)]);
      }
    });

    test(`${where}: many files, with odd names`, async () => {
      const names = ["résumé 表 #1+50%.txt", 'a "b" & c?.txt', "-rf", "deep/er/est", " two\nlines "];
      for (const useOctetStream of [false, true]) {
        const batch = names.map((name) => ({ path: `${root}/odd${useOctetStream}/${name}`, data: name }));
        assert.deepEqual((await files.writeFiles(batch, { useOctetStream })).map((file) => file.path), batch.map((file) => file.path));
        for (const { path, data } of batch) assert.equal(await files.read(path), data);
      }
      assert.equal(await shell(`cat ${root}/oddfalse/r*`), names[0]);
      assert.deepEqual((await files.list(`${root}/oddfalse`)).map((entry) => entry.name), [names[4], names[2], names[1], "deep", names[0]]);
      assert.deepEqual(await files.write([]), []);
    });

    test(`${where}: 20 MiB`, async () => {
      const bytes = randomBytes(20 * MiB), path = `${root}/big`;
      await files.write(path, new Blob([bytes]));
      assert.equal((await shell(`sha256sum ${path}`)).slice(0, 64), sha256(bytes));
      assert.equal(sha256(await files.read(path, { format: "bytes" })), sha256(bytes));

      const reader = (await files.read(path, { format: "stream" })).getReader();
      await reader.read();
      await reader.cancel();
      await noToolRuns();
      await files.remove(path);
    });

    test(`${where}: an interrupted upload changes nothing`, async () => {
      const path = `${root}/interrupted/file`, stop = new AbortController();
      await files.write(path, "old");
      const used = async () => Number(await shell(`df -k --output=used ${root} | tail -1`)), before = await used();
      const unfinished = new ReadableStream({ start: (stream) => stream.enqueue(new Uint8Array(4 * MiB)) });
      const upload = assert.rejects(files.write(path, unfinished, { signal: stop.signal }));
      await eventually(async () => (await used()) > before + 2048);
      stop.abort();
      await upload;
      await eventually(async () => (await shell(`ls -A ${root}/interrupted`)) === "file\n");
      assert.equal(await files.read(path), "old");
      await noToolRuns();
    });

    test(`${where}: getInfo, exists and list`, async () => {
      const dir = `${root}/info`;
      await shell(`mkdir -p ${dir}/a/b/c && cd ${dir} && printf four > a.txt && chmod 750 a.txt && touch -d @1000000000 a.txt && ln -s a link && ln -s nowhere broken && mkfifo fifo`);
      assert.deepEqual(await files.getInfo(`${dir}/a.txt`), {
        name: "a.txt", type: "file", path: `${dir}/a.txt`, size: 4, mode: 0o750, permissions: "-rwxr-x---", owner: "user", group: "user",
        modifiedTime: new Date(1e12), symlinkTarget: undefined, metadata: undefined,
      });
      assert.deepEqual((await files.list(dir)).map((entry) => [entry.name, entry.type, entry.permissions, entry.symlinkTarget]), [
        ["a", "dir", "drwxr-xr-x", undefined], ["a.txt", "file", "-rwxr-x---", undefined],
        ["broken", "symlink", "Lrwxrwxrwx", `${dir}/nowhere`], ["link", "dir", "Lrwxrwxrwx", `${dir}/a`],
      ]);
      assert.deepEqual(await paths(dir, { depth: 2 }), ["a", "a/b", "a.txt", "broken", "link"].map((name) => `${dir}/${name}`));
      assert.deepEqual(await paths(`${dir}/link`, { depth: 1000 }), [`${dir}/link/b`, `${dir}/link/b/c`]);
      assert.deepEqual(await paths(`${dir}/a/b/c`), []);
      assert.equal((await files.getInfo(`${dir}/link`)).symlinkTarget, `${dir}/a`);
      for (const [name, want] of Object.entries({ a: true, broken: true, missing: false, "a.txt/x": false })) {
        assert.equal(await files.exists(`${dir}/${name}`), want, name);
      }
      await files.write(`${dir}/a.txt`, "new");
      assert.equal((await files.getInfo(`${dir}/a.txt`)).mode, 0o750);
    });

    test(`${where}: makeDir, rename and remove`, async () => {
      const dir = `${root}/edit`;
      assert.deepEqual([await files.makeDir(`${dir}/a/b`), await files.makeDir(`${dir}/a/b/`)], [true, false]);
      await files.write(`${dir}/a/b/file`, "text");
      const moved = await files.rename(`${dir}/a`, `${dir}/new/place`);
      assert.deepEqual([moved.name, moved.type, moved.path], ["place", "dir", `${dir}/new/place`]);
      assert.equal(await shell(`cd ${dir} && ls && cat new/place/b/file && ln -s new link`), "new\ntext");
      await files.remove(`${dir}/link`);
      assert.deepEqual(await paths(dir), [`${dir}/new`]);
      await files.remove(dir);
      await files.remove(dir);
      assert.equal(await files.exists(dir), false);
      await audited("directory.created", `${inTrail}/edit/a/b`);
      await audited("file.deleted", `${inTrail}/edit`);
      assert.equal((await audited("file.moved", `${inTrail}/edit/a`)).to, `${inTrail}/edit/new/place`);
    });

    test(`${where}: what is missing, or of the wrong kind`, async () => {
      const dir = `${root}/wrong`, missing = `${dir}/missing`, file = `${dir}/file`;
      await shell(`mkdir -p ${dir}/sub && cd ${dir} && touch file && ln -s loop loop`);
      for (const call of [
        () => files.read(missing), () => files.read(missing, { format: "stream" }), () => files.list(missing), () => files.getInfo(missing), () => files.rename(missing, `${dir}/x`),
      ]) await fails(call(), "FileNotFoundError", /missing.*does not exist/);
      for (const [call, pattern] of [
        [() => files.read(dir), /is a directory/], [() => files.write(dir, "x"), /is a directory/],
        [() => files.read(`${dir}/loop`), /loop of links/], [() => files.write(`${file}/x`, "x"), /not a directory/], [() => files.makeDir(file), /not a directory/],
        [() => files.list(file), /directory/], [() => files.rename(dir, `${dir}/sub/x`), /into itself/], [() => files.rename(file, `${dir}/sub`), /remove/],
        [() => files.read(`${dir}/${"x".repeat(256)}`), /255/], [() => files.exists(`${dir}/\0`), /NUL/],
      ]) await fails(call(), "InvalidArgumentError", pattern);
    });
  });
}

test("paths as E2B's programs write them", async () => {
  for (const path of ["note", "./a/../note", "~/note", "/home/user//note", "../user/note"]) {
    assert.equal((await files.write(path, path)).path, "/home/user/note");
    assert.equal(await files.read("/workspace/note"), path);
  }
  for (const path of ["", ".", "~", "/home/user/"]) assert.ok((await paths(path)).includes("/home/user/note"));
  assert.ok((await paths("/workspace")).includes("/workspace/note"));
  assert.equal((await files.getInfo("~")).type, "dir");
  assert.equal(await files.makeDir("."), false);
  for (const call of [() => files.remove("~"), () => files.rename(".", "/tmp/all"), () => files.read(""), () => files.write("~", "x")]) {
    await fails(call(), "InvalidArgumentError", /the workspace itself/);
  }
});

test("links out of the workspace are described, and never followed", async () => {
  await shell("echo in > inner && echo out > /tmp/outer && ln -s /home/user/inner by-home && ln -s /tmp/outer out && ln -s /tmp out-dir");
  assert.equal(await files.read("by-home"), "in\n");
  const { type, symlinkTarget } = await files.getInfo("out");
  assert.deepEqual([type, symlinkTarget], ["symlink", "/tmp/outer"]);
  for (const call of [() => files.read("out"), () => files.write("out", "x"), () => files.list("out-dir"), () => files.remove("out-dir/outer")]) {
    await fails(call(), "InvalidArgumentError", /leads outside the workspace/);
  }
  await files.remove("out");
  assert.equal(await files.read("/tmp/outer"), "out\n");
});

test("the image's files can be read, and not changed", async () => {
  assert.equal(await files.read("/etc/os-release"), await shell("cat /etc/os-release"));
  assert.match(await files.read("/proc/meminfo"), /^MemTotal/);
  assert.equal((await files.list("/")).find((entry) => entry.path === "/tmp").permissions, "dtrwxrwxrwx");
  assert.notEqual((await files.getInfo("/usr/bin/env")).owner, "user");
  await files.write([{ path: "/tmp/kept", data: "" }, { path: "kept", data: "" }]);
  for (const call of [
    () => files.write("/etc/new", "x"), () => files.write("/usr/new/big", new Blob([new Uint8Array(20 * MiB)])), () => files.makeDir("/opt/new"), () => files.remove("/etc/passwd"),
    () => files.rename("/etc/passwd", "stolen"), () => files.rename("kept", "/etc/kept"), () => files.remove("/tmp"), () => files.remove("/"),
  ]) await fails(call(), "SandboxError", /read-only|permission denied/);
  assert.deepEqual(await Promise.all(["/tmp/kept", "kept", "stolen"].map((path) => files.exists(path))), [true, true, false]);
});

test("what might never end is not opened", async () => {
  await shell("mkfifo /tmp/fifo");
  for (const call of [() => files.read("/dev/zero"), () => files.read("/tmp/fifo"), () => files.write("/tmp/fifo", "x")]) {
    await fails(call(), "InvalidArgumentError", /name a regular file/);
  }
});

test("rename between the workspace and /tmp", async () => {
  await shell("mkdir -p tree/sub && printf 'echo ran' > tree/sub/run && chmod 700 tree/sub/run && ln -s sub/run tree/link");
  assert.equal((await files.rename("tree", "/tmp/far/tree")).path, "/tmp/far/tree");
  assert.deepEqual([await files.exists("tree"), await shell("/tmp/far/tree/link")], [false, "ran\n"]);
  assert.equal((await files.rename("/tmp/far/tree/sub/run", "back")).mode, 0o700);
  assert.deepEqual([await files.exists("/tmp/far/tree/sub/run"), await files.read("back")], [false, "echo ran"]);
  assert.equal((await audited("file.moved", "/workspace/tree")).to, "/tmp/far/tree");
});

test("more calls at once than a sandbox has processes", async () => {
  await files.write(Array.from({ length: 70 }, (_, i) => ({ path: `/tmp/burst/${i}`, data: "x" })), { useOctetStream: true });
  assert.equal((await files.list("/tmp/burst")).length, 70);
});

test("what isn't supported says so", async () => {
  const root = { user: "root" };
  for (const call of [() => files.read("a", root), () => files.write("a", "", root), () => files.list(".", root), () => files.watchDir(".", () => {}, root)]) {
    await fails(call(), "InvalidArgumentError", /does not support the user "root"/);
  }
  await fails(files.write("a", "", { metadata: { a: "b" } }), "TemplateError", /metadata/);
  await fails(files.watchDir(".", () => {}, { includeEntry: true }), "TemplateError", /entry info/);
  await fails(files.watchDir(".", () => {}, { allowNetworkMounts: true }), "TemplateError", /network mounts/);
});

test("a full disk", async (t) => {
  const box = await create(t, { template: "cramped" });
  for (const dir of ["/home/user", "/tmp"]) {
    await box.files.write(`${dir}/file`, "old");
    for (const path of [`${dir}/file`, `${dir}/new/file`]) await fails(box.files.write(path, new Blob([new Uint8Array(24 * MiB)])), "NotEnoughSpaceError", /full/);
    assert.equal(await shell(`cd ${dir} && ls -A | grep -v cache; cat file`, box), "file\nold");
  }
  await box.files.write("nine", new Blob([new Uint8Array(9 * MiB)]));
  await fails(box.files.rename("nine", "/tmp/nine"), "SandboxError", /full/);
  assert.deepEqual([(await box.files.getInfo("nine")).size, await shell("ls -A /tmp | grep -v cache", box)], [9 * MiB, "file\n"]);
});

test("the policy's caps", async (t) => {
  const box = await create(t, { template: "capped" });
  for (const dir of ["/home/user", "/tmp"]) {
    for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
      await box.files.write(`${dir}/file`, "x".repeat(MiB), options);
      for (const size of [MiB + 1, 20 * MiB]) await fails(box.files.write(`${dir}/over`, "x".repeat(size), options), "SandboxError", /^413.*upload_bytes/);
    }
    assert.equal(await shell(`cd ${dir} && ls -A | grep -v cache; truncate -s 2M at && truncate -s 2097153 over`, box), "file\n");
    assert.equal((await box.files.read(`${dir}/at`)).length, 2 * MiB);
    await fails(box.files.read(`${dir}/over`), "SandboxError", /^413.*download_bytes/);
  }
});

test("without background processes, only the workspace; and after the end, nothing", async (t) => {
  const box = await create(t, { template: "default" });
  await box.files.write("a", "text");
  assert.equal((await box.files.rename("a", "b")).size, 4);
  for (const call of [() => box.files.read("/etc/passwd"), () => box.files.exists("/tmp"), () => box.files.rename("b", "/tmp/b")]) {
    await fails(call(), "SandboxError", /outside \/workspace needs a process.*no background processes/);
  }
  await box.kill();
  for (const call of [() => box.files.read("b"), () => box.files.exists("b"), () => box.files.remove("/tmp/b")]) {
    await fails(call(), /^(TimeoutError|SandboxNotRunningError)$/, /has ended/);
  }
});

test("signed URLs", async (t) => {
  const box = await create(t, { template: "capped" });
  const form = (name, text) => {
    const body = new FormData();
    body.append("file", new Blob([text]), name);
    return { method: "POST", body };
  };
  const refused = async (url, pattern, request, status = 401) => {
    const response = await fetch(url, request);
    assert.deepEqual([response.status, pattern.test((await response.json()).message)], [status, true], String(url));
  };
  const changed = (url, name, value) => {
    const copy = new URL(url);
    value === undefined ? copy.searchParams.delete(name) : copy.searchParams.set(name, value);
    return copy;
  };

  for (const [path, options] of [["résumé 表 #1+50%.html", {}], ["/tmp/signed", { useSignatureExpiration: 600, user: "user" }]]) {
    assert.equal((await fetch(await box.uploadUrl(path, options), form("ignored", path))).status, 200);
    const response = await fetch(await box.downloadUrl(path, options));
    assert.equal(await response.text(), path);
    assert.deepEqual(["content-type", "x-content-type-options", "access-control-allow-origin"].map((name) => response.headers.get(name)), ["application/octet-stream", "nosniff", "*"]);
  }
  assert.deepEqual(await (await fetch(await box.uploadUrl(), form("dir/named", "text"))).json(), [{ name: "named", type: "file", path: "/home/user/dir/named" }]);
  await eventually(async () => (await v1("GET", `/sandboxes/${box.sandboxId}/events?type=file.read`)).items.length === 2);

  const download = await box.downloadUrl("dir/named", { useSignatureExpiration: 600 }), upload = await box.uploadUrl("dir/named"), wrong = /not that of a running sandbox/;
  assert.equal((await fetch(upload, { method: "OPTIONS", headers: { "Access-Control-Request-Method": "POST" } })).status, 204);
  await refused(download, wrong, form("a", "overwritten"));
  await refused(upload, wrong);
  await refused(changed(download, "path", "/tmp/signed"), wrong);
  await refused(changed(upload, "path"), wrong, form("a", "elsewhere"));
  await refused(changed(download, "signature", `v1_${"A".repeat(43)}`), wrong);
  await refused(changed(download, "signature", "v1_"), /malformed/);
  await refused(changed(download, "signature"), /no access token/);
  await refused(changed(download, "signature_expiration", "9999999999"), wrong);
  await refused(changed(download, "signature_expiration"), wrong);
  await refused(await box.downloadUrl("dir/named", { useSignatureExpiration: -10 }), /expired/);
  await refused(await box.downloadUrl("dir/named", { user: "root" }), /the user "root"/, undefined, 400);
  await refused(await sandbox.downloadUrl("dir/named"), /does not exist/, undefined, 404);
  await refused(upload, /upload_bytes/, form("a", "x".repeat(MiB + 1)), 413);
  assert.equal(await (await fetch(download)).text(), "text");

  await box.kill();
  assert.match((await (await fetch(download)).json()).message, /has ended|not that of a running sandbox/);
});
