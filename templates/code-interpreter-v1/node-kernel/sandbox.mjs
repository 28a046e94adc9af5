// The variables that the service sends with each cell, and random numbers that no clone shares.
import crypto from "node:crypto";
import { createRequire } from "node:module";
import process from "node:process";

const reseedOpenSsl = createRequire(import.meta.url)("./reseed_openssl.node");

const UUIDS_THAT_NODE_CACHES = 128;

// V8's own generator cannot be seeded again. This one is xoshiro128**.
const state = new Uint32Array(4);
const rotate = (x, bits) => (x << bits) | (x >>> (32 - bits));
function next() {
  const result = Math.imul(rotate(Math.imul(state[1], 5), 7), 9);
  const shifted = state[1] << 9;
  state[2] ^= state[0];
  state[3] ^= state[1];
  state[1] ^= state[2];
  state[0] ^= state[3];
  state[2] ^= shifted;
  state[3] = rotate(state[3], 11);
  return result;
}
Math.random = function random() {
  return ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
};

function reseed() {
  reseedOpenSsl();
  crypto.randomFillSync(state);
  for (let i = 0; i < UUIDS_THAT_NODE_CACHES; i++) crypto.randomUUID();
}
reseed();

function assign(name, value) {
  if (value === undefined) delete process.env[name];
  else process.env[name] = value;
}

let known = {};

export async function withVariables({ sandbox_variables = {}, cell_variables = {} }, action) {
  for (const name of Object.keys({ ...known, ...sandbox_variables })) {
    if (known[name] !== sandbox_variables[name]) assign(name, sandbox_variables[name]);
  }
  if (known.E2B_SANDBOX_ID !== sandbox_variables.E2B_SANDBOX_ID) reseed();
  known = sandbox_variables;

  const before = Object.keys(cell_variables).map((name) => [name, process.env[name]]);
  Object.assign(process.env, cell_variables);
  try {
    return await action();
  } finally {
    for (const [name, value] of before) assign(name, value);
  }
}
