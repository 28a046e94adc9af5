import { get } from "../lib/api.js";
import {
  badge,
  code,
  dim,
  heading,
  listing,
  live,
  logView,
  notice,
  when,
} from "../lib/controls.js";
import { drawer, fill, h } from "../lib/dom.js";
import { mebibytes, size } from "../lib/format.js";

const LINES_PER_CALL = 1000;
const MAX_LINES = 10_000;

const tagsOf = ({ tags }) => tags.join(", ") || dim("–");

export function templatesPage({ signal }) {
  const nameOf = ({ templateID, names, builtIn }) =>
    builtIn
      ? [code(names[0]), " ", dim("built in")]
      : h("a", { href: `#/templates/${templateID}` }, code(names[0]));
  const list = listing({
    signal,
    path: () => "/v2/templates?limit=100",
    whenEmpty: "No templates.",
    columns: [
      ["Template", nameOf, "lead"],
      ["Status", (each) => badge(each.buildStatus)],
      ["Tags", tagsOf],
      ["Size", size],
      ["Disk", (each) => (each.diskSizeMB ? mebibytes(each.diskSizeMB) : dim("–"))],
      ["Updated", (each) => (each.builtIn ? dim("–") : when(each.updatedAt))],
    ],
  });
  return [
    heading("h1", "Templates"),
    list.element,
    h(
      "p",
      { class: "dim" },
      "Build one from a Dockerfile with ",
      code("airlock template build NAME DIR"),
      ".",
    ),
  ];
}

function buildLog(signal, template, build) {
  const log = logView("Build log");
  const notes = h("div");
  const drawNotes = drawer(notes, ({ reason, isCut }) => [
    reason && notice(reason.message, "bad"),
    isCut && notice(`These are the last ${MAX_LINES} lines.`),
  ]);
  const ended = new AbortController();
  let lines = [];
  let offset = 0;
  const { problem } = live(AbortSignal.any([signal, ended.signal]), 1, async () => {
    let progress;
    do {
      progress = await get(
        `/templates/${template}/builds/${build}/status?logsOffset=${offset}&limit=${LINES_PER_CALL}`,
        signal,
      );
      lines = [
        ...lines,
        ...progress.logEntries.map((line) => ({ ...line, number: offset++ })),
      ].slice(-MAX_LINES);
    } while (progress.logEntries.length > 0);
    log.show(lines);
    drawNotes({ reason: progress.reason, isCut: offset > MAX_LINES });
    if (progress.status === "ready" || progress.status === "error") ended.abort();
  });
  return [heading("h2", ["Log of ", code(build)]), problem, notes, log.element];
}

export function templatePage({ signal, id }) {
  const name = code(id);
  const detail = h("section");
  let shown = null;
  const showLog = (build) => {
    shown?.abort();
    shown = new AbortController();
    fill(detail, buildLog(AbortSignal.any([signal, shown.signal]), id, build));
  };
  const builds = listing({
    signal,
    path: () => `/templates/${id}/builds?limit=10`,
    async prepare(items) {
      if (!shown) fill(name, (await get(`/v2/templates/${id}`, signal)).names[0]);
      if (!shown && items.length > 0) showLog(items[0].buildID);
      return items;
    },
    whenEmpty: "No builds.",
    columns: [
      [
        "Build",
        ({ buildID }) =>
          h("button", { class: "link", onclick: () => showLog(buildID) }, code(buildID)),
        "lead",
      ],
      ["Status", (each) => badge(each.status)],
      ["Tags", tagsOf],
      ["Size", size],
      ["Started", (each) => when(each.createdAt)],
      [
        "Took",
        ({ createdAt, finishedAt }) =>
          finishedAt
            ? `${Math.round((new Date(finishedAt) - new Date(createdAt)) / 1000)} s`
            : dim("–"),
      ],
    ],
  });
  return [heading("h1", name), builds.element, detail];
}
