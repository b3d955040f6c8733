import assert from "node:assert/strict";
import { EXAMPLE_MODELS, exampleConfig } from "../../scripts/example.ts";
import { startTflite } from "../support/real.ts";
import { runVig, startVig, VIG, writeConfig } from "../support/vig.ts";
import { differenceFromLitert } from "./support.ts";

async function report(...args: string[]) {
  const { stdout, stderr } = await runVig([...args, "--json"]);
  assert.ok(stdout, stderr);
  return JSON.parse(stdout);
}

Deno.test("profile, doctor, bench and serve work against the TFLite server, with the example's config", async () => {
  await using backend = await startTflite(VIG, { models: { ...EXAMPLE_MODELS, hand_lite: "lite" } });
  await using config = await writeConfig(await exampleConfig(backend.grpc));

  assert.equal((await runVig(["profile", "-c", config.path, "--samples", "20"])).code, 0);
  const { profiles } = await report("doctor", "-c", config.path);
  const profiled = profiles.filter(({ p50_us }) => p50_us > 0).map(({ model }) => model);
  assert.deepEqual(profiled, Object.keys(EXAMPLE_MODELS));

  const { verdict, policies } = await report("bench", "-c", config.path, "--seconds", "1");
  assert.notEqual(verdict.kind, "failed");
  assert.deepEqual(policies.map(({ streams: [gripper] }) => gripper.offered > 0), [true, true]);

  await using vig = await startVig(config.path);
  assert.ok(await differenceFromLitert(vig.grpc, "lite") <= 1e-3);
});
