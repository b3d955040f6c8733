/** Files that earlier releases wrote. They are never regenerated. */
import assert from "node:assert/strict";
import { runVig } from "../support/vig.ts";

const cwd = `${import.meta.dirname}/0.1.0`;

Deno.test("the config and the profile store of 0.1.0 open", async () => {
  const { profiles } = JSON.parse((await runVig(["doctor", "--offline", "--json"], { cwd })).stdout);
  assert.deepEqual(profiles.map(({ model, p50_us }) => [model, p50_us]), [["camera", 10983], ["mapper", 12410]]);
});

Deno.test("a recording of 0.1.0 opens", async () => {
  const { stdout } = await runVig(["explain", "--from", "recording.jsonl.gz", "frame20"], { cwd });
  assert.match(stdout, /^Request 41 "frame20" for camera.*: ok\nIt was answered 14 ms after capture/);
});
