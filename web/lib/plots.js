// A sandbox's use of processor and memory. Asking for it neither wakes it nor keeps it awake.
import { get, route } from "./api.js";
import { fill, h, svg } from "./dom.js";
import { bytes, percent } from "./format.js";
import { within } from "./poll.js";

const SECONDS_KEPT = 3600;
// Samples come every 5 seconds. A longer gap was a pause or a rollback.
const LONGEST_STEP = 20;

export const CPU = {
  title: "CPU",
  share: (sample) => sample.cpuUsedPct / 100,
  value: (sample) => percent(sample.cpuUsedPct),
  ceiling: (sample) => `${sample.cpuCount} vCPU`,
};

export const MEMORY = {
  title: "Memory",
  share: (sample) => sample.memUsed / sample.memTotal,
  value: (sample) => bytes(sample.memUsed),
  ceiling: (sample) => bytes(sample.memTotal),
};

// Gives the samples that are known, and the newer ones after them.
export async function extendSamples(id, known, signal) {
  const start = known.at(-1)?.timestampUnix ?? 0;
  const newer = await get(route`/sandboxes/${id}/metrics?start=${start}`, within(signal, 10));
  if (newer.length === 0) return known;
  const all = [...known.filter((each) => each.timestampUnix < newer[0].timestampUnix), ...newer];
  const oldest = all.at(-1).timestampUnix - SECONDS_KEPT;
  return all.filter((each) => each.timestampUnix >= oldest).slice(-SECONDS_KEPT);
}

// Runs of [x, y], each from 0 to 100, with the newest sample at the right edge.
function runsOf(samples, measure, seconds) {
  const end = samples.at(-1)?.timestampUnix;
  const runs = [];
  let previous = -Infinity;
  for (const sample of samples) {
    const age = end - sample.timestampUnix;
    if (age < 0 || age > seconds) continue;
    if (sample.timestampUnix - previous > LONGEST_STEP) runs.push([]);
    previous = sample.timestampUnix;
    const share = Math.min(Math.max(measure.share(sample) || 0, 0), 1);
    runs.at(-1).push([100 - (100 * age) / seconds, 100 - 100 * share]);
  }
  return runs;
}

function curve(samples, measure, seconds) {
  const shapes = runsOf(samples, measure, seconds).map((run) => [
    svg("polygon", { points: [[run[0][0], 100], ...run, [run.at(-1)[0], 100]].join(" ") }),
    svg("polyline", { points: [run[0], ...run].join(" ") }),
  ]);
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };
  return svg("svg", { class: `curve ${measure.title.toLowerCase()}`, ...frame }, shapes);
}

export function sparkline(samples, measure) {
  const last = samples.at(-1);
  return last ? [curve(samples, measure, 120), measure.value(last)] : null;
}

// Gives {element, show(samples, minutes)}.
export function plot(measure) {
  const element = h("figure", { class: "card plot", "aria-label": measure.title });
  const show = (samples, minutes) => {
    const last = samples.at(-1);
    fill(
      element,
      h(
        "figcaption",
        {},
        measure.title,
        h("strong", {}, last ? measure.value(last) : "–"),
        last && `of ${measure.ceiling(last)}`,
      ),
      curve(samples, measure, minutes * 60),
      h(
        "div",
        { class: "axis" },
        h("span", {}, `${minutes} min earlier`),
        h("span", {}, last ? new Date(last.timestamp).toLocaleTimeString() : "no samples"),
      ),
    );
  };
  return { element, show };
}
