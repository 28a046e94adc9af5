// Runs scripts as a browser's console does: they may await, and declare a name again.
import { Session } from "node:inspector";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import vm from "node:vm";
import { IMPORT } from "./translate.mjs";

const GLOBAL_PACKAGES = "/usr/local/lib/node_modules";
const GROUP = "cell";
const HANDOVER = Symbol.for("airlock.handover");

const inspector = new Session();
inspector.connect();

// Modules are looked for from the context's folder, then among those of `npm install -g`.
function offerModules() {
  const filename = join(process.cwd(), "cell.js");
  const fromHere = createRequire(filename);
  const fromGlobal = createRequire(join(GLOBAL_PACKAGES, "cell.js"));
  const resolve = (name, options) => {
    try {
      return fromHere.resolve(name, options);
    } catch (error) {
      try {
        return fromGlobal.resolve(name);
      } catch {
        throw error;
      }
    }
  };
  const load = vm.runInThisContext("(name, options) => import(name, options)", {
    filename,
    importModuleDynamically: vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER,
  });
  globalThis.require = Object.assign((name) => fromHere(resolve(name)), fromHere, { resolve });
  globalThis[IMPORT] = (name, options) =>
    load(name, options).catch((error) => {
      if (error?.code !== "ERR_MODULE_NOT_FOUND") throw error;
      return load(pathToFileURL(resolve(name)), options);
    });
}
offerModules();

// The inspector describes an object. This fetches the object itself.
function valueOf({ objectId, value, unserializableValue }) {
  if (unserializableValue) return vm.runInThisContext(unserializableValue);
  if (!objectId) return value;
  inspector.post("Runtime.callFunctionOn", {
    objectId,
    functionDeclaration: `function () {
      "use strict"; globalThis[Symbol.for("${HANDOVER.description}")] = this;
    }`,
  });
  inspector.post("Runtime.releaseObjectGroup", { objectGroup: GROUP });
  const object = globalThis[HANDOVER];
  delete globalThis[HANDOVER];
  return object;
}

// SIGINT can stop only what runs inside a call of `vm`, which is a cell up to its first await.
const caller = vm.createContext({});
function interruptibly(action) {
  caller.action = action;
  vm.runInContext("action()", caller, { breakOnSigint: true });
}

let abandon = () => {};
process.on("SIGINT", () => abandon(new Error("Script execution was interrupted by `SIGINT`")));

// Gives the value of the last statement, once that has settled.
export function evaluate(script, name) {
  const expression = `${script}\n//# sourceURL=${name}`;
  const request = { expression, replMode: true, objectGroup: GROUP };
  return new Promise((resolve, reject) => {
    abandon = reject;
    const finish = (error, outcome) => {
      if (error) reject(error);
      else if (outcome.exceptionDetails) reject(valueOf(outcome.exceptionDetails.exception ?? {}));
      else Promise.resolve(valueOf(outcome.result)).then(resolve, reject);
    };
    interruptibly(() => inspector.post("Runtime.evaluate", request, finish));
  });
}
