/** The targets for the scenarios in configs/scenarios: 30 s of virtual time each. */
import assert from "node:assert/strict";
import { sceneOf } from "../../src/sim/scene.ts";
import { simulate } from "../../src/sim/simulate.ts";
import { randomWorkload } from "./random_workload.ts";
import { scenario } from "./support.ts";

/** The most stale ‰ of each stream, and of all but the first together. */
const TARGETS: Record<string, { each: number[]; rest?: number; framesRun?: number }> = {
  "two-cameras": { each: [5, 5] },
  "four-cameras": { each: [5, 5, 5, 5] },
  "roomy": { each: [5, 5, 5, 100] },
  "ramp-75": { each: [2, 2, 2], framesRun: 0.99 },
  "ramp-90": { each: [2, 2, 2], framesRun: 0.99 },
  "ramp-100": { each: [2], rest: 120 },
  "ramp-110": { each: [3], rest: 800 },
  "ramp-125": { each: [5], rest: 1600 },
  "ramp-150": { each: [250] },
  "phone": { each: [3, 500, 500] },
  "gate": { each: [2, 2, 2] },
};

for (const [name, { each, rest = Infinity, framesRun = 0 }] of Object.entries(TARGETS)) {
  Deno.test(`The scenario ${name} meets its targets`, async () => {
    const { streams } = simulate(await scenario(name)).figures;
    const stale = streams.map(({ stalePermille }) => stalePermille!);
    assert(each.every((most, index) => stale[index] <= most), `${stale}`);
    assert(stale.slice(1).reduce((a, b) => a + b) <= rest, `${stale}`);
    for (const { results, offered } of streams) assert(results >= offered * framesRun, `${results} of ${offered}`);
  });
}

Deno.test("The baselines fail as they are known to", async () => {
  const roomy = await scenario("roomy", { seconds: 10 });
  const starved = (policy: Parameters<typeof simulate>[1]) =>
    simulate(roomy, policy).figures.streams.map(({ stalePermille }) => stalePermille! > 500);
  assert.deepEqual(starved("direct"), [true, true, true, true]);
  assert.deepEqual(starved("keep-newest"), [true, true, false, false]);
  assert.deepEqual(starved("priority"), [false, false, true, true]);
  assert.deepEqual(starved("deadline"), [false, false, false, true]);
});

for (const [name, generations] of [["tight", 10], ["usual", 25], ["roomy", 55]] as const) {
  Deno.test(`Generation beside a ${name} camera finishes ${generations} times in 30 s`, async () => {
    const [camera, llm] = simulate(await scenario(`generation-${name}`)).figures.streams;
    assert(llm.results >= generations, `${llm.results}`);
    assert(camera.stalePermille! <= 5);
    assert(name === "roomy" ? camera.resultsPerS >= 15 : camera.coveragePercent! >= 98);
  });
}

Deno.test("Where one token fits no gap, that is said with the figures", async () => {
  const { figures, notices } = simulate(await scenario("generation-no-room"));
  const { neededMs, gapMs } = notices.find(({ kind }) => kind === "no_room")!.figures;
  assert.deepEqual([Math.round(neededMs), Math.round(gapMs)], [23, 14]);
  assert(figures.streams[0].stalePermille! <= 5);
});

Deno.test("Split into parts, 70 % of gate's blocks finish and its cameras stay fresh", async () => {
  const { streams } = simulate(await scenario("gate-split")).figures;
  assert(streams[3].results >= 0.7 * streams[3].offered);
  assert(streams.slice(0, 3).every(({ stalePermille }) => stalePermille! <= 5));
});

Deno.test("At 90 % load the large variant serves at least half the frames", async () => {
  const [{ variants, offered, stalePermille }] = simulate(await scenario("variants")).figures.streams;
  assert(variants.large >= offered / 2 && stalePermille! <= 5);
});

Deno.test("On random workloads stale time is at most a quarter of the deadline baseline's", () => {
  const sums = { vig: 0, deadline: 0 };
  for (let seed = 2001; seed <= 2030; seed++) {
    const scene = sceneOf(randomWorkload(seed).config, {}, { seed, seconds: 3 });
    const [vig, deadline] = [simulate(scene).figures, simulate(scene, "deadline").figures];
    assert(vig.streams[0].stalePermille! <= deadline.streams[0].stalePermille! + 5, `seed ${seed}`);
    sums.vig += vig.weightedStale;
    sums.deadline += deadline.weightedStale;
  }
  assert(sums.vig <= sums.deadline / 4, JSON.stringify(sums));
});

Deno.test("On a backend that overlaps work, vig is no worse than a direct call", () => {
  for (const [slots, slowdown] of [[2, 1], [2, 1.3], [2, 2.5], [4, 1.2], [4, 1.8]]) {
    for (let seed = 3001; seed <= 3008; seed++) {
      const scene = sceneOf(randomWorkload(seed).config, {}, { seed, seconds: 2, slots, slowdown });
      const [vig, direct] = [simulate(scene).figures, simulate(scene, "direct").figures];
      // vig pays for a hand-off and a direct call does not, which shows where a stream has no slack at all.
      const close = vig.streams.every((stream, i) => stream.stalePermille! <= direct.streams[i].stalePermille! + 5);
      assert(close || vig.weightedStale <= direct.weightedStale, `${slots} slots, ${slowdown} ×, seed ${seed}`);
    }
  }
});
