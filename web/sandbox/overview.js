import { get } from "../lib/api.js";
import { code, facts, heading, live, logView, select, when } from "../lib/controls.js";
import { drawer, h } from "../lib/dom.js";
import { mebibytes, size, visible } from "../lib/format.js";
import { CPU, extendSamples, MEMORY, plot } from "../lib/plots.js";
import { poll, within } from "../lib/poll.js";

function describe(sandbox) {
  const isPaused = sandbox.state === "paused";
  const end = isPaused ? sandbox.expiresAt : !sandbox.endAt.startsWith("9999") && sandbox.endAt;
  const metadata = Object.entries(sandbox.metadata).map((pair) =>
    h("div", {}, code(visible(pair.join("=")))),
  );
  return facts([
    ["Template", sandbox.alias],
    ["Size", `${size(sandbox)} · ${mebibytes(sandbox.diskSizeMB)} disk`],
    ["Started", when(sandbox.startedAt)],
    [
      !isPaused && sandbox.lifecycle.onTimeout === "pause" ? "Pauses" : "Ends",
      end ? when(end) : "never",
    ],
    ["Durability", sandbox.durability],
    ["Node", sandbox.node],
    ["Paused because", sandbox.pausedBecause],
    [
      "Crashes",
      sandbox.crashes > 0 && `${sandbox.crashes}; the last: ${visible(sandbox.lastCrash ?? "")}`,
    ],
    ["Trouble", sandbox.trouble && visible(sandbox.trouble)],
    ["Metadata", metadata.length > 0 && metadata],
  ]);
}

function usage(signal, id) {
  const plots = [plot(CPU), plot(MEMORY)];
  const span = select(
    { "aria-label": "Period" },
    { 2: "2 minutes", 10: "10 minutes", 60: "1 hour" },
  );
  let samples = [];
  const draw = () => plots.forEach((each) => each.show(samples, Number(span.value)));
  span.addEventListener("change", draw);
  draw();
  const { problem } = live(signal, 2, async () => {
    samples = await extendSamples(id, samples, signal);
    draw();
  });
  return [
    heading("h2", "Usage", span),
    problem,
    h(
      "div",
      { class: "plots" },
      plots.map((each) => each.element),
    ),
  ];
}

function events(signal, id) {
  const log = logView("Events");
  const { problem } = live(signal, 3, async () => {
    const { logs } = await get(
      `/v2/sandboxes/${id}/logs?direction=backward&limit=200`,
      within(signal, 20),
    );
    log.show(logs.reverse());
  });
  return [heading("h2", "Events"), problem, log.element];
}

export function overviewTab({ signal, id, sandbox }) {
  const summary = h("div");
  const draw = drawer(summary, describe);
  poll(signal, 1, () => draw({ ...sandbox(), uploadedStateAgeSeconds: undefined }));
  return [summary, usage(signal, id), events(signal, id)];
}
