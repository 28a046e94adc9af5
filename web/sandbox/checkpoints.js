import { api, get } from "../lib/api.js";
import {
  actions,
  badge,
  button,
  code,
  confirm,
  dim,
  live,
  sandboxLink,
  toast,
  when,
} from "../lib/controls.js";
import { h, listDrawer } from "../lib/dom.js";
import { bytes, moment } from "../lib/format.js";

const CAUSES = {
  scheduled: "On schedule",
  manual: "Asked for",
  pause: "At a pause",
  fork: "At a fork",
  snapshot: "For a snapshot",
  rollback: "Before a rollback",
  crash: "After a crash",
  build: "Built",
};

export async function fork(id, checkpointID) {
  const path = `/airlock/v1/sandboxes/${id}/fork`;
  const [{ sandbox, error }] = await api("POST", path, { checkpointID });
  if (error) throw new Error(error.message);
  toast(["Forked as ", sandboxLink(sandbox.sandboxID)]);
}

function rollBack({ id, sandbox }, { checkpointID, contents, takenAt }, done) {
  const what =
    contents === "full"
      ? "Its disk, memory and processes return"
      : "It boots anew, with its disk returned";
  const undo =
    sandbox().durability === "full"
      ? "The present is kept as a checkpoint."
      : "The present is lost.";
  return confirm({
    title: "Roll back?",
    text: `${what} to ${moment(takenAt)}. ${undo}`,
    action: "Roll back",
    async submit() {
      await api("POST", `/airlock/v1/sandboxes/${id}/rollback`, { checkpointID }).finally(done);
      toast(`Rolled back to ${moment(takenAt)}`);
    },
  });
}

function remove({ id }, { checkpointID, takenAt }, done) {
  return confirm({
    title: "Delete this checkpoint?",
    text: `The sandbox can then no longer be rolled back to ${moment(takenAt)}.`,
    action: "Delete",
    kind: "danger",
    submit: () =>
      api("DELETE", `/airlock/v1/sandboxes/${id}/checkpoints/${checkpointID}`).finally(done),
  });
}

function entry(context, checkpoint, done) {
  const { checkpointID, cause, contents, takenAt, addedBytes, uploadedAt, isHead } = checkpoint;
  const details = [
    contents === "full" ? "memory and disk" : "disk only",
    `+${bytes(addedBytes)}`,
    uploadedAt ? "uploaded" : "not uploaded",
  ];
  return h(
    "li",
    { class: contents },
    h(
      "div",
      {},
      h(
        "div",
        {},
        h("strong", {}, when(takenAt)),
        " ",
        CAUSES[cause] ?? cause,
        " ",
        isHead && badge("head"),
      ),
      dim(code(checkpointID), " · ", details.join(" · ")),
    ),
    actions(
      !isHead && button("Delete", () => remove(context, checkpoint, done), "quiet"),
      button("Fork", () => fork(context.id, checkpointID)),
      button("Roll back", () => rollBack(context, checkpoint, done)),
    ),
  );
}

export function checkpointsTab(context) {
  const { signal, id, sandbox } = context;
  const path = `/airlock/v1/sandboxes/${id}/checkpoints`;
  const past = h("ol", { "aria-label": "Checkpoints" });
  const draw = listDrawer(past, (checkpoint) => entry(context, checkpoint, done));
  const { refresh, problem } = live(signal, 2, async () => {
    const all = await get(path, signal);
    draw(all.map((each) => ({ ...each, isHead: each.checkpointID === sandbox().checkpointID })));
  });
  function done() {
    context.refresh();
    refresh();
  }
  const present = h(
    "li",
    { class: "present" },
    h(
      "div",
      {},
      h("div", {}, h("strong", {}, "Now")),
      dim("It descends from the checkpoint that is marked head."),
    ),
    actions(
      button("Fork from here", () => fork(id).finally(done)),
      button("Take checkpoint", () => api("POST", path, {}).finally(done), "primary"),
    ),
  );
  return [problem, h("div", { class: "card timeline" }, h("ol", {}, present), past)];
}
