/** A token that takes 23 ms beside a camera that leaves gaps of 14. */
import assert from "node:assert/strict";
import { freePort } from "../support/real_process.ts";
import { runVig, startVig, until, writeConfig } from "../support/vig.ts";

const SCENARIO = await Deno.readTextFile(new URL("../../configs/scenarios/generation-no-room.yaml", import.meta.url));
const FIGURES = /no room: the smallest quantum needs 23 ms .* gap between protected frames is 14 ms/;

Deno.test("doctor and serve both say that no token fits, with the figures", async () => {
  await using file = await writeConfig(SCENARIO.replace(":8001", `:${freePort()}`));
  const { checks } = JSON.parse((await runVig(["doctor", "--offline", "--json", "-c", file.path])).stdout);
  const { status, message, fix } = checks.find(({ id }: { id: string }) => id === "quantum_room");
  assert.equal(status, "warn");
  assert.match(message, FIGURES);
  assert.match(fix, /min_runtime/);

  await using vig = await startVig(file.path);
  await until(() => FIGURES.test(vig.log.join("\n")));
});
