import { api, get } from "../lib/api.js";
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

// Gives the rules of a sandbox's allowlist, or null once it has ended.
const rulesOf = (id, signal) =>
  get(`/sandboxes/${id}`, signal).then(
    ({ network }) => network?.allowOut ?? [],
    (error) => (error.status === 404 ? null : []),
  );

// Of the sandbox `id`, or else of the whole project.
export function egressLog({ signal, level, id, sandbox = () => null, changed = () => {} }) {
  const asked = new Map(); // Each sandbox is asked once, and again after a click.
  let held = [];
  const withStanding = async (entry) => {
    const { sandboxID, allowWith } = entry;
    if (!allowWith) return entry;
    if (!id && !asked.has(sandboxID)) asked.set(sandboxID, rulesOf(sandboxID, signal));
    const rules = id ? (sandbox()?.network?.allowOut ?? []) : await asked.get(sandboxID);
    return { ...entry, hasEnded: !rules, isAdded: Boolean(rules?.includes(allowWith)) };
  };
  // The guest chose the host, so the button shows the very rule that it adds.
  const remedy = (entry) => {
    if (!entry.allowWith) return null;
    if (entry.hasEnded) return dim("the sandbox has ended");
    if (entry.isAdded) return dim("allowed since");
    return button(["Allow ", code(entry.allowWith)], () =>
      allow(entry.sandboxID, entry.allowWith).finally(() => {
        asked.delete(entry.sandboxID);
        changed();
        list.refresh();
      }),
    );
  };
  const refused = select(
    { "aria-label": "Decisions" },
    { false: "All decisions", true: "Only refusals" },
  );
  const list = listing({
    signal,
    path: () => `/airlock/v1/audit?limit=100&refused=${refused.value}${id ? `&sandbox=${id}` : ""}`,
    // A guest could otherwise slip a host of its choice under a pointer that is about to click.
    prepare: async (entries) => {
      const [newest, same] = await Promise.all(
        [entries, held].map((each) => Promise.all(each.map(withStanding))),
      );
      held = list.element.querySelector("td.end:hover") ? same : newest;
      return held;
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
