import { api } from "../lib/api.js";
import {
  badge,
  button,
  code,
  dim,
  heading,
  listing,
  sandboxLink,
  select,
  toast,
  when,
} from "../lib/controls.js";

export async function allow(id, rule) {
  await api("POST", `/airlock/v1/sandboxes/${id}/network/allow`, { allowOut: [rule] });
  toast([code(rule), " is allowed for ", sandboxLink(id)]);
}

const destination = ({ host, port }) => code(port ? `${host}:${port}` : host);

function outcome({ allowed, reason, count }) {
  return [badge(allowed ? "allowed" : "refused"), " ", dim(!allowed && reason, count > 1 && ` ×${count}`)];
}

// Of the sandbox `id`, or else of the whole project.
export function egressLog({ signal, level, id, sandbox = () => null, changed = () => {} }) {
  const added = new Set();
  let held = [];
  const isAdded = ({ sandboxID, allowWith }) => {
    const network = sandbox()?.network;
    return network
      ? Boolean(network.allowOut?.includes(allowWith))
      : added.has(`${sandboxID} ${allowWith}`);
  };
  // The guest chose the host, so the button shows the very rule that it adds.
  const remedy = (entry) => {
    if (!entry.allowWith) return null;
    if (entry.isAdded) return dim("allowed since");
    return button(["Allow ", code(entry.allowWith)], async () => {
      await allow(entry.sandboxID, entry.allowWith);
      added.add(`${entry.sandboxID} ${entry.allowWith}`);
      changed();
      list.refresh();
    });
  };
  const refused = select(
    { "aria-label": "Decisions" },
    { false: "All decisions", true: "Only refusals" },
  );
  const list = listing({
    signal,
    path: () => `/airlock/v1/audit?limit=100&refused=${refused.value}${id ? `&sandbox=${id}` : ""}`,
    // A guest could otherwise slip a host of its choice under a pointer that is about to click.
    prepare: (entries) => {
      if (!list.element.querySelector("td.end:hover")) held = entries;
      return held.map((entry) => ({ ...entry, isAdded: isAdded(entry) }));
    },
    whenEmpty: "No connections have been logged.",
    columns: [
      ["Destination", destination, "lead"],
      [
        "Request",
        ({ protocol, method, path }) => (method ? code(`${method} ${path}`) : dim(protocol)),
        "long",
      ],
      ["Decision", outcome],
      !id && ["Sandbox", (entry) => sandboxLink(entry.sandboxID)],
      ["Time", (entry) => when(entry.time)],
      ["", remedy, "end"],
    ].filter(Boolean),
  });
  refused.addEventListener("change", list.refresh);
  return [heading(level, "Egress log", refused), list.element];
}

export const egressPage = ({ signal }) => egressLog({ signal, level: "h1" });
