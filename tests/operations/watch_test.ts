import assert from "node:assert/strict";
import * as fc from "fast-check";
import { unnamedModel } from "../../src/config/config.ts";
import { noticeFinding } from "../../src/findings/notices.ts";
import { Watch } from "../../src/gateway/watch.ts";
import { BypassWatch } from "../../src/gateway/watch_bypass.ts";
import { SilenceWatch } from "../../src/gateway/watch_findings.ts";
import { StreamWatch } from "../../src/gateway/watch_stream.ts";
import { Client } from "../../src/measure/client.ts";
import { OK } from "../../src/oip/status.ts";
import { stalePermille, WARM_UP_MS } from "../../src/sim/freshness.ts";
import { until } from "../support/vig.ts";
import { CAMERA, gated, send, startRig } from "./rig.ts";

Deno.test("the live stale time is the simulator's, for any deliveries", () => {
  const frames = fc.array(fc.option(fc.integer({ min: 0, max: 300 })), { minLength: 30, maxLength: 200 });
  const property = fc.property(frames, fc.integer({ min: 10, max: 200 }), (latencies, maxAgeMs) => {
    const toMs = latencies.length * 33;
    const deliveries = latencies.flatMap((ms, i) => ms === null ? [] : { captureMs: i * 33, deliveredMs: i * 33 + ms })
      .filter(({ deliveredMs }) => deliveredMs <= toMs);
    const stream = new StreamWatch(true, 0);
    const events: [number, () => unknown][] = [
      ...latencies.map((_, i): [number, () => unknown] => [i * 33, () => stream.arrived(i * 33, 33, maxAgeMs)]),
      ...deliveries.map(({ captureMs, deliveredMs: atMs }): [number, () => unknown] => [
        atMs,
        () => stream.ended({ status: OK, atMs, captureMs, expiresMs: captureMs + maxAgeMs }),
      ]),
      [700, () => stream.turnOver(700)],
    ];
    for (const [, happen] of events.sort((a, b) => a[0] - b[0])) happen();
    const { staleMs, judgedMs } = stream.window(toMs);
    const expected = stalePermille(deliveries, maxAgeMs, { fromMs: WARM_UP_MS, toMs });
    assert.ok(Math.abs(1000 * staleMs / judgedMs - expected) < 1e-6);
  });
  fc.assert(property, { seed: 1 });
});

async function silenceRig() {
  const rig = await startRig([{ name: "detector", p50Ms: 0 }], { detector: CAMERA }, {}, () => {});
  const silence = new SilenceWatch(rig.gateway, new Watch(rig.gateway.governor));
  const silentAfter = (ms: number) => {
    silence.check(performance.now() + ms);
    return rig.gateway.findings.active().filter(({ id }) => id === "silent").map(({ stream }) => stream ?? "any");
  };
  return { ...rig, silentAfter };
}

Deno.test("a camera that stops is reported once, though nothing else happens, and cleared when it is back", async () => {
  await using rig = await silenceRig();
  for (let frame = 0; frame < 10; frame++) await send(rig.client, "detector", { vig_stream_id: "front" });
  await send(rig.client, "detector", { vig_stream_id: "one try" });
  assert.deepEqual([rig.silentAfter(2000), rig.silentAfter(3_600_000)], [["front"], ["front"]]);
  await send(rig.client, "detector", { vig_stream_id: "front" });
  assert.deepEqual(rig.silentAfter(-60_000), []);
  assert.equal(rig.log.filter((line) => line.includes("no frame for")).length, 1);
});

Deno.test("a client without a stream id that comes back on a new connection is no longer silent", async () => {
  await using rig = await silenceRig();
  for (let frame = 0; frame < 10; frame++) await send(rig.client, "detector");
  assert.equal(rig.silentAfter(2000).length, 1);
  await new Promise((resolve) => setTimeout(resolve, 1100));
  const again = new Client(rig.grpc);
  await until(async () => (await send(again, "detector"), rig.silentAfter(0).length === 0));
  again.close();
});

Deno.test("a camera that never starts is reported after a minute", async () => {
  await using rig = await silenceRig();
  assert.deepEqual([rig.silentAfter(0), rig.silentAfter(30_000), rig.silentAfter(61_000)], [[], [], ["any"]]);
});

Deno.test("a stream far faster than its contract is reported in one line of the log", async () => {
  const slow = { ...CAMERA, contract: { period_ms: 5000 } };
  await using rig = await startRig([{ name: "detector", p50Ms: 0 }], { detector: slow });
  for (let frame = 0; frame < 100; frame++) await send(rig.client, "detector", { vig_stream_id: "front" });
  assert.equal(rig.log.filter((line) => /stream front sends at .* the contract says 0.2 Hz/.test(line)).length, 1);
});

Deno.test("every notice is worded with its own figures", () => {
  const notices = {
    needs_stream_ids: [{ intervalMs: 16.5, periodMs: 33, cameras: 2 }, /60.6 Hz, like 2 cameras of 30.3 Hz/],
    clock_suspect: [{ offsetMs: -3_600_000 }, /60 min ahead of/],
    client_backlog: [{ ageMs: 420, periodMs: 33 }, /now 420 ms.*\n.*inside the client/],
    starved: [{ waitedMs: 5000, neededMs: 98, roomMs: 17 }, /5.0 s; a run needs 98 ms, .* leaves 17 ms/],
    slowdown: [{ variant: 0, p50Ms: 30, usualMs: 15 }, /30 ms, 2.0 times the usual 15 ms/],
    trial: [{ estimateMs: 0, trials: 1 }, /runtime is unknown/],
  } as const;
  for (const [kind, [figures, words]] of Object.entries(notices)) {
    const notice = { type: "notice", kind: kind as keyof typeof notices, model: 0, figures } as const;
    assert.match(noticeFinding(unnamedModel("detector", "backend:1"), notice, "front").message, words);
  }
});

Deno.test("calls straight to the backend are reported, but not vig's own, finished or still running", async () => {
  const { model, open } = gated("slow");
  await using rig = await startRig([{ name: "detector", p50Ms: 0 }, model], {}, {}, () => {});
  const watch = new BypassWatch(rig.gateway);
  const bypassed = async () => (await watch.poll(), rig.gateway.findings.active().filter(({ id }) => id === "bypass"));
  const direct = new Client(rig.sim.address);
  await send(direct, "detector");
  assert.deepEqual(await bypassed(), [], "what ran before vig looked is not held against anybody");

  let sending = true;
  const traffic = (async () => {
    while (sending) await send(rig.client, "detector");
  })();
  for (let poll = 0; poll < 50; poll++) assert.deepEqual(await bypassed(), []);
  sending = false;
  await traffic;
  const running = send(rig.client, "slow");
  assert.deepEqual(await bypassed(), []);
  open();
  await running;
  assert.deepEqual(await bypassed(), []);

  for (let call = 0; call < 3; call++) await send(direct, "detector");
  const [finding] = await bypassed();
  assert.equal(finding.model, "detector");
  assert.match(finding.message, /ran 3 inferences/);
  direct.close();
});
