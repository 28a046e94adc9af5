// Jupyter's messages, on ZeroMQ.
import { Buffer } from "node:buffer";
import { createHmac, randomUUID, timingSafeEqual } from "node:crypto";
import { readFileSync } from "node:fs";
import zmq from "zeromq";

const DELIMITER = "<IDS|MSG>";

export class Wire {
  #connection;
  #session = randomUUID();
  #sent = 0;
  #shell = new zmq.Router({ sendTimeout: 0 });
  // With no timeout a send is done at once, so output also leaves a cell that never yields.
  #iopub = new zmq.Publisher({ sendTimeout: 0, sendHighWaterMark: 0 });

  constructor(connectionFile) {
    this.#connection = JSON.parse(readFileSync(connectionFile, "utf8"));
  }

  async *requests() {
    const { ip, shell_port, iopub_port } = this.#connection;
    await this.#iopub.bind(`ipc://${ip}-${iopub_port}`);
    await this.#shell.bind(`ipc://${ip}-${shell_port}`);
    for await (const [sender, , signature, ...parts] of this.#shell) {
      const expected = Buffer.from(this.#sign(parts));
      if (signature.length !== expected.length || !timingSafeEqual(signature, expected)) continue;
      const [header, , metadata, content] = parts.map((part) => JSON.parse(part));
      yield { sender, header, metadata, content };
    }
  }

  publish(request, type, content) {
    this.#iopub.send([type, ...this.#frames(request, type, content)]);
  }

  reply(request, content) {
    const type = request.header.msg_type.replace(/request$/, "reply");
    this.#shell.send([request.sender, ...this.#frames(request, type, content)]);
  }

  #frames(request, type, content) {
    const header = {
      msg_id: `${this.#session}_${this.#sent++}`,
      msg_type: type,
      session: this.#session,
      username: "user",
      date: new Date().toISOString(),
      version: "5.3",
    };
    const parts = [header, request.header, {}, content].map((part) => JSON.stringify(part));
    return [DELIMITER, this.#sign(parts), ...parts];
  }

  #sign(parts) {
    const hmac = createHmac("sha256", this.#connection.key);
    for (const part of parts) hmac.update(part);
    return hmac.digest("hex");
  }
}
