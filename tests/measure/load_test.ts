import assert from "node:assert/strict";
import { sleepUntil } from "../../src/gateway/alarm.ts";
import { type LoadPlan, runLoad, type Sender } from "../../src/measure/load.ts";
import { refusal, StatusError } from "../../src/oip/status.ts";
import type { Source } from "../../src/sim/workload.ts";

const source = (periodMs?: number): Source => ({
  label: "s",
  model: 0,
  stream: 0,
  class: "normal",
  periodMs,
  phaseMs: 0,
  jitterMs: 0,
});

async function drive(source: Source, send: Sender["send"], plan: Partial<LoadPlan> = {}) {
  const defaults = { policy: "p", openCalls: 1, warmUpMs: 0, durationMs: 100, drainMs: 60_000, seed: 1 };
  const { trace, errors } = await runLoad({ ...defaults, sources: [source], ...plan }, [{ send, close() {} }]);
  return { ...trace.streams[0], errors };
}

/** Answers after `ms`, and counts the calls that are open. */
function slowServer(ms: number) {
  const server = {
    open: 0,
    most: 0,
    send: async () => {
      server.most = Math.max(server.most, ++server.open);
      await sleepUntil(performance.now() + ms);
      server.open--;
      return "main";
    },
  };
  return server;
}

Deno.test("a keep-newest camera has one call open, skips frames, and leaves no call behind", async () => {
  const server = slowServer(45);
  const { offered, deliveries, refusals } = await drive(source(1), server.send);
  assert.deepEqual([offered, server.most, server.open], [100, 1, 0]);
  assert.ok(refusals.skipped > 0);
  // The last frame may still be held when the time is up.
  assert.ok([0, 1].includes(offered - deliveries.length - refusals.skipped));
});

Deno.test("a governed camera sends every frame, stamped with its scheduled capture, after an uncounted warm-up", async () => {
  const { offered, deliveries } = await drive(source(20), slowServer(30).send, { openCalls: 99, warmUpMs: 40 });
  assert.equal(offered, 5);
  assert.deepEqual(deliveries.map(({ captureMs }) => captureMs).filter((ms) => ms >= 0).sort((a, b) => a - b), [
    0,
    20,
    40,
    60,
    80,
  ]);
});

Deno.test("a client without a period waits for each answer", async () => {
  const server = slowServer(5);
  const { offered, deliveries } = await drive(source(), server.send, { openCalls: 8, durationMs: 500 });
  assert.deepEqual([server.most, deliveries.length], [1, offered]);
});

Deno.test("the governor's decisions are counted, and any other failure is reported too", async () => {
  const failures = [refusal("superseded", ""), { code: 13, message: "out of memory" }];
  const send = () => Promise.reject(new StatusError(failures.shift()!));
  const { refusals, errors } = await drive(source(50), send, { openCalls: 8 });
  assert.deepEqual(refusals, { superseded: 1, error: 1 });
  assert.deepEqual(errors, [{ stream: "s", message: "out of memory" }]);
});

Deno.test("a call that never ends is given up after the drain", async () => {
  const hang: Sender["send"] = (_, signal) =>
    new Promise((_, reject) => signal.aborted ? reject() : signal.addEventListener("abort", reject));
  const keepAlive = setInterval(() => {}, 1000);
  const { errors } = await drive(source(50), hang, { drainMs: 10 }).finally(() => clearInterval(keepAlive));
  assert.match(errors[0].message, /never ended/);
});
