/** Faults reported from the field, on the packed `vig` in front of a simulated server. */
import assert from "node:assert/strict";
import { once } from "node:events";
import http2 from "node:http2";
import type { AddressInfo } from "node:net";
import type { Finding } from "../../src/findings/finding.ts";
import { Client } from "../../src/measure/client.ts";
import { decodeRequest, encodeResponse } from "../../src/oip/codec.ts";
import { collect, Deframer, framed } from "../../src/oip/framing.ts";
import { Code, StatusError } from "../../src/oip/status.ts";
import { type SimModel, type SimRun, startSim } from "../../src/servers/sim.ts";
import { fate, request } from "../gateway/rig.ts";
import { freePort } from "../support/real.ts";
import { runVig, until, writeConfig } from "../support/vig.ts";
import { governed, startSimProcess } from "./governed.ts";
import { camera } from "./virtual.ts";

async function simulated(models: SimModel[], listen?: string) {
  const runs: SimRun[] = [];
  const server = await startSim(models, { listen, onRun: (run) => runs.push(run) });
  return { ...server, runs, [Symbol.dispose]: server.kill };
}

/** So generous that no stall of the test machine makes a frame stale. */
const EYE = { class: "protected", queue: { policy: "latest" }, contract: { period_ms: 33, max_age_ms: 60_000 } };

Deno.test("Aged upstream: a frame that is too old on arrival is stale, and the backend never hears of it", async () => {
  using server = await simulated([{ name: "eye", p50Ms: 1 }]);
  await using vig = await governed(server.address, { eye: { ...EYE, contract: { max_age_ms: 100 } } });
  assert.equal(await fate(vig.client.infer(request("eye", "aged", { vig_age_us: 150_000 }))), "stale");
  const stamp = { vig_capture_unix_us: (Date.now() - 150) * 1000 };
  assert.equal(await fate(vig.client.infer(request("eye", "stamped", stamp))), "stale");
  await vig.client.infer(request("eye", "fresh", { vig_max_age_us: 60e6 }));
  assert.deepEqual(server.runs.map((run) => run.request.id), ["fresh"]);
});

Deno.test("Two cameras, one model: doctor shows 115 % and the rates that fit", async () => {
  const eye = { ...camera(19), contract: { period_ms: 33, max_age_ms: 66, streams: 2 } };
  await using file = await writeConfig({ backend: { grpc_endpoint: "127.0.0.1:8001" }, models: { eye } });
  const { checks } = JSON.parse((await runVig(["doctor", "-c", file.path, "--offline", "--json"])).stdout);
  const said = JSON.stringify(checks.filter(({ id }: { id: string }) => id === "capacity"));
  assert.match(said, /115 %/);
  assert.match(said, /\b2\d(\.\d)? Hz/);
});

Deno.test("Forgotten model: it runs through a lane, and waits while the camera has the slot", async () => {
  const gate = Promise.withResolvers<[]>();
  using server = await simulated([{ name: "eye", p50Ms: 0, respond: () => gate.promise }, {
    name: "forgotten",
    p50Ms: 0,
  }]);
  await using vig = await governed(server.address, { eye: EYE }, { pipelining_depth: 0 });
  const frame = vig.client.infer(request("eye"));
  await until(() => server.runs.length === 1);
  const forgotten = vig.client.infer(request("forgotten"));
  await vig.waiting("forgotten", 1);
  assert.equal(server.runs.length, 1);
  gate.resolve([]);
  assert.deepEqual(await Promise.all([frame, forgotten].map(fate)), ["ok", "ok"]);
});

Deno.test("Clock step: a client whose clock is an hour off is served, marked and reported", async () => {
  using server = await simulated([{ name: "eye", p50Ms: 1 }]);
  await using vig = await governed(server.address, { eye: { ...EYE, contract: { period_ms: 33, max_age_ms: 1000 } } });
  for (const stepMs of [-3_600_000, 3_600_000]) {
    const stamp = () => ({ vig_stream_id: stepMs, vig_capture_unix_us: (Date.now() + stepMs) * 1000 });
    const answer = await until(() => vig.client.infer(request("eye", "", stamp())).catch(() => undefined));
    assert.equal(answer!.parameters.vig_clock_suspect?.bool_param, true);
  }
  await vig.said(/clock/);
});

