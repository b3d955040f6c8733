/** The planner's rules, each on the smallest workload that shows it. */
import assert from "node:assert/strict";
import { Class, type ModelSpec, Policy } from "../../src/core/spec.ts";
import { Random } from "../../src/sim/random.ts";
import { simulate } from "../../src/sim/simulate.ts";
import type { Scene } from "../../src/sim/world.ts";
import { camera, model, variant } from "../core/support.ts";
import { camera as configured, frames, gapsMs, measured, play } from "../field/virtual.ts";
import { exactly, scene } from "./support.ts";

const streams = (some: Scene) => simulate(some).figures.streams;
const other = (ms: number, more: Partial<ModelSpec> = {}) => camera(ms, { class: Class.Normal, ...more });
const llm = (unitMs: number, more: Partial<ModelSpec> = {}) =>
  model(undefined, {
    class: Class.BestEffort,
    quanta: { minUnits: 1, cost: { baseMs: 6, contextMs: 0, unitMs } },
    ...more,
  });
/** A camera of 15 ms, and tokens of `unitMs` whatever was declared. */
const generating = (models: ModelSpec[], unitMs: number, seconds = 10): Scene => ({
  ...scene(models, seconds),
  runtime: ({ units }) => exactly(units ? 6 + units * unitMs : 15),
});
/** The variant of each result, in order. */
const variantsOf = (some: Scene, fromMs: number, toMs: number) =>
  simulate(some).trace.streams[0].deliveries.filter(({ captureMs }) => captureMs >= fromMs && captureMs < toMs)
    .map(({ variant }) => variant);

Deno.test("The accelerator idles on purpose when that saves a protected frame", () => {
  const { figures } = simulate(scene([camera(10, { deadlineMs: 15 }), model(14)], 5));
  assert.equal(figures.streams[0].late, 0);
  assert(figures.streams[1].resultsPerS > 29 && figures.busyPercent! < 80);
});

Deno.test("A protected stream is thinned for a lower class down to its min_rate_hz, and by default not at all", () => {
  for (const [minRateHz, least, most] of [[undefined, 30, 31], [20, 20, 23], [15, 15, 19.5]]) {
    const [eye, chores] = streams(generating([camera(15, { maxAgeMs: 200, minRateHz }), llm(4)], 4));
    assert(eye.resultsPerS >= least! && eye.resultsPerS <= most!, `${eye.resultsPerS} Hz for ${minRateHz}`);
    assert(eye.stalePermille === 0 && chores.results > 0);
  }
});

Deno.test("No number of high streams buys stale time from a protected one", () => {
  const high = Array.from({ length: 30 }, () => camera(40, { class: Class.High, maxAgeMs: 300 }));
  assert.equal(streams(scene([camera(20, { minRateHz: 0 }), ...high], 3))[0].stalePermille, 0);
});

Deno.test("Several protected streams that fit together stay fresh under a crowd of lower classes", () => {
  for (let seed = 1; seed <= 10; seed++) {
    const random = new Random(seed);
    const guarded = [33, 50, 66].map((periodMs) => camera(periodMs * 0.2, { periodMs, maxAgeMs: 2 * periodMs }));
    const crowd = Array.from({ length: 14 }, () => {
      const more = { class: random.pick([Class.High, Class.Normal]), periodMs: 100, maxAgeMs: 300 };
      return camera(random.uniform(3, 35), more);
    });
    const stale = streams(scene([...guarded, ...crowd], 2)).slice(0, 3).map(({ stalePermille }) => stalePermille!);
    assert(Math.max(...stale) <= 2, `seed ${seed}: ${stale}`);
  }
});

Deno.test("Equals share a shortage", () => {
  const stale = streams(scene([other(20), other(20), other(20), other(20)], 10)).map((s) => s.stalePermille!);
  assert(Math.min(...stale) > 0 && Math.max(...stale) - Math.min(...stale) < 150, `${stale}`);
});

Deno.test("However slow the model, runs are never put off for ever in favour of fresher frames", () => {
  for (const count of [1, 2, 4]) {
    for (const ms of [30, 36, 44, 51, 60]) {
      const some = scene(Array.from({ length: count }, () => camera(ms)), 2);
      some.sources.forEach((source, index) => source.phaseMs = index * 33 / count);
      assert(simulate(some).figures.busyPercent! > 50, `${count} cameras of ${ms} ms`);
    }
  }
  for (const coldMs of [40, 51, 64, 65, 200]) {
    const cold = { ...scene([camera()], 2), runtime: ({ atMs }: { atMs: number }) => exactly(atMs < 1 ? coldMs : 14) };
    assert.equal(streams(cold)[0].stalePermille, 0, `after a first run of ${coldMs} ms`);
  }
});

Deno.test("Work without a contract does not starve beside cameras of a higher class that want everything", () => {
  const high = () => camera(20, { class: Class.High });
  const all = streams(scene([high(), high(), high(), model(30, { class: Class.BestEffort })], 60));
  assert(all[3].results >= 2 && all[3].refusals.deadline === undefined, JSON.stringify(all[3]));
});

