import assert from "node:assert/strict";
import { adminFetch } from "../../src/gateway/admin_client.ts";
import { attachOperations } from "../../src/gateway/admin.ts";
import { startInProcess, until, writeConfig } from "../support/vig.ts";
import { CAMERA, gated, send, startRig, tool } from "./rig.ts";

const front = { vig_stream_id: "front" };

Deno.test("metrics count each outcome once, satisfy promtool, and are all in the manual", async () => {
  const { model, open } = gated("detector");
  await using rig = await startRig([model], { detector: CAMERA, 'odd "name"\n\\': {} });
  const first = send(rig.client, "detector", front);
  await until(async () => (await rig.status()).models[0].running === 1);
  const replaced = send(rig.client, "detector", front);
  await until(async () => (await rig.status()).models[0].waiting === 1);
  const last = send(rig.client, "detector", front);
  assert.equal(await replaced, "superseded");
  open();
  assert.deepEqual(await Promise.all([first, last]), ["ok", "ok"]);
  assert.equal(await send(rig.client, "detector", { ...front, vig_age_us: 60e6 }), "stale");
  assert.equal(await send(rig.client, "detector", { vig_misspelt: 1 }), "invalid_request");

  const { text } = await until(async () => {
    const scrape = await rig.get("/metrics");
    return scrape.text.includes("vig_stream_seconds_total{") && scrape;
  }) as { text: string };
  for (const [outcome, count] of Object.entries({ ok: 2, superseded: 1, stale: 1, invalid_request: 1 })) {
    assert.ok(text.includes(`vig_requests_total{model="detector",outcome="${outcome}"} ${count}\n`), outcome);
  }
  for (const histogram of ["result_age", "queue_wait", "runtime"]) {
    assert.match(text, new RegExp(`^vig_${histogram}_seconds_count\\{model="detector".*\\} 2$`, "m"));
  }
  assert.deepEqual(tool("promtool", ["check", "metrics"], text), { code: 0, text: "" });

  const namesIn = (text: string) => new Set(text.match(/\bvig_[a-z_]+/g));
  const served = namesIn(text.match(/^# TYPE .*/gm)!.join("\n"));
  assert.deepEqual(namesIn(await Deno.readTextFile("configs/deploy/alerts.yml")).difference(served), new Set());
  assert.deepEqual(served.difference(namesIn(await Deno.readTextFile("docs/metrics.md"))), new Set());

  const [{ streams: [stream] }] = (await rig.status()).models;
  assert.deepEqual([stream.name, stream.outcomes], ["front", { ok: 2, superseded: 1, stale: 1 }]);
});

Deno.test("stream ids never become labels, and the list of streams is bounded", async () => {
  await using rig = await startRig([{ name: "detector", p50Ms: 0 }], { detector: {} });
  for (let id = 0; id < 100; id++) await send(rig.client, "detector", { vig_stream_id: `camera-${id}` });
  assert.doesNotMatch((await rig.get("/metrics")).text, /camera-/);
  assert.equal((await rig.status()).models[0].streams.length, 64);
});

Deno.test("readyz follows the backend, a failing model and the drain, while healthz stays up", async () => {
  let failing = true;
  const respond = () => failing ? Promise.reject(new Error("out of memory")) : [];
  await using rig = await startRig([{ name: "detector", p50Ms: 0, respond }], { detector: {} });
  assert.deepEqual(await rig.get("/readyz"), { code: 200, text: "ready\n" });
  for (let call = 0; call < 5; call++) await send(rig.client, "detector");
  assert.deepEqual(await rig.get("/readyz"), { code: 503, text: "calls to detector fail\n" });
  failing = false;
  await send(rig.client, "detector");
  assert.equal((await rig.get("/readyz")).code, 200);
  rig.gateway.draining = true;
  assert.deepEqual(await rig.get("/readyz"), { code: 503, text: "shutting down\n" });
  rig.gateway.draining = false;
  rig.sim.kill();
  await until(async () => /does not answer/.test((await rig.get("/readyz")).text));
  assert.equal((await rig.get("/healthz")).code, 200);
  assert.deepEqual((await rig.status()).findings.map(({ id }) => id), ["backend"]);
});

Deno.test("with tokens, only the health checks are open, and vig's own commands still get in", async () => {
  await using rig = await startRig([], {});
  await using tokens = await writeConfig("sesame\n");
  const backend = { grpc_endpoint: rig.sim.address, security: { token_file: tokens.path } };
  await using vig = await startInProcess({ backend }, {}, [attachOperations]);
  for (const path of ["/healthz", "/readyz"]) await adminFetch({ admin: vig.admin }, path);
  for (const path of ["/status", "/metrics", "/recording"]) {
    await assert.rejects(adminFetch({ admin: vig.admin }, path), /answered 401/);
    await adminFetch({ admin: vig.admin, token: "sesame" }, path);
    await adminFetch(vig.local, path);
  }
});
