// Usage: main.mjs javascript|typescript CONNECTION_FILE
//
// A Jupyter kernel with the two channels that the service uses, shell and iopub.
import process from "node:process";
import { inspect, types } from "node:util";
import { evaluate } from "./evaluate.mjs";
import { Output } from "./output.mjs";
import { withVariables } from "./sandbox.mjs";
import { translate } from "./translate.mjs";
import { Wire } from "./wire.mjs";

const OWN_FRAME = /^\s+at .*(\/node-kernel\/|node:inspector|node:vm|evalmachine|new Promise)/;

const [language, connectionFile] = process.argv.splice(2);
const wire = new Wire(connectionFile);
const output = new Output();
let count = 0;

function bundleOf(value) {
  const bundle = { "text/plain": typeof value === "string" ? value : inspect(value) };
  if (Array.isArray(value) || value?.constructor === Object) {
    try {
      bundle["application/json"] = JSON.parse(JSON.stringify(value));
    } catch {
      // It has a cycle or a BigInt, and its text will do.
    }
  }
  return bundle;
}

function errorOf(thrown) {
  if (!types.isNativeError(thrown) && !(thrown instanceof Error)) {
    return { ename: "Error", evalue: bundleOf(thrown)["text/plain"], traceback: [] };
  }
  const traceback = String(thrown.stack).split("\n").filter((line) => !OWN_FRAME.test(line));
  return { ename: String(thrown.name), evalue: String(thrown.message), traceback };
}

async function execute(request) {
  const { code, silent } = request.content;
  const publish = (type, content) => {
    output.flush();
    wire.publish(request, type, content);
  };
  const execution_count = silent ? count : ++count;
  publish("execute_input", { code, execution_count });
  output.direct((name, text) => wire.publish(request, "stream", { name, text }));
  try {
    const value = await withVariables(request.metadata, () =>
      evaluate(translate(code, language), `cell-${count}`),
    );
    if (value !== undefined && !silent) {
      publish("execute_result", { execution_count, data: bundleOf(value), metadata: {} });
    }
    return { status: "ok", execution_count };
  } catch (thrown) {
    const error = errorOf(thrown);
    publish("error", error);
    return { status: "error", execution_count, ...error };
  } finally {
    output.direct(() => {});
  }
}

const handlers = {
  execute_request: execute,
  kernel_info_request: () => ({
    status: "ok",
    protocol_version: "5.3",
    implementation: "airlock-node",
    language_info: { name: language, version: process.versions.node },
  }),
};

// A timer or a promise that fails must not cost the context its variables.
process.on("uncaughtException", (thrown) => output.write("stderr", `Uncaught ${inspect(thrown)}\n`));
// Node would exit while a cell awaits what never comes.
setInterval(() => {}, 2 ** 30);

for await (const request of wire.requests()) {
  wire.publish(request, "status", { execution_state: "busy" });
  const reply = await handlers[request.header.msg_type]?.(request);
  if (reply) wire.reply(request, reply);
  wire.publish(request, "status", { execution_state: "idle" });
}