Deno.test("A wider margin keeps out a job that the usual one lets in", () => {
  const results = (marginPercent: number) => streams(scene([camera(15), model(26)], 5, { marginPercent }))[1].results;
  assert(results(110) > 50);
  assert.equal(results(150), 0);
});

Deno.test("Work that can never fit is told so at its deadline, its max age or the inference timeout", () => {
  const cases = [[{ deadlineMs: 400 }, "deadline", 12], [{ maxAgeMs: 500 }, "stale", 12], [{}, "deadline", 2]] as const;
  for (const [contract, reason, count] of cases) {
    const [eye, block] = streams(scene([camera(15), model(100, contract)], 5, { inferenceTimeoutMs: 2000 }));
    assert.deepEqual([block.refusals, eye.stalePermille], [{ [reason]: count }, 0]);
  }
});

Deno.test("Unmeasured work that does not fit gets a reported trial, and retries back off", () => {
  const { figures: { streams: [eye, block] }, notices } = simulate({
    ...scene([camera(15), model()], 30),
    runtime: ({ model }) => exactly([15, 100][model]),
  });
  assert(block.results >= 2 && block.results <= 3, `${block.results}`);
  assert(eye.stalePermille! < 5 && notices.some(({ kind }) => kind === "trial"));
});

Deno.test("A model that a wrong estimate keeps out gets the chance to correct it", () => {
  const wrong = [{ ...variant(200), contradicted: true }];
  const beside = { ...scene([camera(15), model(200, { variants: wrong })], 5), runtime: () => exactly(10) };
  assert(streams(beside)[1].results > 200);
  const alone = { ...scene([camera(200)], 5), runtime: () => exactly(10) };
  assert.equal(streams(alone)[0].stalePermille, 0);
});

Deno.test("A profile whose tail is too long keeps a model out only until trials have shown better", () => {
  const some = scene([camera(12), model(24, { variants: [variant(24, 70)] })], 8);
  const [eye, chores] = streams({ ...some, runtime: ({ model }) => exactly([12, 24][model]) });
  assert(chores.results > 80 && eye.stalePermille === 0, `${chores.results}`);
});

Deno.test("Background that was shed in a slowdown returns when the slowdown ends", () => {
  const runtime: Scene["runtime"] = ({ model, atMs }) =>
    exactly([14, 12][model] * (atMs > 2000 && atMs < 12_000 ? 2 : 1));
  const { deliveries } = simulate({ ...scene([camera(14), model(12)], 15), runtime }).trace.streams[1];
  assert(deliveries.filter(({ deliveredMs }) => deliveredMs > 4000 && deliveredMs < 12_000).length <= 2);
  assert(deliveries.filter(({ deliveredMs }) => deliveredMs > 14_000).length > 30);
});

Deno.test("A camera that falls silent is reported, and no room is kept for it", () => {
  const some = scene([camera(15, { periodMs: 33 }), model(100)], 3);
  const { trace, notices } = simulate({ ...some, sources: [{ ...some.sources[0], untilMs: 1000 }, some.sources[1]] });
  const firstMs = trace.streams[1].deliveries[0].deliveredMs;
  assert(firstMs > 1000 && firstMs < 1300, `${firstMs}`);
  assert(notices.some(({ kind }) => kind === "silent"));
});

Deno.test("min_runtime buys its share of the accelerator, whole or in quanta", () => {
  const minRuntime = { budgetMs: 200, windowMs: 1000 };
  const scenes = [
    scene([camera(15), model(100, { minRuntime })], 20),
    generating([camera(15), llm(20, { minRuntime })], 20, 20),
  ];
  for (const some of scenes) {
    const runs = simulate(some).trace.runs.filter(({ stream }) => stream === 1);
    const share = runs.reduce((sum, { startMs, endMs }) => sum + endMs - startMs, 0) / some.durationMs;
    assert(share >= 0.195 && share < 0.23, `${share}`);
  }
});

Deno.test("A quantum ends before the next frame arrives, although the deadline would allow more", () => {
  const { trace, figures } = simulate(generating([camera(15, { deadlineMs: 60, maxAgeMs: 200 }), llm(4)], 4));
  assert(trace.streams[0].deliveries.slice(20).every(({ captureMs, deliveredMs }) => deliveredMs - captureMs < 15.5));
  assert(figures.streams[1].results >= 3);
});

Deno.test("A declared token rate that is far off is corrected and reported, and an absent one is learned", () => {
  for (const declared of [llm(18), llm(0.5), llm(0, { quanta: { minUnits: 1 } })]) {
    const { figures, notices } = simulate(generating([camera(15), declared], 4));
    assert(figures.streams[1].results >= 8 && figures.streams[0].stalePermille! <= 5, JSON.stringify(figures));
    assert.equal(notices.some(({ kind }) => kind === "cost_corrected"), declared.quanta!.cost !== undefined);
  }
});

