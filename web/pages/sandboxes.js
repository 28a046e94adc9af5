import { api, get } from "../lib/api.js";
import {
  ask,
  badge,
  button,
  code,
  dim,
  field,
  heading,
  listing,
  sandboxLink,
  select,
  when,
} from "../lib/controls.js";
import { fill, h } from "../lib/dom.js";
import { size, visible } from "../lib/format.js";
import { CPU, extendSamples, MEMORY, sparkline } from "../lib/plots.js";
import { poll } from "../lib/poll.js";

async function create() {
  const templates = await get("/templates");
  const names = templates
    .filter((each) => each.builtIn || each.defaultBuild)
    .map((each) => each.names[0]);
  const choice = select(
    { name: "template" },
    Object.fromEntries(names.map((name) => [name, name])),
  );
  choice.value = "base";
  await ask({
    title: "New sandbox",
    action: "Create",
    body: [
      field("Template", choice),
      field(
        "Allowed hosts",
        h("textarea", { name: "rules", rows: 3, placeholder: "example.com", spellcheck: "false" }),
        "One rule on each line. With none, it has no network.",
      ),
    ],
    async submit({ template, rules }) {
      const allowOut = rules.split("\n").filter((line) => line.trim());
      const made = await api("POST", "/airlock/v1/sandboxes", {
        templateID: template,
        network: { allowOut },
      });
      location.hash = `#/sandboxes/${made.sandboxID}`;
    },
  });
}

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// Only the running sandboxes that are in view are asked, two at a time.
function sparklines(signal) {
  let watched = new Map();
  const cell = ({ sandboxID }, measure) => watched.get(sandboxID)?.cells.get(measure) ?? dim("–");
  const update = async ([id, entry]) => {
    entry.samples = await extendSamples(id, entry.samples, signal).catch(() => []);
    for (const [measure, element] of entry.cells) fill(element, sparkline(entry.samples, measure));
  };
  const refresh = poll(signal, 3, async () => {
    const queue = [...watched].filter(([, { cells }]) => isInView(cells.get(CPU)));
    const work = async () => {
      while (queue.length > 0) await update(queue.shift());
    };
    await Promise.all([work(), work()]);
  });
  const watch = (sandboxes) => {
    const fresh = () => ({
      samples: [],
      cells: new Map([CPU, MEMORY].map((measure) => [measure, h("span", { class: "spark" })])),
    });
    const running = sandboxes
      .filter(({ state }) => state === "running")
      .map((each) => each.sandboxID);
    if (running.some((id) => !watched.has(id))) setTimeout(refresh);
    watched = new Map(running.map((id) => [id, watched.get(id) ?? fresh()]));
    return sandboxes;
  };
  return { cell, watch };
}

function identity({ sandboxID, metadata }) {
  const pairs = Object.entries(metadata).map((pair) => pair.join("="));
  return [
    sandboxLink(sandboxID),
    pairs.length > 0 && h("div", { class: "dim clipped" }, visible(pairs.join(" ").slice(0, 200))),
  ];
}

export function sandboxesPage({ signal }) {
  const state = select(
    { "aria-label": "State" },
    { "": "All states", running: "Running", paused: "Paused" },
  );
  const usage = sparklines(signal);
  const list = listing({
    signal,
    path: () => `/v2/sandboxes?state=${state.value}`,
    prepare: usage.watch,
    whenEmpty: [
      "No sandboxes. Make one here, with an E2B SDK, or with ",
      code("airlock create"),
      ".",
    ],
    columns: [
      ["Sandbox", identity, "lead"],
      ["State", (each) => badge(each.state)],
      ["Template", (each) => each.alias],
      ["Size", size],
      ["CPU", (each) => usage.cell(each, CPU)],
      ["Memory", (each) => usage.cell(each, MEMORY)],
      ["Started", (each) => when(each.startedAt)],
    ],
  });
  state.addEventListener("change", list.refresh);
  return [
    heading("h1", "Sandboxes", state, button("New sandbox", create, "primary")),
    list.element,
  ];
}
