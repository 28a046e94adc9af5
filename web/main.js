// Signs in, and shows the page that the address names.
import { api } from "./lib/api.js";
import { attempt, button, confirm, notice, toast, toasts } from "./lib/controls.js";
import { h } from "./lib/dom.js";
import { session } from "./lib/session.js";
import { credentialsPage } from "./pages/credentials.js";
import { egressPage } from "./pages/egress.js";
import { nodesPage } from "./pages/nodes.js";
import { sandboxPage } from "./pages/sandbox.js";
import { sandboxesPage } from "./pages/sandboxes.js";
import { templatePage, templatesPage } from "./pages/templates.js";

// A page is given {signal, id, viewer}, and gives its element. The signal tells it to stop its work.
const SECTIONS = new Map([
  ["sandboxes", { title: "Sandboxes", list: sandboxesPage, one: sandboxPage }],
  ["egress", { title: "Egress", list: egressPage }],
  ["templates", { title: "Templates", list: templatesPage, one: templatePage }],
  ["credentials", { title: "Credentials", list: credentialsPage }],
  ["nodes", { title: "Nodes", list: nodesPage }],
]);
const SESSION_ROUTE = "/airlock/v1/console/session";

let viewer = null;
let shown = null;

const brand = () =>
  h(
    "a",
    { class: "brand", href: "#/" },
    h("img", { src: "/console/icon.svg", alt: "" }),
    "Airlock",
  );

function show(key, make) {
  shown?.stop.abort();
  shown = { key, stop: new AbortController() };
  document.body.replaceChildren(...make(shown.stop.signal), toasts);
}

function showSignIn(problem) {
  viewer = null;
  document.title = "Sign in · Airlock";
  show(null, () => [
    h(
      "main",
      { class: "card sign-in" },
      brand(),
      h("h1", {}, "Sign in"),
      problem && notice(problem, "bad"),
      h("p", {}, "Run this on the server, and open the link that it prints:"),
      h("pre", {}, "sudo airlock console"),
    ),
  ]);
}

async function signOut() {
  await api("DELETE", SESSION_ROUTE);
  session.forget();
}

function header(current) {
  const link = ([name, { title }]) =>
    h("a", { href: `#/${name}`, "aria-current": name === current && "page" }, title);
  return h(
    "header",
    { class: "top" },
    brand(),
    h("nav", { "aria-label": "Sections" }, [...SECTIONS].map(link)),
    h("span", { class: "project", title: "Project" }, viewer.project),
    button("Sign out", signOut, "quiet"),
  );
}

function showPage() {
  const [, named, id] = location.hash.split("/");
  const name = SECTIONS.has(named) ? named : "sandboxes";
  const { title, list, one } = SECTIONS.get(name);
  const isOne = one && /^[a-z0-9]+$/.test(id ?? "");
  // What follows the id is for the page, which stays.
  const key = isOne ? `${name}/${id}` : name;
  if (shown?.key === key) return;
  document.title = `${isOne ? id : title} · Airlock`;
  show(key, (signal) => [
    header(name),
    h("main", {}, (isOne ? one : list)({ signal, id, viewer })),
  ]);
}

// Another project's member could send a link of their own, and be given what is typed in next.
function agreesToLeave(present, offered) {
  if (!present || present.project === offered.project) return true;
  return confirm({
    title: "Change project?",
    text: `You are signed in to ${present.project}. This link is for ${offered.project}.`,
    action: "Change project",
  });
}

async function useLink(link, present) {
  const offered = await api("POST", "/airlock/v1/console/sessions", { link }, { token: null });
  const agreed = await agreesToLeave(present, offered);
  const unused = agreed ? present && session.token : offered.token;
  if (agreed) session.keep(offered.token);
  if (unused) await attempt(() => api("DELETE", SESSION_ROUTE, undefined, { token: unused }));
  return agreed ? offered : present;
}

async function start() {
  const link = /^#link=(.*)/.exec(location.hash)?.[1];
  if (link !== undefined) history.replaceState(null, "", "#/sandboxes");
  let problem = null;
  let found = null;
  try {
    if (session.token) found = await api("GET", SESSION_ROUTE);
  } catch (error) {
    problem = error.message;
  }
  try {
    if (link !== undefined) found = await useLink(link, found);
  } catch (error) {
    problem = error.message;
  }
  if (!found) return showSignIn(problem);
  viewer = found;
  show(null, () => []);
  showPage();
  if (problem) toast(problem, "bad");
}

addEventListener("hashchange", () => {
  if (location.hash.startsWith("#link=")) start();
  else if (viewer) showPage();
});
session.onEnd = (reason) => viewer && showSignIn(reason);
session.onChangeInAnotherTab = start;
start();
