// origin.mjs ADDRESS CERTIFICATE KEY FOLDER: a web server for real clients, on ports 80 and 443.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, existsSync, readFileSync, statSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";

const [address, certificate, key, folder] = process.argv.slice(2);
let release = () => {};

async function git(request, response, url) {
  if (request.headers.authorization !== `Basic ${btoa("user:secret")}`) {
    response.writeHead(401, { "www-authenticate": "Basic" }).end();
    return;
  }
  const backend = spawn("git", ["http-backend"], {
    env: {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: folder,
      GIT_HTTP_EXPORT_ALL: "1",
      REMOTE_USER: "user",
      PATH_INFO: url.pathname,
      QUERY_STRING: url.search.slice(1),
      REQUEST_METHOD: request.method,
      CONTENT_TYPE: request.headers["content-type"] ?? "",
      HTTP_CONTENT_ENCODING: request.headers["content-encoding"] ?? "",
    },
  });
  request.pipe(backend.stdin);
  const output = await buffer(backend.stdout);
  const end = output.indexOf("\r\n\r\n");
  const type = /Content-Type: (.*)/.exec(output.subarray(0, end).toString())[1];
  response.writeHead(200, { "content-type": type }).end(output.subarray(end + 4));
}

function file(request, response, url) {
  let name = path.join(folder, url.pathname);
  if (name.endsWith("/")) name += "index.html";
  if (!existsSync(name) || !statSync(name).isFile()) {
    response.writeHead(404).end();
    return;
  }
  const bytes = readFileSync(name);
  const type = name.endsWith(".html") ? "text/html" : "application/octet-stream";
  const range = /bytes=(\d+)-(\d+)/.exec(request.headers.range ?? "");
  const part = range ? bytes.subarray(Number(range[1]), Number(range[2]) + 1) : bytes;
  if (range) response.setHeader("content-range", `bytes ${range[1]}-${range[2]}/${bytes.length}`);
  response.writeHead(range ? 206 : 200, { "content-type": type, "content-length": part.length });
  response.end(part);
}

const routes = {
  async inspect(request, response) {
    const hash = createHash("md5");
    let size = 0;
    for await (const piece of request) {
      size += piece.length;
      hash.update(piece);
    }
    const { url, headers, httpVersion } = request;
    response.end(JSON.stringify({ url, headers, httpVersion, size, md5: hash.digest("hex") }));
  },

  // A gateway may mask the reply, so what arrived is also added to a file.
  async record(request, response) {
    const { method, url, headers, httpVersion } = request;
    const body = (await buffer(request)).toString();
    const line = JSON.stringify({ method, url, headers, httpVersion, body });
    appendFileSync(path.join(folder, "recorded"), `${line}\n`);
    if (url.endsWith("?gzip")) {
      response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(line));
    } else {
      response.end(line);
    }
  },

  async zeros(request, response, url) {
    const mebibyte = Buffer.alloc(1 << 20);
    for (let left = Number(url.searchParams.get("mib")); left > 0; left--) {
      if (!response.write(mebibyte)) await once(response, "drain");
    }
    response.end();
  },

  // The second event waits for /release, so the first arrives only if nothing holds it back.
  events(request, response) {
    response.writeHead(200, { "content-type": "text/event-stream" }).write("data: first\n\n");
    release = () => response.end("data: second\n\n");
  },

  release(request, response) {
    release();
    response.end();
  },

  moved(request, response, url) {
    response.writeHead(302, { location: url.pathname.slice("/moved".length) }).end();
  },

  cut(request, response) {
    response.write("a part", () => response.destroy(new Error("cut")));
  },
};

function serve(request, response) {
  const url = new URL(request.url, "http://origin");
  const first = url.pathname.split("/")[1];
  const route = first.endsWith(".git") ? git : (routes[first] ?? file);
  Promise.resolve(route(request, response, url)).catch(() => response.destroy());
}

const tls = {
  cert: readFileSync(certificate),
  key: readFileSync(key),
  allowHTTP1: true,
  maxSessionMemory: 256,
};
await Promise.all([
  once(http.createServer(serve).listen(80, address), "listening"),
  once(http2.createSecureServer(tls, serve).listen(443, address), "listening"),
]);
console.log("listening");
