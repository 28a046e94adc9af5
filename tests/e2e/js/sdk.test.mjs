// Run by `scripts/test e2e-js`, which starts a server and sets the E2B variables.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, before, test } from "node:test";

import { CommandExitError, FileNotFoundError, Sandbox, SandboxNotFoundError, TimeoutError } from "e2b";

// Left to its defaults, the SDK would call E2B's real service.
assert.match(process.env.E2B_API_URL ?? "", /^http:\/\/127\.0\.0\.1:/);
assert.equal(process.env.E2B_SANDBOX_URL, process.env.E2B_API_URL);
assert.match(process.env.E2B_DOMAIN ?? "", /localhost/);

const timeoutMs = 60_000 * Number(process.env.AIRLOCK_TEST_SLOWDOWN ?? 1);
const create = (options) =>
  Sandbox.create({ timeoutMs: 30 * timeoutMs, requestTimeoutMs: timeoutMs, ...options });
const run = (command, options) => sandbox.commands.run(command, { timeoutMs, ...options });
const it = (name, body) => test(name, { timeout: 3 * timeoutMs }, body);

let sandbox;
before(async () => {
  sandbox = await create({ metadata: { "a key": "a value&more" } });
});
after(() => sandbox.kill());

it("runs the main example", async () => {
  const s = await Sandbox.create();
  await s.files.write("a.py", "print(6 * 7)");
  assert.equal((await s.commands.run("python3 a.py")).stdout, "42\n");
  await s.kill();
  assert.equal(await s.isRunning(), false);
  await assert.rejects(Sandbox.connect(s.sandboxId), SandboxNotFoundError);
});

it("reports a failed command's exit code and both streams", async () => {
  const options = { envs: { WORD: "é" }, user: "root", cwd: "/tmp" };
  const error = await run("echo $WORD $USER $PWD; echo err >&2; exit 3", options).catch((e) => e);
  assert.ok(error instanceof CommandExitError);
  assert.deepEqual([error.exitCode, error.stdout, error.stderr], [3, "é root /tmp\n", "err\n"]);
});

it("reattaches to a command, feeds it and closes its stdin", async () => {
  const first = await run("cat", { background: true, stdin: true });
  await first.disconnect();
  const again = await Sandbox.connect(sandbox.sandboxId);
  const second = await again.commands.connect(first.pid, { timeoutMs });
  await again.commands.sendStdin(first.pid, "hello");
  await again.commands.closeStdin(first.pid);
  assert.equal((await second.wait()).stdout, "hello");
});

it("times a command out", async () => {
  await assert.rejects(run("sleep 9999", { timeoutMs: timeoutMs / 60 }), TimeoutError);
});

it("drives and resizes a terminal", async () => {
  const screen = [];
  const onData = (bytes) => screen.push(bytes);
  const shell = await sandbox.pty.create({ cols: 80, rows: 24, timeoutMs, onData });
  await sandbox.pty.resize(shell.pid, { cols: 132, rows: 50 });
  await sandbox.pty.sendInput(shell.pid, Buffer.from("stty size; exit\n"));
  await shell.wait();
  assert.match(Buffer.concat(screen).toString(), /50 132\r\n/);
});

it("writes, lists, reads and removes a binary file with metadata", async () => {
  const data = randomBytes(1_000_003);
  await sandbox.files.write("new/data.bin", new Blob([data]), { metadata: { colour: "red" } });
  const [entry] = await sandbox.files.list("new");
  assert.deepEqual([entry.name, entry.size, entry.owner], ["data.bin", data.length, "user"]);
  assert.deepEqual((await sandbox.files.getInfo("new/data.bin")).metadata, { colour: "red" });
  assert.ok(data.equals(await sandbox.files.read("new/data.bin", { format: "bytes" })));
  await sandbox.files.remove("new");
  await assert.rejects(sandbox.files.read("new/data.bin"), FileNotFoundError);
});

it("streams the events of a watched folder", async () => {
  await sandbox.files.makeDir("watched");
  const { promise, resolve } = Promise.withResolvers();
  const onEvent = (event) => event.type === "write" && resolve(event.name);
  const watch = await sandbox.files.watchDir("watched", onEvent, { timeoutMs });
  await sandbox.files.write("watched/a", "1");
  assert.equal(await promise, "a");
  await watch.stop();
});

it("uploads and downloads by signed URL", async () => {
  const body = new FormData();
  body.append("file", new Blob(["signed"]));
  const upload = await fetch(await sandbox.uploadUrl("signed.txt"), { method: "POST", body });
  assert.equal(upload.status, 200, await upload.text());
  const download = await fetch(await sandbox.downloadUrl("signed.txt"));
  assert.equal(await download.text(), "signed");
});

it("finds a sandbox by its metadata, and reads its metrics", async () => {
  const found = await Sandbox.list({ query: { metadata: { "a key": "a value&more" } } }).nextItems();
  assert.deepEqual(
    found.map((each) => each.sandboxId),
    [sandbox.sandboxId],
  );
  const sample = (await sandbox.getMetrics()).at(-1);
  assert.ok(sample.memUsed > 0 && sample.memUsed < sample.memTotal);
});

it("fails a waiting call when its sandbox is killed", async () => {
  const doomed = await create();
  const sleeper = await doomed.commands.run("sleep 9999", { background: true, timeoutMs: 0 });
  const failure = assert.rejects(sleeper.wait(), TimeoutError);
  await doomed.kill();
  await failure;
});

it("pauses, resumes and forks with memory", async () => {
  const s = await create();
  await s.files.write("/dev/shm/file", "kept");
  await s.pause({ requestTimeoutMs: timeoutMs });
  assert.equal((await s.getInfo()).state, "paused");
  await s.connect({ requestTimeoutMs: timeoutMs });
  const [child] = await s.fork({ requestTimeoutMs: timeoutMs });
  await s.kill();
  assert.equal(await child.files.read("/dev/shm/file"), "kept");
  await child.kill();
});
