// Secrets. A value can be written here, and no route gives one back.
import { api, route } from "../lib/api.js";
import {
  actions,
  ask,
  badge,
  button,
  code,
  confirm,
  dim,
  field,
  heading,
  listing,
  sandboxLink,
  select,
  toast,
  when,
} from "../lib/controls.js";
import { h } from "../lib/dom.js";

const KINDS = {
  header: "Header",
  password: "Password, for the browser",
  totp: "TOTP key, for the browser",
};

// It is not of the type password, which a browser would offer to save as the console's own.
const valueField = () =>
  field(
    "Value",
    h("input", {
      name: "value",
      class: "masked",
      required: true,
      autocomplete: "off",
      spellcheck: "false",
      autocapitalize: "off",
    }),
  );

async function store(name, secret) {
  const { version } = await api("PUT", route`/airlock/v1/secrets/${name}`, secret);
  toast(["Saved version ", String(version), " of ", code(name)]);
}

function add() {
  const header = field(
    "Header",
    h("input", { name: "header", value: "Authorization: Bearer {}", spellcheck: "false" }),
    "The value goes in place of {}.",
  );
  const onchange = ({ target }) => (header.hidden = target.value !== "header");
  return ask({
    title: "New credential",
    action: "Save",
    body: [
      field(
        "Name",
        h("input", {
          name: "name",
          required: true,
          pattern: "[A-Za-z0-9_\\-]+",
          placeholder: "GH_TOKEN",
          spellcheck: "false",
        }),
        "Letters, digits, _ and -.",
      ),
      valueField(),
      field(
        "Hosts",
        h("textarea", {
          name: "hosts",
          required: true,
          rows: 2,
          placeholder: "api.github.com",
          spellcheck: "false",
        }),
        "One on each line. The value goes to no other.",
      ),
      field("Kind", select({ name: "kind", onchange }, KINDS)),
      header,
    ],
    async submit({ name, value, hosts, kind, header }) {
      const existing = await api("GET", "/airlock/v1/secrets");
      if (
        existing.some(
          (each) => each.scope === "project" && each.name.toLowerCase() === name.toLowerCase(),
        )
      ) {
        throw new Error(`${name} exists already. Use its New value.`);
      }
      const terms = {
        kind,
        hosts: hosts.split("\n").filter((line) => line.trim()),
        ...(kind === "header" && { header }),
      };
      await store(name, { value, ...terms });
    },
  });
}

function rotate({ name }) {
  return ask({
    title: `New value for ${name}`,
    action: "Save",
    body: valueField(),
    submit: (fields) => store(name, fields),
  });
}

function remove({ name }) {
  return confirm({
    title: `Delete ${name}?`,
    text: "Sandboxes lose it at once, and the streams that use it are cut.",
    action: "Delete",
    kind: "danger",
    submit: () => api("DELETE", route`/airlock/v1/secrets/${name}`),
  });
}

function auditLog(signal) {
  const where = ({ host, method, path }) =>
    host ? code([method, host + (path ?? "")].join(" ").trim()) : dim("–");
  return listing({
    signal,
    path: () => "/airlock/v1/secret-audit?limit=50",
    whenEmpty: "No credential has been set or used.",
    columns: [
      ["Action", ({ action, secret }) => [action, " ", secret && code(secret)], "lead"],
      [
        "Outcome",
        ({ allowed, reason }) => [badge(allowed ? "allowed" : "refused"), " ", dim(reason)],
      ],
      [
        "By",
        ({ who, sandboxID }) => (who === `sandbox ${sandboxID}` ? sandboxLink(sandboxID) : who),
        "long",
      ],
      ["For", where, "long"],
      ["Time", (entry) => when(entry.time)],
    ],
  });
}

export function credentialsPage({ signal }) {
  const changing = (change, secret) => async () => {
    await change(secret);
    secrets.refresh();
    log.refresh();
  };
  // An organization's are the administrator's to change.
  const controls = (secret) =>
    secret.scope === "project" &&
    actions(
      button("Delete", changing(remove, secret), "quiet"),
      button("New value", changing(rotate, secret)),
    );
  const secrets = listing({
    signal,
    path: () => "/airlock/v1/secrets",
    whenEmpty: "No credentials. A sandbox can use one without being able to read it.",
    columns: [
      ["Name", (each) => code(each.name), "lead"],
      [
        "Hosts",
        ({ hosts }) =>
          hosts.length > 0 ? hosts.map((host) => h("div", {}, code(host))) : dim("those of a rule"),
        "long",
      ],
      ["Sent as", (each) => (each.header ? code(each.header) : each.kind), "long"],
      ["Scope", (each) => each.scope],
      ["Version", (each) => each.version],
      ["Expires", (each) => (each.expiresAt ? when(each.expiresAt) : dim("never"))],
      ["", controls, "end"],
    ],
  });
  const log = auditLog(signal);
  return [
    heading("h1", "Credentials", button("New credential", changing(add), "primary")),
    secrets.element,
    heading("h2", "Changes and uses"),
    log.element,
  ];
}
