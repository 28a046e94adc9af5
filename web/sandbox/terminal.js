// A shell in the sandbox. It is drawn in terminal/frame.html, which can do nothing but talk to this.
import { api, callGuest, piecesOf, sendSignedIn, workspaceOf } from "../lib/api.js";
import { button, notice, toast } from "../lib/controls.js";
import { fill, h } from "../lib/dom.js";

// It starts even if its folder is gone.
const SHELL = 'cd "$1"; [ -x /bin/bash ] && exec /bin/bash -l; exec /bin/sh -l';
const SIGHUP = 1;
// A guest can make a terminal type, by asking it questions.
const MAX_WAITING_INPUT = 2 ** 20;

async function* eventsOf(response) {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const piece of piecesOf(response)) {
    const lines = (rest + decoder.decode(piece, { stream: true })).split("\n");
    rest = lines.pop();
    yield lines.map((line) => JSON.parse(line));
  }
}

// Keys and sizes go to the shell in order, one call at a time.
class Keyboard {
  #keys = ""; // A character for each byte.
  #size = null;
  #call = null;
  #isBusy = false;

  connect(call) {
    this.#call = call;
    this.#flush();
  }

  type(keys) {
    if (this.#keys.length + keys.length > MAX_WAITING_INPUT)
      return toast("The shell cannot take that much input at once.", "bad");
    this.#keys += keys;
    this.#flush();
  }

  resize(size) {
    this.#size = size;
    this.#flush();
  }

  async #flush() {
    if (this.#isBusy || !this.#call) return;
    this.#isBusy = true;
    while (this.#size || this.#keys) {
      const [size, keys] = [this.#size, this.#keys];
      [this.#size, this.#keys] = [null, ""];
      // If the shell has ended, its output says so.
      if (size) await this.#call("Update", { pty: { size } }).catch(() => {});
      if (keys) await this.#call("SendInput", { input: { pty: btoa(keys) } }).catch(() => {});
    }
    this.#isBusy = false;
  }
}

// Gives why it ended. Output is read no faster than `draw` takes it.
async function runShell(sandbox, size, keyboard, draw, signal) {
  const folder = `/airlock/v1/sandboxes/${sandbox().sandboxID}`;
  const request = {
    argv: ["/bin/sh", "-c", SHELL, "sh", workspaceOf(sandbox()) ?? "."],
    env: { TERM: "xterm-256color", LANG: "C.UTF-8" },
    stream: true,
    terminal: size,
  };
  const done = new AbortController();
  const follow = (pid) => {
    keyboard.connect((method, message) =>
      callGuest(
        sandbox(),
        `process.Process/${method}`,
        { process: { pid }, ...message },
        AbortSignal.any([signal, done.signal]),
      ),
    );
    // The call would wake a sandbox that has been paused.
    const hangUp = () =>
      sandbox()?.state === "running" &&
      api(
        "POST",
        `${folder}/processes/${pid}/signal`,
        { signal: SIGHUP },
        { keepalive: true },
      ).catch(() => {});
    signal.addEventListener("abort", hangUp, { signal: done.signal });
    addEventListener("pagehide", hangUp, { signal: done.signal });
  };
  try {
    for await (const events of eventsOf(
      await sendSignedIn("POST", `${folder}/exec`, request, { signal }),
    )) {
      await draw(events.map((event) => atob(event.terminal ?? "")).join(""));
      for (const event of events) {
        if (event.pid) follow(event.pid);
        if (event.error) return event.error.message;
        if ("exitCode" in event) return `The shell exited with ${event.exitCode}.`;
      }
    }
    return "The connection was cut.";
  } catch (error) {
    return error instanceof TypeError ? "The connection was cut." : error.message;
  } finally {
    done.abort();
  }
}

export function terminalTab({ signal, sandbox }) {
  const frame = h("iframe", {
    class: "terminal",
    title: "Terminal",
    sandbox: "allow-scripts",
    src: "/console/terminal/frame.html",
  });
  const status = h("div", { class: "ended" });
  // A frame with no origin cannot be named.
  const tell = (message) => frame.contentWindow?.postMessage(message, "*");
  let keyboard = null;
  let size = null;
  let onDrawn = () => {};

  function draw(output) {
    tell({ output });
    return new Promise((resolve) => (onDrawn = resolve));
  }

  async function start() {
    fill(status);
    tell({ begin: true });
    keyboard = new Keyboard();
    const reason = await runShell(sandbox, size, keyboard, draw, signal);
    keyboard = null;
    fill(
      status,
      notice(reason),
      button("New shell", () => void start(), "primary"),
    );
  }

  function hear({ source, data }) {
    if (source !== frame.contentWindow) return;
    if (data.isMissing)
      fill(
        frame.parentNode,
        notice("This server was built without xterm.js: see docs/console.md.", "bad"),
      );
    if (data.isDrawn) onDrawn();
    if (typeof data.keys === "string") keyboard?.type(data.keys);
    if (!data.size) return;
    const isFirst = !size;
    size = { cols: Number(data.size.cols), rows: Number(data.size.rows) };
    if (isFirst) start();
    else keyboard?.resize(size);
  }

  addEventListener("message", hear, { signal });
  return [status, frame];
}
