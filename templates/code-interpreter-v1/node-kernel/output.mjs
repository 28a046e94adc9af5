// Takes over stdout and stderr.
import { performance } from "node:perf_hooks";
import process from "node:process";
import { StringDecoder } from "node:string_decoder";
import { clearTimeout, setTimeout } from "node:timers";

// A cell's first writes are sent one by one. Later ones are gathered, or a loop would flood us.
const SEPARATE_WRITES = 100;
const GATHER_MS = 50;
const GATHER_CHARACTERS = 1 << 16;

export class Output {
  #send = () => {};
  #stream = "stdout";
  #text = "";
  #writes = 0;
  #flushedAt = 0;
  #timer;

  constructor() {
    for (const stream of ["stdout", "stderr"]) {
      const decoder = new StringDecoder();
      process[stream].write = (chunk, ...rest) => {
        this.write(stream, decoder.write(chunk));
        if (typeof rest.at(-1) === "function") process.nextTick(rest.at(-1));
        return true;
      };
    }
  }

  // What is written from now on goes to `send(stream, text)`.
  direct(send) {
    this.flush();
    this.#send = send;
    this.#writes = 0;
  }

  write(stream, text) {
    if (stream !== this.#stream) this.flush();
    this.#stream = stream;
    this.#text += text;
    const isDue = performance.now() - this.#flushedAt >= GATHER_MS;
    if (++this.#writes <= SEPARATE_WRITES || isDue || this.#text.length >= GATHER_CHARACTERS) {
      this.flush();
    } else {
      this.#timer ??= setTimeout(() => this.flush(), GATHER_MS);
    }
  }

  flush() {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#text) this.#send(this.#stream, this.#text);
    this.#text = "";
    this.#flushedAt = performance.now();
  }
}
