import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import zlib from "node:zlib";
import { attachRest } from "../../src/gateway/rest.ts";
import { startRig } from "../gateway/rig.ts";
import { until, writeConfig } from "../support/vig.ts";

const JSON_LENGTH = "inference-header-content-length";

async function startDoor(models = {}, backend = {}) {
  const rig = await startRig(models, { backend, options: { http: "127.0.0.1:0" } });
  attachRest(rig.gateway);
  const open = (method: string, path: string, headers = {}, agent: http.Agent | false = false) => {
    const request = http.request(`http://${rig.http}`, { method, path, headers, agent });
    const answer = once(request, "response").then(async ([response]) => {
      const bytes = await buffer(response);
      return { status: response.statusCode, headers: response.headers, bytes, text: bytes.toString() };
    });
    answer.catch(() => {});
    return { request: request.on("error", () => {}), answer };
  };
  const call = (method: string, path: string, body?: unknown, headers = {}, agent?: http.Agent) => {
    const { request, answer } = open(method, path, headers, agent);
    request.end(typeof body === "object" && !(body instanceof Uint8Array) ? JSON.stringify(body) : body);
    return answer;
  };
  const infer = (body: unknown, headers = {}, agent?: http.Agent) =>
    call("POST", "/v2/models/a/infer", body, headers, agent);
  return Object.assign(rig, { begin: open, call, infer });
}

const tensor = (datatype: string, shape: number[], data: unknown) => ({
  inputs: [{ name: "INPUT", datatype, shape, data }],
});
const small = (id = "", parameters = {}) => ({ id, parameters, ...tensor("UINT8", [2], [1, 2]) });

function binary(size: number, parameters = {}) {
  const input = { name: "INPUT", datatype: "UINT8", shape: [size], parameters: { binary_data_size: size } };
  const json = Buffer.from(
    JSON.stringify({ parameters: { binary_data_output: true, ...parameters }, inputs: [input] }),
  );
  return { json, headers: { [JSON_LENGTH]: json.length } };
}

Deno.test("64-bit integers keep every digit, and 1.0 stays a double", async () => {
  await using door = await startDoor();
  const data = "[18446744073709551615,9007199254740993,0]";
  const { text } = await door.infer(
    `{"parameters":{"n":-9007199254740993,"t":1.0},"inputs":[{"data":${data},"name":"INPUT","datatype":"UINT64","shape":[3]}]}`,
  );
  assert(text.includes(`"data":${data}`), text);
  assert.deepEqual(door.seen[0].parameters, { n: { int64_param: -9007199254740993n }, t: { double_param: 1 } });
});

Deno.test("A request that is wrong is told why, is counted once, and never reaches the backend", async () => {
  await using door = await startDoor();
  const { json, headers } = binary(4);
  const cases: [RegExp, unknown, object?][] = [
    [/malformed JSON/, '{"inputs":'],
    [/must be a JSON object/, "[]"],
    [/"inputs" must be a list/, {}],
    [/unknown datatype "FLOAT"/, tensor("FLOAT", [1], [1])],
    [/too few elements/, tensor("FP64", [1e9, 1e6], [1])],
    [/has 2 elements/, tensor("FP32", [3], [1.25, 2.25])],
    [/too many elements/, tensor("FP32", [1], [1, 2])],
    [/element 1 of tensor "INPUT" is no UINT8/, tensor("UINT8", [2], [0, 256])],
    [/no INT32 value/, tensor("INT32", [1], [0.5])],
    [/no UINT64 value/, tensor("UINT64", [1], [-1])],
    [/no FP32 value/, tensor("FP32", [1], [null])],
    [/no BOOL value/, tensor("BOOL", [1], [1])],
    [/no BYTES value/, tensor("BYTES", [1], [1])],
    [/send it as binary/, tensor("BF16", [1], [1])],
    [/list of at most 32 sizes/, tensor("FP32", [-1], [1])],
    [/exactly one of data/, tensor("FP32", [1], undefined)],
    [/nested more than 64/, "[".repeat(100_000)],
    [/did you mean "vig_age_us"/, small("", { vig_age: 1 })],
    [/parameter "p" must be/, small("", { p: {} })],
    [/4 bytes shorter/, json, headers],
    [/longer than its JSON says/, Buffer.concat([json, Buffer.alloc(5)]), headers],
    [/within the body/, json, { [JSON_LENGTH]: "-1" }],
    [/within the body/, json, { [JSON_LENGTH]: 9999 }],
    [/must be gzip or deflate/, json, { "content-encoding": "br" }],
    [/cannot be read/, json, { "content-encoding": "gzip" }],
  ];
  for (const [pattern, body, headers] of cases) {
    const { status, text } = await door.infer(body, headers);
    assert.match(JSON.parse(text).error, pattern);
    assert.equal(status, 400);
  }
  assert.deepEqual(door.seen, []);
  assert.equal(door.outcomes.length, cases.length);
  await until(() => door.gateway.budget.heldBytes === 0);
});

