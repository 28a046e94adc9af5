import { ask, button, code, facts, field, heading } from "../lib/controls.js";
import { drawer, h } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { allow, egressLog } from "../pages/egress.js";

const EVERYTHING = "0.0.0.0/0";

function describe(network) {
  if (!network) return facts([["Policy", "unknown while the project's key cannot be used"]]);
  const { allowOut = [], denyOut = [], rules = {}, egressProxy } = network;
  const denied = denyOut.filter((range) => range !== EVERYTHING);
  const closed = allowOut.length > 0 ? "Allowlist" : "No network";
  const open = denied.length > 0 ? "Denylist" : "Open";
  const list = (items) => items.length > 0 && items.map((item) => h("div", {}, code(item)));
  return facts([
    ["Policy", denyOut.includes(EVERYTHING) ? closed : open],
    ["Allowed", list(allowOut)],
    ["Denied", list(denied)],
    ["Headers are set for", list(Object.keys(rules))],
    ["Proxy", egressProxy?.address],
    ["Previews", network.allowPublicTraffic ? "public" : "private"],
  ]);
}

export function networkTab({ signal, id, sandbox, refresh }) {
  const policy = h("div");
  const draw = drawer(policy, describe);
  poll(signal, 0.5, () => draw(sandbox().network ?? null));
  const add = () =>
    ask({
      title: "Allow a host",
      action: "Allow",
      body: field(
        "Rule",
        h("input", { name: "rule", required: true, spellcheck: "false" }),
        "Such as example.com, *.example.com, db.example.com:5432 or GET example.com /v1",
      ),
      submit: ({ rule }) => allow(id, rule).finally(refresh),
    });
  return [
    heading("h2", "Policy", button("Allow a host", add)),
    policy,
    egressLog({ signal, level: "h2", id, sandbox, changed: refresh }),
  ];
}