Deno.test("A periodic batch that would expire half done waits for its successor", () => {
  const block = llm(4, { policy: Policy.Latest, periodMs: 500, maxAgeMs: 1300 });
  const [, { results, stalePermille }] = streams(generating([camera(15), block], 4, 20));
  assert(results >= 11 && stalePermille! < 1000, `${results}`);
});

Deno.test("Measured slowdowns decide whether two models run together", () => {
  const results = (factor: number) => {
    const slowdowns = [0, 1].flatMap((model) => [0, 1].map((beside) => ({ model, beside, factor })));
    return streams(scene([camera(20, { deadlineMs: 28 }), model(30)], 5, { slots: 2, slowdowns }));
  };
  assert(results(1.1)[1].results > 130);
  for (const factor of [1.1, 3]) assert.equal(results(factor)[0].late, 0);
});

const sizes = (more: Partial<ModelSpec> = {}) =>
  camera(0, { variants: [variant(24, 25, 0.9), variant(8, 9, 0.6)], ...more });

Deno.test("Under a competing load the small variant takes over and stays; afterwards the large one returns", () => {
  const some = scene([sizes(), camera(18, { class: Class.High })], 12);
  Object.assign(some.sources[1], { phaseMs: 2000, untilMs: 8000 });
  assert.deepEqual(new Set(variantsOf(some, 0, 2000)), new Set("0"));
  assert.deepEqual(new Set(variantsOf(some, 3000, 8000)), new Set("1"));
  assert.deepEqual(new Set(variantsOf(some, 9000, 12_000)), new Set("0"));
  assert(streams(some)[0].stalePermille! < 10);
});

Deno.test("Slack that lasts only a few frames does not bring the large variant back", () => {
  const contract = { periodMs: 27, maxAgeMs: 81 };
  const variants = [variant(14.7, 15.5, 0.9), variant(11.6, 12.2, 0.6)];
  const some = scene([sizes({ ...contract, variants }), camera(14.1, contract)], 10);
  assert.deepEqual(new Set(variantsOf(some, 1000, 10_000)), new Set("1"));
});

Deno.test("Quality is not given up for background work that has no contract", () => {
  assert.deepEqual(new Set(variantsOf(scene([sizes(), model(5)], 5), 500, 5000)), new Set("0"));
});

Deno.test("The first variant runs under any load unless the others mean the same, are good enough and are faster", () => {
  const [large, small] = sizes().variants;
  const cases: Partial<ModelSpec>[] = [
    { variants: [large, { ...small, meaning: [0, 2] }] },
    { variants: [{ ...large, meaning: undefined }, { ...small, meaning: undefined }] },
    { stateful: true },
    { minQuality: 0.7 },
    { variants: [large, { ...small, preprocessMs: 20 }] },
  ];
  for (const more of cases) {
    const some = scene([sizes(more), camera(18, { class: Class.High })], 3);
    assert.deepEqual(new Set(variantsOf(some, 0, 3000)), new Set("0"), JSON.stringify(more));
  }
});

Deno.test("A variant that was left for being slow is tried again, and returns once it has recovered", () => {
  const runtime: Scene["runtime"] = ({ variant, atMs }) =>
    exactly([24, 8][variant] * (atMs > 1000 && atMs < 6000 ? 2 : 1));
  const some = { ...scene([sizes()], 10), runtime };
  assert.deepEqual(new Set(variantsOf(some, 2000, 6000)), new Set("1"));
  assert.deepEqual(new Set(variantsOf(some, 7500, 10_000)), new Set("0"));
});

Deno.test("Two cameras on one connection are both served, even at twice the capacity", () => {
  const unnamed = (camera: number) => () => ({ camera, told: { stream: 0, named: false } });
  const script = [...frames("eye", 33, 5000, unnamed(0)), ...frames("eye", 33, 5000, unnamed(1), 9)];
  const { of } = play({ eye: configured(33, 33, 100) }, script, () => 33);
  for (const each of [0, 1]) assert(of("eye", each).filter(({ outcome }) => outcome === "ok").length > 40);
});

Deno.test("Measurements take only room that the camera does not need, and are told when there is none", () => {
  for (const [probeMs, outcome] of [[10, "ok"], [60, "deadline"]] as const) {
    const probes = frames("other", 100, 2000, () => ({ told: { probe: true } }), 500);
    const models = { eye: configured(15), other: { class: "protected", ...measured(probeMs) } };
    const { of } = play(
      models,
      [...frames("eye", 33, 33_000), ...probes],
      ({ model }) => model === "eye" ? 15 : probeMs,
    );
    assert(of("other").every((probe) => probe.outcome === outcome));
    assert.deepEqual(gapsMs(of("eye"), 66, 100, 33_000), []);
  }
});

Deno.test("With a slot to spare, a frame does not wait", () => {
  const some = scene([camera(0.5, { maxAgeMs: 1000 }), camera(8, { maxAgeMs: 1000 })], 3, { slots: 2 });
  some.sources[1].phaseMs = 20;
  for (const { deliveries } of simulate(some).trace.streams) {
    assert(deliveries.length > 85);
    assert(deliveries.every(({ captureMs, deliveredMs }) => deliveredMs - captureMs < 10));
  }
});
