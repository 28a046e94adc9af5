// The parts that pages are made of.
import { getPages } from "./api.js";
import { fill, h, listDrawer } from "./dom.js";
import { moment } from "./format.js";
import { poll } from "./poll.js";

const TONES = new Map(
  Object.entries({
    good: ["running", "ready", "allowed"],
    busy: ["pausing", "resuming", "rolling back", "building", "waiting", "draining", "unready"],
    bad: ["error", "refused", "lost", "silent"],
  }).flatMap(([tone, words]) => words.map((word) => [word, tone])),
);

export const badge = (word) => h("span", { class: `badge ${TONES.get(word) ?? ""}` }, word);
export const code = (text) => h("code", {}, text);
export const dim = (...text) => h("span", { class: "dim" }, text);
export const when = (time) => h("time", { datetime: time, title: time }, moment(time));
export const sandboxLink = (id) => h("a", { href: `#/sandboxes/${id}` }, code(id));
export const actions = (...children) => h("div", { class: "actions" }, children);

export function heading(level, title, ...controls) {
  return h("div", { class: "heading" }, h(level, {}, title), actions(controls));
}

export function notice(text, tone = "") {
  return h("p", { class: `notice ${tone}`, role: tone === "bad" && "alert" }, text);
}

// Pairs whose value is empty are left out.
export function facts(pairs) {
  const pair = ([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h(
    "dl",
    { class: "card facts" },
    pairs.map((each) => pair(each) || null),
  );
}

export const toasts = h("div", { class: "toasts", role: "status" });

export function toast(text, tone = "") {
  const element = h("div", { class: `toast ${tone}` }, h("span", {}, text));
  element.append(
    h("button", { class: "quiet", "aria-label": "Dismiss", onclick: () => element.remove() }, "×"),
  );
  toasts.append(element);
  if (toasts.children.length > 3) toasts.firstChild.remove();
  if (tone !== "bad") setTimeout(() => element.remove(), 8000);
}

export async function attempt(work) {
  try {
    await work();
  } catch (error) {
    if (error.name !== "AbortError") toast(error.message, "bad");
  }
}

// It takes no second click while its work goes on, and tells of a failure.
export function button(label, work, kind = "") {
  const element = h("button", { type: "button", class: kind }, label);
  element.addEventListener("click", async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    await attempt(work);
    element.ariaBusy = null;
  });
  return element;
}

export function field(label, control, hint) {
  return h("div", { class: "field" }, h("label", {}, label, control), hint && h("small", {}, hint));
}

export function select(attributes, choices) {
  const option = ([value, label]) => h("option", { value }, label);
  return h("select", attributes, Object.entries(choices).map(option));
}

// Gives whether it was submitted. `submit` gets the fields, and its failure keeps the dialog open.
export function ask({ title, body, action, kind = "primary", submit = () => {} }) {
  const problem = h("div");
  const go = h("button", { class: kind }, action);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h("form", {}, h("h2", {}, title), body, problem, actions(cancel, go));
  const dialog = h("dialog", { "aria-label": title }, form);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (go.ariaBusy) return;
    go.ariaBusy = "true";
    try {
      await submit(Object.fromEntries(new FormData(form)));
      dialog.close("submitted");
    } catch (error) {
      if (dialog.open) fill(problem, notice(error.message, "bad"));
      else toast(error.message, "bad");
    }
    go.ariaBusy = null;
  });
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "submitted");
    });
  });
}

export const confirm = ({ text, ...rest }) => ask({ body: h("p", {}, text), ...rest });

// Keeps something up to date. Gives {refresh, problem}: an element that says why it is not.
export function live(signal, seconds, load) {
  const problem = h("div", { class: "problem" });
  const refresh = poll(signal, seconds, async () => {
    let message = "";
    try {
      await load();
    } catch (error) {
      message = error.name === "TimeoutError" ? "The sandbox does not answer." : error.message;
    }
    if (message !== problem.textContent) fill(problem, message !== "" && notice(message, "bad"));
  });
  return { refresh, problem };
}

// A column is [title, item => content, class]. Gives {element, show(items)}.
export function table(columns, whenEmpty) {
  const cell = (item) => (column) =>
    h("td", { "data-title": column[0], class: column[2] }, column[1](item));
  const titles = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const body = h("tbody");
  const grid = h("table", { hidden: true }, h("thead", {}, h("tr", {}, titles)), body);
  const empty = h("p", { class: "empty" }, "Loading…");
  const draw = listDrawer(body, (item) => h("tr", {}, columns.map(cell(item))));
  const show = (items) => {
    draw(items);
    grid.hidden = items.length === 0;
    empty.hidden = !grid.hidden;
    if (grid.hidden) fill(empty, whenEmpty);
  };
  return { element: h("div", { class: "card table" }, grid, empty), show };
}

// A table of one of the server's listings, which is read page by page. Gives {element, refresh}.
export function listing({
  signal,
  path,
  columns,
  whenEmpty,
  seconds = 3,
  prepare = (items) => items,
}) {
  let pages = 1;
  const rows = table(columns, whenEmpty);
  const more = h("button", { class: "more", hidden: true }, "Show more");
  const { refresh, problem } = live(signal, seconds, async () => {
    const { items, hasMore } = await getPages(path(), pages, signal);
    rows.show(await prepare(items));
    more.hidden = !hasMore;
  });
  more.addEventListener("click", () => {
    pages += 1;
    refresh();
  });
  return { element: h("div", {}, problem, rows.element, more), refresh };
}

// Lines of {timestamp, level, message}. It follows the end, unless the reader has scrolled away.
export function logView(label) {
  const element = h("div", { class: "card log", role: "region", "aria-label": label, tabindex: 0 });
  const draw = listDrawer(element, ({ timestamp, level, message }) =>
    h("div", { "data-level": level }, when(timestamp), h("span", {}, message)),
  );
  const show = (lines) => {
    const follows = element.scrollHeight - element.scrollTop - element.clientHeight < 24;
    draw(lines);
    if (follows) element.scrollTop = element.scrollHeight;
  };
  return { element, show };
}
