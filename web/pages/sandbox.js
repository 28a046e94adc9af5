// One sandbox: what can be done to it, and its tabs.
import { api, get } from "../lib/api.js";
import { actions, badge, button, code, confirm, dim, live, notice } from "../lib/controls.js";
import { drawer, fill, h } from "../lib/dom.js";
import { checkpointsTab, fork } from "../sandbox/checkpoints.js";
import { filesTab } from "../sandbox/files.js";
import { networkTab } from "../sandbox/network.js";
import { overviewTab } from "../sandbox/overview.js";
import { terminalTab } from "../sandbox/terminal.js";

// A tab is given {signal, id, sandbox, refresh}, where sandbox() is the newest that is known of it.
// One that `isInGuest` would wake a paused sandbox. It also stays while another tab is shown.
const TABS = new Map([
  ["overview", { title: "Overview", make: overviewTab }],
  ["terminal", { title: "Terminal", make: terminalTab, isInGuest: true }],
  ["files", { title: "Files", make: filesTab, isInGuest: true }],
  ["checkpoints", { title: "Checkpoints", make: checkpointsTab }],
  ["network", { title: "Network", make: networkTab }],
]);

function currentTab() {
  const name = location.hash.split("/")[3];
  return TABS.has(name) ? name : "overview";
}

function controls(id, state, refresh) {
  const post = (path) => () => api("POST", path, {}).finally(refresh);
  const remove = () =>
    confirm({
      title: "Delete this sandbox?",
      text: "Its disk and all of its checkpoints go with it. This cannot be undone.",
      action: "Delete",
      kind: "danger",
      async submit() {
        await api("DELETE", `/sandboxes/${id}`);
        location.hash = "#/sandboxes";
      },
    });
  return actions(
    state === "running" && button("Pause", post(`/sandboxes/${id}/pause`)),
    state === "paused" && button("Resume", post(`/airlock/v1/sandboxes/${id}/resume`), "primary"),
    button("Fork", () => fork(id)),
    button("Delete", remove, "risky"),
  );
}

function tabs(context) {
  const links = h("nav", { class: "tabs", "aria-label": "Sandbox" });
  const panes = h("div");
  const open = new Map();
  const drawLinks = drawer(links, (current) =>
    [...TABS].map(([name, { title }]) =>
      h(
        "a",
        { href: `#/sandboxes/${context.id}/${name}`, "aria-current": name === current && "page" },
        title,
      ),
    ),
  );
  const update = () => {
    const current = currentTab();
    const { state } = context.sandbox();
    drawLinks(current);
    for (const [name, pane] of open) {
      const { isInGuest } = TABS.get(name);
      pane.element.hidden = name !== current;
      if (isInGuest ? pane.isRunning === (state === "running") : name === current) continue;
      pane.stop.abort();
      pane.element.remove();
      open.delete(name);
    }
    if (open.has(current)) return;
    const { make, isInGuest } = TABS.get(current);
    const pane = {
      stop: new AbortController(),
      element: h("section"),
      isRunning: state === "running",
    };
    const signal = AbortSignal.any([context.signal, pane.stop.signal]);
    fill(
      pane.element,
      isInGuest && !pane.isRunning
        ? notice("The sandbox is not running.")
        : make({ ...context, signal }),
    );
    panes.append(pane.element);
    open.set(current, pane);
  };
  return { element: [links, panes], update };
}

export function sandboxPage({ signal, id }) {
  let known = null;
  const title = h("div", { class: "heading" }, h("h1", {}, code(id)));
  const body = h("div");
  const drawTitle = drawer(title, ({ state, progress }) => [
    h("h1", {}, code(id), state && badge(state), progress && dim(progress)),
    state && controls(id, state, refresh),
  ]);
  const stop = new AbortController();
  const { refresh, problem } = live(signal, 2, async () => {
    try {
      const parts = await Promise.all([
        get(`/sandboxes/${id}`, signal),
        get(`/airlock/v1/sandboxes/${id}`, signal),
      ]);
      const isFirst = !known;
      known = Object.assign(...parts);
      drawTitle({ state: known.state, progress: known.progress });
      if (isFirst) fill(body, view.element);
      view.update();
    } catch (error) {
      if (error.status === 404) {
        stop.abort();
        known = null;
        drawTitle({});
        fill(body);
      }
      throw error;
    }
  });
  const view = tabs({
    signal: AbortSignal.any([signal, stop.signal]),
    id,
    sandbox: () => known,
    refresh,
  });
  addEventListener("hashchange", () => known && view.update(), { signal });
  return [title, problem, body];
}
