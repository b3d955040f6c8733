import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { once } from "node:events";
import http2 from "node:http2";
import { deflateSync, gzipSync } from "node:zlib";
import { decodeResponse, encodeRequest } from "../../src/oip/codec.ts";
import { framed, prefix } from "../../src/oip/framing.ts";
import { Code } from "../../src/oip/status.ts";
import { until } from "../support/vig.ts";
import { fate, frame, request, startRig } from "./rig.ts";

const MB = 2 ** 20;
const VARIANTS = { net: { variants: [{ id: "l", backend_model: "large" }, { id: "s", backend_model: "small" }] } };

Deno.test("tensors of any size cross unchanged, and only the vig_ parameters are taken out", async () => {
  await using rig = await startRig();
  for (const bytes of [1, 40_000, 300_000, 6 * MB, 5 * MB]) {
    const sent = request("a", `${bytes}`, { vig_stream_id: "front", mine: 7n, vig_age_us: 5n }, bytes);
    const response = await rig.client.infer(sent);
    assert(Buffer.from(sent.raw_input_contents[0]).equals(response.raw_output_contents[0]));
    assert.deepEqual(rig.seen.at(-1).parameters, { mine: { int64_param: 7n } });
    assert.deepEqual([response.id, response.model_name], [`${bytes}`, "a"]);
    assert.deepEqual(response.parameters, { vig_variant: { string_param: "main" } });
  }
  await until(() => rig.gateway.budget.heldBytes === 0);
});

Deno.test("an envelope that follows the tensors overrides the one before them", async () => {
  await using rig = await startRig();
  const late = encodeRequest("ModelInfer", { model_name: "b", parameters: { vig_stream_id: { string_param: "x" } } });
  const call = rig.open();
  call.stream.end(framed(Buffer.concat([encodeRequest("ModelInfer", request("a", "late", {}, MB)), late])));
  assert.equal(await call.reason, Code.OK);
  assert.deepEqual(rig.seen.map((r) => [r.model_name, r.parameters]), [["b", {}]]);
  assert.equal(rig.outcomes[0].ticket.stream, "x");
});

Deno.test("a logical model answers under its own name, and a variant can be pinned in two ways", async () => {
  await using rig = await startRig({
    ...VARIANTS,
    only: { variants: [{ id: "x", backend_model: "a" }, { id: "y", backend_model: "b" }], approved_variants: ["x"] },
  });
  for (
    const [model, parameters, variant] of [["net", {}, "l"], ["net", { vig_variant: "s" }, "s"], ["small", {}, "s"]]
  ) {
    const response = await rig.client.infer(request(model, "", parameters, 100_000));
    assert.deepEqual([response.model_name, response.parameters.vig_variant.string_param], [model, variant]);
  }
  assert.deepEqual(rig.seen.map((r) => r.model_name), ["large", "small", "small"]);
  assert.deepEqual(rig.outcomes.map((o) => o.model), ["net", "net", "net"]);
  assert.equal((await rig.client.call("ModelMetadata", { name: "net" })).name, "net");
  assert.equal((await rig.client.call("ModelConfig", { name: "net" })).config.name, "net");
  assert.equal((await rig.client.call("ModelReady", { name: "net" })).ready, true);
  assert.equal(await fate(rig.client.infer(request("only", "", { vig_variant: "y" }))), "invalid_request");
  assert.equal(await fate(rig.client.infer(request("b"))), "invalid_request");
});

Deno.test("a misspelt or ill-typed vig_ parameter is refused by name", async () => {
  await using rig = await startRig();
  await assert.rejects(
    rig.client.infer(request("a", "", { vig_age_ms: 1n })),
    /invalid_request .*did you mean "vig_age_us"/,
  );
  await assert.rejects(rig.client.infer(request("a", "", { vig_age_us: "1" })), /vig_age_us must be a number/);
  await assert.rejects(rig.client.infer(request("a", "", { vig_stream_id: true })), /vig_stream_id must be/);
  assert.deepEqual(rig.seen, []);
});

Deno.test("the backend's own error passes through without a reason", async () => {
  await using rig = await startRig();
  assert.equal(await fate(rig.client.infer(request("nobody"))), Code.NOT_FOUND);
});

Deno.test("a stale frame is refused before its body has arrived", async () => {
  await using rig = await startRig({ a: { contract: { max_age_ms: 100 } } });
  const call = rig.open();
  call.stream.write(frame("a", "old", { vig_age_us: 150_000n }, MB).subarray(0, 1000));
  assert.equal(await call.reason, "stale");
  assert.match((await call.status).message, /^stale /);
  assert.deepEqual(rig.seen, []);
});

Deno.test("a staged frame that is superseded never runs", async () => {
  await using rig = await startRig({ b: { class: "protected", queue: { policy: "latest" } } });
  await rig.hold();
  const old = await rig.send("b", "old", { vig_stream_id: 1n }, MB);
  const fresh = await rig.send("b", "fresh", { vig_stream_id: 1n }, MB);
  assert.equal(await old.fate, "superseded");
  rig.release("held");
  assert.equal(await fresh.fate, "ok");
  assert.deepEqual(rig.ran(), ["held", "fresh"]);
});