Deno.test("Binary tensors cross unchanged: chunked, compressed either way, or with no JSON at all", async () => {
  await using door = await startDoor();
  const pixels = Buffer.from(new Uint8Array(300_000).map((_, index) => index * 7));
  const { json, headers } = binary(pixels.length);
  const body = Buffer.concat([json, pixels]);
  const tail = ({ bytes, headers }: Awaited<ReturnType<typeof door.infer>>) =>
    (headers["content-encoding"] ? zlib.unzipSync(bytes) : bytes).subarray(Number(headers[JSON_LENGTH]));

  const chunked = door.begin("POST", "/v2/models/a/infer", headers);
  for (let at = 0; at < body.length; at += 70_001) chunked.request.write(body.subarray(at, at + 70_001));
  chunked.request.end();
  assert.deepEqual(tail(await chunked.answer), pixels);
  for (const [name, compress] of [["gzip", zlib.gzipSync], ["deflate", zlib.deflateSync]] as const) {
    const accept = `br, gzip;q=0.1, deflate;q=0.1, ${name};q=0.9`;
    const answer = await door.infer(compress(body), {
      ...headers,
      "content-encoding": name,
      "accept-encoding": accept,
    });
    assert.equal(answer.headers["content-encoding"], name);
    assert.deepEqual(tail(answer), pixels);
  }
  const image = pixels.subarray(0, 150_528);
  assert.deepEqual(tail(await door.infer(image, { [JSON_LENGTH]: 0 })), image);
});

Deno.test("REST and gRPC share the lanes, and a client that connects anew for each frame is one stream", async () => {
  await using door = await startDoor({ a: { queue: { policy: "latest" } } }, { pipelining_depth: 0 });
  await door.hold("b");
  const older = door.infer(small("older"));
  await until(() => door.gateway.governor.unanswered === 2);
  const newer = door.infer(small("newer"));
  const { status, headers, text } = await older;
  assert.deepEqual([status, headers["vig-reason"]], [409, "superseded"]);
  assert.match(JSON.parse(text).error, /^superseded/);
  const generated = door.call("POST", "/v2/models/large/generate", { id: "generated", INPUT: Array(150_528).fill(1) });
  await until(() => door.gateway.governor.unanswered === 3);
  assert.deepEqual(door.ran(), ["held"]);
  door.release("held");
  assert.equal(JSON.parse((await newer).text).parameters.vig_variant, "main");
  assert.equal(JSON.parse((await generated).text).OUTPUT.length, 150_528);
});

Deno.test("A stale frame is refused before its pixels, and its connection serves the next one", async () => {
  await using door = await startDoor({ a: { contract: { max_age_ms: 60_000 } } });
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  const { json, headers } = binary(4_000_000, { vig_age_us: 61e6 });
  const { request, answer } = door.begin("POST", "/v2/models/a/infer", {
    ...headers,
    "content-length": json.length + 4e6,
  }, agent);
  request.write(json);
  assert.equal((await answer).headers["vig-reason"], "stale");
  request.end(Buffer.alloc(4e6));
  assert.equal((await door.infer(small("next"), {}, agent)).status, 200);
  assert.deepEqual(door.ran(), ["next"]);
  agent.destroy();
});