Deno.test("Connection churn: with a GOAWAY every 100 calls, nothing fails and nothing runs twice", async () => {
  const ran: string[] = [];
  let connections = 0;
  const server = http2.createServer().on("session", (session) => {
    let calls = 0;
    connections++;
    session.on("error", () => {}).on("stream", (stream, headers) => {
      const rpc = headers[":path"]!.split("/")[2];
      const answer = (message: Uint8Array) => {
        if (rpc === "ModelInfer") ran.push(decodeRequest(rpc, message).id);
        if (++calls === 100) session.close();
        stream.respond({ ":status": 200, "content-type": "application/grpc" }, { waitForTrailers: true });
        stream.once("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0" }));
        stream.end(
          framed(
            encodeResponse("ServerMetadata", {
              name: "churn",
              extensions: rpc === "ServerMetadata" ? ["staged_commit"] : [],
            }),
          ),
        );
      };
      const deframer = new Deframer((length) => collect(length, answer));
      stream.on("error", () => {}).on("data", (chunk: Uint8Array) => deframer.push(chunk));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  using _ = { [Symbol.dispose]: () => server.close() };
  await using vig = await governed(`127.0.0.1:${(server.address() as AddressInfo).port}`, { work: {} }, { slots: 2 });
  const ids = Array.from({ length: 1200 }, (_, index) => String(index));
  const left = ids.values();
  await Promise.all(Array.from({ length: 8 }, async () => {
    for (const id of left) await vig.client.infer(request("work", id, {}, Number(id) % 2 ? 16 : 40_000));
  }));
  assert.deepEqual(ran.toSorted(), ids.toSorted());
  assert(connections > 10);
});

for (const [fault, signal] of [["is killed", "SIGKILL"], ["hangs", "SIGSTOP"]] as const) {
  Deno.test(`Second server dies: when the LLM's server ${fault}, the detector goes on and generation is UNAVAILABLE`, async () => {
    using server = await simulated([{ name: "eye", p50Ms: 1 }]);
    await using second = await startSimProcess(["llm=20"]);
    await using vig = await governed(server.address, { eye: EYE, llm: { backend_endpoint: second.address } });
    const generate = () => vig.client.infer(request("llm")).then(() => Code.OK, (error) => error.status.code);
    for (let call = 0; call < 10; call++) assert.equal(await generate(), Code.OK);
    Deno.kill(second.pid, signal);
    const struck = generate();
    for (let frame = 0; frame < 10; frame++) await vig.client.infer(request("eye"));
    assert.equal(await struck, Code.UNAVAILABLE);
    assert.equal(await generate(), Code.UNAVAILABLE);
    await vig.client.infer(request("eye"));
  });
}

Deno.test("Lying health: after five INTERNAL errors in a row the model is unready, until a call succeeds", async () => {
  const respond: SimModel["respond"] = (_inputs, { id }) => {
    if (id === "bad") throw new StatusError({ code: Code.INTERNAL, message: "CUDA error" });
    return [];
  };
  using server = await simulated([{ name: "eye", p50Ms: 0, respond }]);
  await using vig = await governed(server.address, { eye: EYE });
  const readiness = async () => [
    (await vig.client.call("ModelReady", { name: "eye" })).ready,
    (await vig.get(vig.http, "/v2/models/eye/ready")).ok,
    (await vig.get(vig.admin, "/readyz")).ok,
  ];
  for (let call = 0; call < 5; call++) {
    assert.deepEqual(await readiness(), [true, true, true]);
    assert.equal(await fate(vig.client.infer(request("eye", "bad"))), Code.INTERNAL);
  }
  assert.deepEqual(await readiness(), [false, false, false]);
  await vig.client.infer(request("eye", "good"));
  assert.deepEqual(await readiness(), [true, true, true]);
});

Deno.test("Boot race: vig starts before the backend, says that it waits, and serves when the backend comes", async () => {
  const address = `127.0.0.1:${freePort()}`;
  await using vig = await governed(address, { eye: EYE });
  await vig.said(/waiting for the backend/);
  assert.equal((await vig.client.call("ServerReady", {})).ready, false);
  assert.equal(await fate(vig.client.infer(request("eye"))), "backend_unavailable");
  using _server = await simulated([{ name: "eye", p50Ms: 1 }], address);
  await until(async () => (await vig.client.call("ServerReady", {})).ready);
  await vig.client.infer(request("eye"));
});

Deno.test("Bypass: a client that calls the backend directly is reported", async () => {
  using server = await simulated([{ name: "eye", p50Ms: 0 }, { name: "sneak", p50Ms: 0 }]);
  await using vig = await governed(server.address, { eye: EYE });
  const direct = new Client(server.address);
  using _ = { [Symbol.dispose]: () => direct.close() };
  const reports = () => vig.log.filter((line) => line.includes("did not come through vig"));
  await until(async () => {
    await Promise.all([direct.infer(request("sneak")), vig.client.infer(request("eye"))]);
    return reports().length > 0;
  });
  assert.match(reports().join(), /sneak/);
  assert.doesNotMatch(reports().join(), /eye/);
});

Deno.test("Cancelled calls: 3000 on one grpc-js connection harm neither a call in flight nor the next", async () => {
  const gate = Promise.withResolvers<[]>();
  using server = await simulated([{ name: "held", p50Ms: 0, respond: () => gate.promise }, { name: "eye", p50Ms: 0 }]);
  await using vig = await governed(server.address, { held: {}, eye: {} }, {
    inference_timeout_ms: 600_000,
    pipelining_depth: 0,
  });
  const held = fate(vig.client.infer(request("held")));
  for (let round = 0; round < 30; round++) {
    const cancels = Array.from({ length: 100 }, () => new AbortController());
    const calls = cancels.map(({ signal }) => fate(vig.client.infer(request("eye"), { signal })));
    await vig.waiting("eye", 100);
    for (const cancel of cancels) cancel.abort();
    assert.deepEqual(new Set(await Promise.all(calls)), new Set([Code.CANCELLED]));
    await vig.waiting("eye", 0);
  }
  gate.resolve([]);
  assert.deepEqual([await held, await fate(vig.client.infer(request("eye")))], ["ok", "ok"]);
});

Deno.test("Idle clocks: a model that is three times as slow after a pause is profiled at its contract's cadence", async () => {
  const runtimeMs = (): number => performance.now() - (server.runs.at(-1)?.endMs ?? 0) > 50 ? 60 : 20;
  using server = await simulated([{ name: "eye", p50Ms: 20, runtimeMs }]);
  const models = { eye: { contract: { period_ms: 250 } } };
  await using file = await writeConfig({ backend: { grpc_endpoint: server.address }, models });
  const { stdout } = await runVig(["profile", "-c", file.path, "--samples", "10", "--json"]);
  assert(JSON.parse(stdout).profiles[0].p50_us >= 60_000, stdout);
});

Deno.test("Reload stall: a slower version after a stall of 2 s is flagged without a restart", async () => {
  const runtimeMs = (): number => server.runs.length < 10 ? 10 : server.runs.length === 10 ? 2000 : 40;
  using server = await simulated([{ name: "eye", p50Ms: 10, runtimeMs }]);
  await using vig = await governed(server.address, { eye: camera(10, 33, 60_000) });
  await until(async () => {
    await fate(vig.client.infer(request("eye")));
    const { findings } = await vig.status();
    return server.runs.length > 11 &&
      findings.some(({ id, variant }: Finding) => id === "slowdown" && variant === "main");
  });
});
