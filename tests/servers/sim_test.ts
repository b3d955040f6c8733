import assert from "node:assert/strict";
import { Client } from "../../src/measure/client.ts";
import { syntheticRequest } from "../../src/measure/inputs.ts";
import { Code } from "../../src/oip/status.ts";
import { outputData } from "../../src/oip/tensors.ts";
import { sleepUntil } from "../../src/gateway/alarm.ts";
import { type SimModel, type SimOptions, type SimRun, startSim } from "../../src/servers/sim.ts";

async function start(models: SimModel[], options: SimOptions = {}) {
  const runs: SimRun[] = [];
  const server = await startSim(models, { ...options, onRun: (run) => runs.push(run) });
  const client = new Client(server.address);
  const close = () => (client.close(), server.close());
  return { client, runs, [Symbol.asyncDispose]: close };
}

const request = (model_name: string, shape = [2], data = [1, 2]) => ({
  model_name,
  inputs: [{ name: "INPUT", datatype: "UINT8", shape }],
  raw_input_contents: [new Uint8Array(data)],
});
const near = (actual: number, expected: number) => assert.ok(Math.abs(actual - expected) < 1e-6, `${actual}`);
const failsWith = (code: number) => (error: { status: { code: number } }) => error.status.code === code;

Deno.test("a serial accelerator runs queued work back to back, however late its timers are", async () => {
  await using sim = await start([{ name: "a", p50Ms: 20 }]);
  await Promise.all([1, 2, 3, 4].map(() => sim.client.infer(request("a"))));
  assert.equal(sim.runs.length, 4);
  for (const [index, run] of sim.runs.entries()) {
    near(run.endMs - run.startMs, 20);
    near(run.startMs, Math.max(run.arrivalMs, sim.runs[index - 1]?.endMs ?? 0));
  }
});

Deno.test("overlapping work is slowed for as long as it overlaps", async () => {
  await using sim = await start([{ name: "a", p50Ms: 60 }], { slots: 2, slowdown: () => 1.5 });
  await Promise.all([1, 2].map(() => sim.client.infer(request("a"))));
  const [first, second] = sim.runs;
  near(second.startMs, second.arrivalMs);
  const overlapMs = Math.max(0, first.endMs - second.startMs);
  near(first.endMs - first.startMs, 60 + overlapMs / 3);
});

Deno.test("a batch takes time by its rows, answers row by row, and has a limit", async () => {
  await using sim = await start([{ name: "b", p50Ms: 10, rows: 4, baseMs: 2, outputBytes: 1 }]);
  const response = await sim.client.infer(request("b", [2, 2], [1, 2, 3, 4]));
  assert.deepEqual([...outputData(response)[0]], [1, 3]);
  near(sim.runs[0].endMs - sim.runs[0].startMs, 6);
  await assert.rejects(sim.client.infer(request("b", [5], [1, 2, 3, 4, 5])), failsWith(Code.INVALID_ARGUMENT));
});

Deno.test("the server describes itself, counts its work and refuses what it cannot run", async () => {
  await using sim = await start([{ name: "a", p50Ms: 0 }]);
  const { client } = sim;
  assert.ok((await client.call("ServerMetadata", {})).extensions.includes("staged_commit"));
  assert.equal((await client.call("ModelReady", { name: "b" })).ready, false);
  await client.infer(syntheticRequest(await client.call("ModelMetadata", { name: "a" })));
  await assert.rejects(client.infer(request("a", [3])), failsWith(Code.INVALID_ARGUMENT));
  await assert.rejects(client.infer(request("b")), failsWith(Code.NOT_FOUND));
  await assert.rejects(client.send("ModelInfer", new Uint8Array([10, 200])), failsWith(Code.INVALID_ARGUMENT));
  const [{ inference_stats }] = (await client.call("ModelStatistics", { name: "a" })).model_stats;
  assert.deepEqual([inference_stats!.success!.count, inference_stats!.fail!.count], [1, 1]);
});

Deno.test("an alarm never rings early", async () => {
  for (const waitMs of [0, 0.4, 2.5, 7.3]) {
    const atMs = performance.now() + waitMs;
    await sleepUntil(atMs);
    assert.ok(performance.now() >= atMs);
  }
});
