import assert from "node:assert/strict";
import { FaultRun } from "./faults.ts";

const SEEDS = Number(Deno.env.get("VIG_FAULT_SEEDS") ?? 80);

Deno.test("Under jitter, stalls, errors, cancels and restarts the core keeps its invariants, and replays exactly", () => {
  const seen = new Set<string>();
  for (let seed = 1; seed <= SEEDS; seed++) {
    try {
      for (const name of new FaultRun(seed).run().seen.keys()) seen.add(name);
    } catch (cause) {
      throw new Error(`seed ${seed}`, { cause });
    }
  }
  const refusals = ["superseded", "stale", "queue_full", "backend_unavailable", "backend_timeout", "deadline"];
  const wanted = ["run", "stage", "quarantine", "trial", "clock_suspect", "starved", ...refusals];
  assert.deepEqual(wanted.filter((name) => !seen.has(name)), [], "the faults never led to these");
});
