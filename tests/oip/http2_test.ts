/** vig's own HTTP/2 connections against stock `node:http2`. */
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { once } from "node:events";
import http2 from "node:http2";
import net from "node:net";
import { setImmediate } from "node:timers/promises";
import { Connection } from "../../src/oip/http2/connection.ts";
import { headerBlock } from "../../src/oip/http2/native.ts";
import { adopt, dial } from "../../src/oip/http2/socket.ts";
import { until } from "../support/vig.ts";

const POST = headerBlock({ ":method": "POST", ":scheme": "http", ":authority": "test", ":path": "/" });
const pattern = (length) => new Uint8Array(length).map((_, index) => index % 251);

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

/** A stock server, and a connection of vig's to it. */
async function stockServer(serve, options = {}) {
  const server = http2.createServer(options).on("stream", (stream) => serve(stream.on("error", () => {})));
  const connection = new Connection(dial("127.0.0.1", await listening(server)), "client");
  return { connection, [Symbol.dispose]: () => (connection.destroy(), server.close()) };
}

function exchange(connection) {
  const chunks = [];
  const { promise, resolve } = Promise.withResolvers();
  const stream = connection.request(POST, {
    data: (chunk) => chunks.push(chunk),
    close: (code) => resolve({ code, body: Buffer.concat(chunks) }),
  });
  return { stream, closed: promise };
}

const echo = (stream) => (stream.respond(), stream.pipe(stream));

Deno.test("a body of many windows crosses both ways unchanged, in pieces of any size", async () => {
  using peer = await stockServer(echo);
  const body = pattern(20_000_000);
  const { stream, closed } = exchange(peer.connection);
  for (let at = 0, size = 0; at < body.length; at += size, size = size * 3 + 1) {
    stream.write(body.subarray(at, at + size));
  }
  stream.end();
  const result = await closed;
  assert(result.code === 0 && result.body.equals(body));
});

Deno.test("a stream that the peer does not read holds its bytes back, and no other stream", async () => {
  const streams = [];
  using peer = await stockServer((stream) => streams.push(stream) > 1 && echo(stream));
  const [body, stalled] = [pattern(1_000_000), exchange(peer.connection)];
  let taken = false;
  stalled.stream.write(body, () => taken = true);
  stalled.stream.end();
  await until(() => streams.length === 1);
  streams[0].session.setLocalWindowSize(2 ** 24);
  const other = exchange(peer.connection);
  other.stream.write(pattern(100));
  other.stream.end();
  assert.equal((await other.closed).body.length, 100);
  assert.equal(taken, false);
  echo(streams[0]);
  assert((await stalled.closed).body.equals(body) && taken);
});

Deno.test("a reset stream is never seen to end, whether its headers had left or not, and its bytes are given back", async () => {
  const bodies = [];
  using peer = await stockServer((stream) => {
    const chunks = [];
    stream.on("data", (chunk) => chunks.push(chunk)).on("end", () => {
      if (stream.rstCode) return;
      bodies.push(Buffer.concat(chunks).length);
      stream.respond({}, { endStream: true });
    });
  });
  let taken = 0;
  for (const greeted of [false, true]) {
    const withdrawn = exchange(peer.connection);
    withdrawn.stream.write(pattern(3_000_000), () => taken++);
    if (greeted) await setImmediate();
    withdrawn.stream.reset();
    assert.equal((await withdrawn.closed).code, http2.constants.NGHTTP2_CANCEL);
    const kept = exchange(peer.connection);
    kept.stream.write(pattern(7));
    kept.stream.end();
    assert.equal((await kept.closed).code, 0);
  }
  assert.deepEqual([bodies, taken, peer.connection.resets, peer.connection.streams], [[7, 7], 2, 2, 0]);
});

Deno.test("when the socket breaks, each open stream closes once", async () => {
  let seen = 0;
  using peer = await stockServer(() => seen++);
  const closes = [0, 0, 0];
  closes.forEach((_, index) => peer.connection.request(POST, { close: () => closes[index]++ }).write(pattern(10)));
  await until(() => seen === 3);
  peer.connection.destroy();
  await until(() => peer.connection.streams === 0);
  assert.deepEqual([closes, peer.connection.usable], [[1, 1, 1], false]);
});

Deno.test("a dismissed client's open call finishes with its trailers, and then the connection closes", async () => {
  const { promise: opened, resolve } = Promise.withResolvers();
  const server = net.createServer({ pauseOnConnect: true }, (accepted) => {
    const connection = new Connection(adopt(accepted), "server");
    connection.on("stream", (stream) => resolve({ connection, stream }));
  });
  const client = http2.connect(`http://127.0.0.1:${await listening(server)}`);
  const call = client.request({ ":method": "POST" }).end();
  const { connection, stream } = await opened;
  const closed = once(connection, "close");
  connection.dismiss();
  await once(client, "goaway");
  const trailers = once(call, "trailers");
  stream.respond(headerBlock({ ":status": "200" }));
  stream.write(pattern(2_000_000));
  stream.end({ verdict: "whole" });
  assert(Buffer.concat(await call.toArray()).equals(pattern(2_000_000)));
  assert.equal((await trailers)[0].verdict, "whole");
  await closed;
  server.close();
});
