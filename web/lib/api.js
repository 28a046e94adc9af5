// Calls to the server. A guest decides how long some answers are, so every read has a limit.
import { bytes } from "./format.js";
import { session } from "./session.js";

const MAX_JSON_BYTES = 16 * 2 ** 20;

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// A template tag that keeps each value within its own segment or parameter.
export function route(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

export async function* piecesOf(response) {
  const reader = response.body.getReader();
  try {
    for (let piece; (piece = (await reader.read()).value);) yield piece;
  } finally {
    reader.cancel().catch(() => {});
  }
}

// Gives {blob, isWhole}.
export async function readUpTo(response, limit) {
  const pieces = [];
  let size = 0;
  for await (const piece of piecesOf(response)) {
    pieces.push(piece);
    if ((size += piece.length) > limit) break;
  }
  // A type that no browser would run.
  const blob = new Blob(pieces).slice(0, limit, "application/octet-stream");
  return { blob, isWhole: size <= limit };
}

export async function readJson(response) {
  if (response.status === 204) return null;
  const { blob, isWhole } = await readUpTo(response, MAX_JSON_BYTES);
  if (!isWhole) throw new Error(`The answer is longer than ${bytes(MAX_JSON_BYTES)}.`);
  return JSON.parse(await blob.text());
}

// Gives a response that is a success. The body is a Blob, or else sent as JSON.
export async function send(method, path, body, { headers = {}, ...options } = {}) {
  if (body !== undefined && !(body instanceof Blob)) {
    body = JSON.stringify(body);
    headers = { "Content-Type": "application/json", ...headers };
  }
  const fixed = {
    method,
    body,
    headers,
    credentials: "omit",
    cache: "no-store",
    redirect: "error",
  };
  const response = await fetch(path, { ...options, ...fixed }).catch((error) => {
    throw error instanceof TypeError ? new Error("The server cannot be reached.") : error;
  });
  if (response.ok) return response;
  const refusal = await readJson(response).catch(() => null);
  throw new ApiError(
    response.status,
    refusal?.message ?? `The server answered ${response.status}.`,
  );
}

export async function sendSignedIn(method, path, body, { token = session.token, ...options } = {}) {
  try {
    return await send(method, path, body, {
      ...options,
      headers: token ? { "X-API-KEY": token } : {},
    });
  } catch (error) {
    if (error.status === 401 && token && token === session.token) session.forget(error.message);
    throw error;
  }
}

export async function api(method, path, body, options) {
  return readJson(await sendSignedIn(method, path, body, options));
}

export const get = (path, signal) => api("GET", path, undefined, { signal });

// The first `count` pages of a listing whose path has a query. Gives {items, hasMore}.
export async function getPages(path, count, signal) {
  const items = [];
  let next = null;
  do {
    const from = next ? route`&nextToken=${next}` : "";
    const response = await sendSignedIn("GET", path + from, undefined, { signal });
    items.push(...(await readJson(response)));
    next = response.headers.get("X-Next-Token");
  } while (next && --count > 0);
  return { items, hasMore: Boolean(next) };
}

export const workspaceOf = ({ metadata }) => (metadata?.["airlock.workspace"] ? "/workspace" : null);

// E2B's routes for commands and files take the sandbox's own token.
export function sendToGuest(sandbox, method, path, body, signal) {
  const headers = {
    "E2b-Sandbox-Id": sandbox.sandboxID,
    "X-Access-Token": sandbox.envdAccessToken,
  };
  return send(method, path, body, { headers, signal });
}

export async function callGuest(sandbox, method, message, signal) {
  return readJson(await sendToGuest(sandbox, "POST", `/${method}`, message, signal));
}