Deno.test("malformed and truncated messages, and a hang-up mid-frame, cost one error each and no slot", async () => {
  await using rig = await startRig();
  const whole = frame("a", "cut", {}, MB);
  for (
    const bytes of [
      framed(Uint8Array.of(0x0a, 0x7f, 1)),
      framed(Uint8Array.of(0, 0)),
      whole.subarray(0, -1),
      new Uint8Array(),
    ]
  ) {
    const call = rig.open();
    call.stream.end(bytes);
    assert.equal(await call.reason, "invalid_request");
  }
  const call = rig.open();
  call.stream.write(whole.subarray(0, -1));
  await until(() => rig.gateway.budget.heldBytes > 0);
  assert.equal(await fate(rig.client.infer(request("a", "beside"))), "ok");
  call.hangUp();
  await until(() => rig.outcomes.length === 6 && rig.gateway.budget.heldBytes === 0);
  assert.equal(await fate(rig.client.infer(request("a", "after"))), "ok");
  assert.deepEqual(rig.ran(), ["beside", "after"]);
});

Deno.test("compressed requests are inflated, and a corrupt one is refused", async () => {
  await using rig = await startRig();
  const message = encodeRequest("ModelInfer", request("a", "zipped", { vig_age_us: 1n }, 100_000));
  for (
    const [encoding, body, reason] of [["gzip", gzipSync(message), 0], ["deflate", deflateSync(message), 0], [
      "gzip",
      message,
      "invalid_request",
    ]]
  ) {
    const call = rig.open("ModelInfer", { "grpc-encoding": encoding });
    call.stream.end(framed(body).fill(1, 0, 1));
    assert.equal(await call.reason, reason);
  }
  assert.deepEqual(rig.ran(), ["zipped", "zipped"]);
});

Deno.test("a message past the limit is refused on its first bytes", async () => {
  await using rig = await startRig();
  const call = rig.open();
  call.stream.write(Buffer.concat([prefix(256 * MB + 1), Uint8Array.of(0x0a)]));
  assert.equal(await call.reason, "too_large");
});

Deno.test("background traffic that fills the byte budget cannot lock out a protected stream", async () => {
  await using rig = await startRig({ b: { class: "protected" } }, { backend: { max_inflight_mib: 8 } });
  await rig.hold();
  const waiting = [];
  for (let count = 0; count < 4; count++) waiting.push(await rig.send("a", "background", {}, MB));
  assert.equal(await fate(rig.client.infer(request("a", "one more", {}, MB))), "memory_full");
  waiting.push(await rig.send("b", "camera", {}, 2 * MB));
  rig.release("held");
  assert.deepEqual(await Promise.all(waiting.map((sent) => sent.fate)), Array(5).fill("ok"));
});

Deno.test("a drop is reported on the stream, which stays open", async () => {
  await using rig = await startRig({ b: { queue: { policy: "latest" } } });
  await rig.hold();
  const call = rig.open("ModelStreamInfer");
  call.stream.write(Buffer.concat(["old", "fresh"].map((id) => frame("b", id, { vig_stream_id: 1n }))));
  await until(() => call.messages.length === 1);
  rig.release("held");
  await until(() => call.messages.length === 2);
  call.stream.end(frame("b", "last"));
  assert.equal(await call.reason, Code.OK);
  const responses = call.messages.map((message) => decodeResponse("ModelStreamInfer", message));
  assert.deepEqual(responses.map((r) => [r.infer_response.id, r.error_message.split(" ")[0]]), [["old", "superseded"], [
    "fresh",
    "",
  ], ["last", ""]]);
  assert.equal(responses[1].infer_response.parameters.vig_variant.string_param, "main");
});

Deno.test("clients can name only so many lanes, and models beyond that still run", async () => {
  await using rig = await startRig();
  for (let count = 0; count < 260; count++) await fate(rig.client.infer(request(`typo ${count}`)));
  assert.equal(await fate(rig.client.infer(request("a"))), "ok");
  assert.equal(rig.gateway.catalog.models.length, 257);
});

Deno.test("a call to another service of the backend passes through, with messages both ways and its status", async () => {
  const server = http2.createServer().on("stream", (stream, headers) => {
    stream.respond({ "content-type": "application/grpc" }, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "9", "grpc-message": headers[":path"] }));
    stream.on("error", () => {}).pipe(stream);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  await using rig = await startRig({}, { backend: { grpc_endpoint: `127.0.0.1:${server.address().port}` } });
  const call = rig.open("", { ":path": "/other.Service/Talk" });
  const sizes = [3, 0, 2_000_000];
  for (const [index, size] of sizes.entries()) {
    call.stream.write(framed(new Uint8Array(size)));
    await until(() => call.messages.length > index);
  }
  call.stream.end();
  const { code, message } = await call.status;
  assert.deepEqual([code, message, call.messages.map(({ length }) => length)], [9, "/other.Service/Talk", sizes]);
  server.close();
});

Deno.test("a request and a response that outgrow a stream's window cross whole", async () => {
  await using rig = await startRig();
  const sent = request("a", "", {}, 20_000_000);
  const { raw_output_contents: [output] } = await rig.client.infer(sent);
  assert.equal(Buffer.compare(output, sent.raw_input_contents[0]), 0);
});
