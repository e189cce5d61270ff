// Endpoints for test_real_servers.py: `node node_endpoints.js NAME PEM` prints the port of one.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http2 from "node:http2";
import https from "node:https";
import net from "node:net";
import process from "node:process";
import { setTimeout } from "node:timers";
import zlib from "node:zlib";

const [name, pemFile] = process.argv.slice(2);
const pem = readFileSync(pemFile);
const tls = { key: pem, cert: pem };

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

/** A relay to `port` that makes a round trip take 100 ms. */
function distant(port) {
  return net.createServer({ allowHalfOpen: true, noDelay: true }, (near) => {
    const far = net.connect({ port, host: "127.0.0.1", allowHalfOpen: true, noDelay: true });
    for (const [from, to] of [[near, far], [far, near]]) {
      from.on("data", (data) => setTimeout(() => to.write(data), 50));
      from.on("end", () => setTimeout(() => to.end(), 50));
      from.on("error", () => setTimeout(() => to.destroy(), 50));
    }
  });
}

const endpoints = {
  // It has Node's own keep-alive settings, and answers with the number of connections so far.
  async stock() {
    let connections = 0;
    const server = https.createServer(tls, (_, response) => response.end(`${connections}`));
    server.on("connection", () => connections++);
    return distant(await listen(server));
  },

  brotli() {
    const orders = Array.from({ length: 20000 }, (_, id) => ({ id, state: "odesláno" }));
    return https.createServer(tls, (_, response) => {
      response.setHeader("Content-Encoding", "br");
      const encoder = zlib.createBrotliCompress({ params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 5 } });
      encoder.pipe(response);
      encoder.end(JSON.stringify({ orders, total: orders.length }));
    });
  },

  // As IIS does, it offers HTTP/2 and then turns every request on it away.
  http1Required() {
    let refused = 0;
    const server = http2.createSecureServer({ ...tls, allowHTTP1: true }, (request, response) => {
      if (request.httpVersionMajor === 1) {
        response.setHeader("Connection", "close");
        return response.end(`${refused}`);
      }
      refused++;
      request.stream.close(http2.constants.NGHTTP2_HTTP_1_1_REQUIRED);
    });
    return server.on("stream", (stream) => stream.on("error", () => {}));
  },

  rawHeaders() {
    return https.createServer(tls, (request, response) => response.end(JSON.stringify(request.rawHeaders)));
  },
};

process.stdout.write(`${await listen(await endpoints[name]())}\n`);
