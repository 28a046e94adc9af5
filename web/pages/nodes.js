import { get } from "../lib/api.js";
import { badge, code, dim, facts, heading, live, notice, table, when } from "../lib/controls.js";
import { drawer, h } from "../lib/dom.js";
import { mebibytes } from "../lib/format.js";

function memory({ memoryAdmittedMB: value, memoryCapacityMB: max }) {
  return [
    h("progress", { value, max: max || 1, "aria-hidden": "true" }),
    ` ${mebibytes(value)} of ${mebibytes(max)}`,
  ];
}

function describe(status) {
  return facts([
    ["Version", status.version],
    ["VMM", [status.vmm, " ", dim(status.vmmReason)]],
    ["Isolation", status.isolation],
    ["Sandboxes", `${status.sandboxes}, and ${status.warmVms} warm`],
    ["Memory admitted", memory(status)],
    ["Creates from the warm pool", `${status.poolHits} of ${status.poolHits + status.poolMisses}`],
  ]);
}

export function nodesPage({ signal, viewer }) {
  const summary = h("div");
  const drawSummary = drawer(summary, describe);
  const nodes = table(
    [
      ["Node", ({ name, id }) => [name, h("div", { class: "dim" }, code(id))], "lead"],
      ["State", (node) => badge(node.state)],
      ["Address", (node) => code(node.address)],
      ["VMM", (node) => node.vmm],
      ["Sandboxes", (node) => `${node.sandboxes}, and ${node.warmVms} warm`],
      ["Memory admitted", memory],
      ["Uploads waiting", (node) => node.waitingUploads],
      ["Seen", (node) => when(node.seenAt)],
    ],
    "No node has joined. On a single machine, the server itself is the only one.",
  );
  // With no node ready there is no status, and the list matters most.
  const status = live(signal, 3, async () => drawSummary(await get("/airlock/v1/status", signal)));
  const title = [heading("h1", "Nodes"), status.problem, summary];
  if (!viewer.seesNodes) {
    return [
      title,
      notice([
        "To list each node, sign in with a link of the administrator's: ",
        code(`sudo airlock console --project ${viewer.project}`),
      ]),
    ];
  }
  const list = live(signal, 3, async () =>
    nodes.show(await get("/airlock/v1/console/nodes", signal)),
  );
  return [title, list.problem, nodes.element];
}