Deno.test("A client that hangs up while sending or waiting costs no slot and no bytes, and its frame never runs", async () => {
  await using door = await startDoor({}, { pipelining_depth: 0 });
  await door.hold("b");
  const { json, headers } = binary(100_000);
  for (
    const sent of [
      json.subarray(0, 9),
      Buffer.concat([json, Buffer.alloc(50_000)]),
      Buffer.concat([json, Buffer.alloc(100_000)]),
    ]
  ) {
    const [held, outcomes] = [door.gateway.budget.heldBytes, door.outcomes.length];
    const { request } = door.begin("POST", "/v2/models/a/infer", {
      ...headers,
      "content-length": json.length + 100_000,
    });
    request.write(sent);
    await until(() => door.gateway.budget.heldBytes > held);
    request.destroy();
    await until(() => door.outcomes.length === outcomes + 1 && door.gateway.budget.heldBytes === held);
  }
  door.release("held");
  assert.equal((await door.infer(small("after"))).status, 200);
  assert.deepEqual(door.ran(), ["held", "after"]);
});

Deno.test("A body past the limit is refused, however well it compresses", async () => {
  await using door = await startDoor({}, { max_inflight_mib: 4 });
  const huge = Buffer.alloc(16 * 2 ** 20, " ");
  const { request, answer } = door.begin("POST", "/v2/models/a/infer", { "content-length": huge.length });
  request.write("{");
  assert.equal((await answer).status, 413);
  request.destroy();
  assert.equal(
    (await door.infer(zlib.gzipSync(huge), { "content-encoding": "gzip" })).headers["vig-reason"],
    "memory_full",
  );
  assert.equal((await door.infer(small("", Array(9000).fill(1)))).status, 413);
  await until(() => door.gateway.budget.heldBytes === 0);
});

Deno.test("Without an http_endpoint, a logical model answers under its own name", async () => {
  await using door = await startDoor({ eye: { variants: [{ id: "big", backend_model: "large" }] } });
  const get = async (path: string) => JSON.parse((await door.call("GET", `/v2/models/${path}`)).text);
  assert.equal((await get("eye")).name, "eye");
  const { name, input } = await get("%65ye/config");
  assert.deepEqual([name, input], ["eye", [{ name: "INPUT", data_type: "TYPE_UINT8", dims: [150_528] }]]);
  assert.equal((await door.call("GET", "/v2/models/eye/ready")).status, 200);
  const answer = JSON.parse((await door.call("POST", "/v2/models/eye/infer", small())).text);
  assert.deepEqual([answer.model_name, answer.parameters], ["eye", { vig_variant: "big" }]);
  assert.match((await door.call("GET", "/v2/logging")).text, /http_endpoint/);
});

Deno.test("Only reading calls and settings reach the backend's HTTP port, and settings need the admin", async () => {
  const reached: string[] = [];
  const upstream = http.createServer((request, response) => {
    reached.push(`${request.method} ${request.url} ${request.headers.authorization ?? ""}`.trim());
    response.end("{}");
  });
  await once(upstream.listen(0, "127.0.0.1"), "listening");
  using _ = { [Symbol.dispose]: () => upstream.close() };
  await using token = await writeConfig("sesame");
  await using door = await startDoor({}, {
    http_endpoint: `127.0.0.1:${(upstream.address() as AddressInfo).port}`,
    security: { admin_token_file: token.path },
  });
  const statusOf = async (route: string, headers = {}) => {
    const [method, path] = route.split(" ");
    return (await door.call(method, path, method === "GET" ? undefined : "{}", headers)).status;
  };

  const running = [
    "/v2/models/a/%69nfer",
    "/v2/models/a/infer/",
    "/v2/models/a/infer_stream",
    "/v1/models/a:predict",
    "/",
  ];
  for (const path of running) assert.equal(await statusOf(`POST ${path}`), 404, path);
  assert.equal(await statusOf("PUT /v2/models/a/infer"), 404);
  const settings = [
    "POST /v2/logging",
    "GET /v2/trace/setting",
    "POST /v2/models/a/trace/setting",
    "GET /v2/%6cogging",
  ];
  const loads = ["POST /v2/repository/models/a/load", "POST /v2/repository/models/a/unload"];
  for (const route of [...settings, ...loads]) assert.equal(await statusOf(route), 403, route);
  assert.deepEqual(reached, []);

  for (const route of settings) assert.equal(await statusOf(route, { authorization: "Bearer sesame" }), 200, route);
  assert.equal(await statusOf("GET /v2/docs?page=2"), 200);
  assert.deepEqual(reached, [...settings, "GET /v2/docs?page=2"]);
});
