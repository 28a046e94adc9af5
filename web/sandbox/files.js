import { callGuest, readUpTo, route, sendToGuest, workspaceOf } from "../lib/api.js";
import {
  actions,
  attempt,
  button,
  code,
  confirm,
  dim,
  notice,
  table,
  toast,
  when,
} from "../lib/controls.js";
import { fill, h } from "../lib/dom.js";
import { bytes, visible } from "../lib/format.js";
import { within } from "../lib/poll.js";

const MAX_ENTRIES = 2000;
const MAX_SHOWN_BYTES = 256 * 2 ** 10;
const MAX_DOWNLOAD_BYTES = 256 * 2 ** 20;

const isFolder = (entry) => entry.type === "FILE_TYPE_DIRECTORY";
const parentOf = (path) => path.slice(0, path.lastIndexOf("/")) || "/";
const inOrder = (a, b) => isFolder(b) - isFolder(a) || a.name.localeCompare(b.name);

async function download(sandbox, { name, path, size }, signal) {
  const tooLarge = new Error(`It is larger than ${bytes(MAX_DOWNLOAD_BYTES)}: use airlock cp.`);
  if (Number(size) > MAX_DOWNLOAD_BYTES) throw tooLarge;
  const response = await sendToGuest(sandbox, "GET", route`/files?path=${path}`, undefined, signal);
  const { blob, isWhole } = await readUpTo(response, MAX_DOWNLOAD_BYTES);
  if (!isWhole) throw tooLarge;
  const href = URL.createObjectURL(blob);
  h("a", { href, download: visible(name) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function contentsOf(sandbox, { path }, signal) {
  const response = await sendToGuest(sandbox, "GET", route`/files?path=${path}`, undefined, signal);
  const { blob, isWhole } = await readUpTo(response, MAX_SHOWN_BYTES);
  const start = new Uint8Array(await blob.slice(0, 2).arrayBuffer()).join();
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[start] ?? "utf-8";
  const text = new TextDecoder(encoding).decode(await blob.arrayBuffer());
  if (text.includes("\0")) return notice("This is not a text file.");
  if (text === "") return notice("This file is empty.");
  return [
    !isWhole && notice(`These are its first ${bytes(MAX_SHOWN_BYTES)}.`),
    h(
      "pre",
      { class: "card contents", tabindex: 0, role: "region", "aria-label": "Contents" },
      text,
    ),
  ];
}

export function filesTab({ signal, sandbox }) {
  const place = h("input", { "aria-label": "Path", spellcheck: "false", autocapitalize: "off" });
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const buttons = actions();
  const view = h("div", {}, notice("Loading…"));
  let shown = { path: "/" };
  let loading = new AbortController();

  const ask = (method, path, stop = signal) =>
    callGuest(sandbox(), `filesystem.Filesystem/${method}`, { path }, stop);

  function nameOf(entry) {
    const label = visible(entry.name) + (isFolder(entry) ? "/" : "");
    const link = h("button", { class: "link", onclick: () => open(entry.path) }, code(label));
    return [link, entry.isSymlink && dim(" → ", visible(entry.symlinkTarget ?? ""))];
  }

  async function entriesOf({ path }, stop) {
    const { entries } = await ask("ListDir", path, stop);
    const columns = [
      ["Name", nameOf, "lead long"],
      ["Size", (entry) => (isFolder(entry) ? dim("–") : bytes(entry.size))],
      ["Owner", (entry) => visible(entry.owner ?? "")],
      ["Mode", (entry) => code(entry.permissions)],
      ["Modified", (entry) => when(entry.modifiedTime)],
    ];
    const rows = table(columns, "This folder is empty.");
    rows.show(entries.sort(inOrder).slice(0, MAX_ENTRIES));
    return [
      entries.length > MAX_ENTRIES &&
        notice(`These are the first ${MAX_ENTRIES} of ${entries.length}.`),
      rows.element,
    ];
  }

  // An empty path is the folder in which commands start.
  async function open(path) {
    loading.abort();
    const own = (loading = new AbortController());
    const stop = within(AbortSignal.any([signal, own.signal]), 60);
    view.ariaBusy = "true";
    try {
      const { entry } = await ask("Stat", path, stop);
      shown = entry;
      place.value = visible(entry.path);
      fill(
        buttons,
        isFolder(entry)
          ? button("Upload", () => picker.click())
          : button("Download", () => download(sandbox(), entry, signal)),
      );
      fill(
        view,
        await (isFolder(entry) ? entriesOf(entry, stop) : contentsOf(sandbox(), entry, stop)),
      );
    } catch (error) {
      if (own.signal.aborted) return;
      fill(
        view,
        notice(
          error.name === "TimeoutError" ? "The sandbox does not answer." : error.message,
          "bad",
        ),
      );
    }
    view.ariaBusy = null;
  }

  async function upload(folder, file) {
    const path = `${folder.replace(/\/$/, "")}/${file.name}`;
    const exists = await ask("Stat", path).catch((error) => {
      if (error.status !== 404) throw error;
    });
    const question = {
      title: "Replace this file?",
      text: code(visible(path)),
      action: "Replace",
      kind: "danger",
    };
    if (exists && !(await confirm(question))) return;
    // The file's own type could be that of a form.
    await sendToGuest(sandbox(), "POST", route`/files?path=${path}`, new Blob([file]), signal);
    toast(["Uploaded ", code(visible(file.name))]);
  }

  picker.addEventListener("change", async () => {
    const [folder, files] = [shown.path, [...picker.files]];
    picker.value = "";
    for (const file of files) await attempt(() => upload(folder, file));
    open(shown.path);
  });
  const go = (event) => {
    event.preventDefault();
    open(place.value === visible(shown.path) ? shown.path : place.value);
  };
  open(workspaceOf(sandbox()) ?? "");
  const up = button("Up", () => void open(parentOf(shown.path)));
  return [
    h("form", { class: "path", onsubmit: go }, up, place, h("button", {}, "Open"), buttons),
    picker,
    view,
  ];
}
