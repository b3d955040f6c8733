import assert from "node:assert/strict";
import { isRegular, learnCapture, newCadence, nextCaptureMs } from "../../src/core/forecast.ts";
import { expectedExcess } from "../../src/core/node.ts";
import { learnCost, newCost, quantumMs } from "../../src/core/quantum.ts";
import { Random } from "../../src/sim/random.ts";
import { Driver, model, spec, variant } from "./support.ts";

const near = (value: number, wanted: number, tolerance: number) =>
  assert(Math.abs(value - wanted) <= tolerance, `${value} is not within ${tolerance} of ${wanted}`);
const times = (count: number, value: number): number[] => Array(count).fill(value);

Deno.test("Median and p99 are learned from traffic", () => {
  const random = new Random(1);
  const { p50Ms, p99Ms } = new Driver([model()]).serve(times(300, 0).map(() => random.logNormal(20, 26)));
  near(p50Ms!, 20, 1);
  near(p99Ms!, 26, 2);
});

Deno.test("A cold first run poisons no estimate and no margin, with a profile or without", () => {
  for (const profileMs of [undefined, 10]) {
    const { p50Ms, marginPercent } = new Driver([model(profileMs)]).serve([400, 10]);
    assert.deepEqual([p50Ms, marginPercent], [10, 110]);
  }
});

Deno.test("Two slow runs are a stall; three are a new level, which is reported if it lasts", () => {
  const core = new Driver([model(10)]);
  assert.equal(core.serve([...times(20, 10), 30, 30, 10]).p50Ms, 10);
  assert.equal(core.serve([20, 20, 20]).p50Ms, 20);
  assert.deepEqual(core.notices(), []);
  core.serve(times(7, 20));
  assert.deepEqual(core.notices(), ["slowdown"]);
});

Deno.test("A failed call teaches no runtime", () => {
  const core = new Driver([model()]);
  core.arrive(0);
  core.done(1, 1, { ok: false });
  assert.equal(core.scheduler.view(1).models[0].variants[0].p50Ms, undefined);
});

Deno.test("The margin rises at once on an overrun, falls slowly to its floor, and ignores missed deadlines", () => {
  const core = new Driver([model(10, { deadlineMs: 1 })]);
  assert.equal(core.serve(times(20, 10)).marginPercent, 110);
  assert.equal(core.serve([20]).marginPercent, 115);
  assert.equal(core.serve(times(20, 10)).marginPercent, 113);
  assert.equal(core.serve(times(100, 10)).marginPercent, 110);
});

Deno.test("A contradicted profile adds 40 points, once, which relax one at a time", () => {
  const contradicted = model(10, { variants: [{ ...variant(10), contradicted: true }] });
  assert.equal(new Driver([contradicted]).serve([]).marginPercent, 150);
  const core = new Driver([model(10)]);
  core.send(0, { type: "configure", spec: spec([contradicted]) });
  assert.equal(core.serve(times(11, 10)).marginPercent, 149);
  core.send(12_000, { type: "configure", spec: spec([contradicted]) });
  assert.equal(core.serve([]).marginPercent, 149);
});

Deno.test("A new profile replaces an estimate that has little of its own", () => {
  const core = new Driver([model(10)]);
  core.send(0, { type: "configure", spec: spec([model(25)]) });
  assert.equal(core.serve([]).p50Ms, 25);
});

Deno.test("Period and phase are learned through jitter, lost frames and a wrong contract", () => {
  for (const contractMs of [undefined, 33, 50, 100]) {
    const random = new Random(2);
    const cadence = newCadence(contractMs);
    for (let frame = 0; frame <= 200; frame++) {
      const captureMs = 7 + frame * 33.37 + random.uniform(-1.5, 1.5);
      if (frame % 17 !== 5) learnCapture(cadence, captureMs, captureMs + 4, contractMs);
    }
    assert(isRegular(cadence));
    near(cadence.periodMs, 33.37, 0.15);
    near(cadence.lagMs, 4, 0.1);
    near(nextCaptureMs(cadence, 7 + 200.5 * 33.37), 7 + 201 * 33.37, 1.5);
  }
});

Deno.test("A burst counts as one beat, and random arrivals have no period", () => {
  const bursts = newCadence(100);
  for (let frame = 0; frame < 90; frame++) {
    const atMs = Math.floor(frame / 3) * 100 + frame % 3;
    learnCapture(bursts, atMs, atMs, 100);
  }
  near(nextCaptureMs(bursts, 2950), 3000, 1);
  const random = new Random(3);
  const poisson = newCadence();
  let regular = 0;
  for (let frame = 0, atMs = 0; frame < 500; frame++, regular += Number(isRegular(poisson))) {
    atMs -= 30 * Math.log(random.uniform());
    learnCapture(poisson, atMs, atMs);
  }
  assert(regular < 100, `regular after ${regular} of 500 arrivals`);
});

Deno.test("Base, context and unit cost are each corrected from quanta, despite stalls", () => {
  const truth = { baseMs: 6, contextMs: 0.05, unitMs: 4 };
  const cost = newCost({ baseMs: 0, contextMs: 0, unitMs: 18 });
  const random = new Random(4);
  for (let i = 0; i < 300; i++) {
    const [context, units] = [random.pick([0, 50, 200]), random.pick([1, 2, 4, 8])];
    learnCost(
      cost,
      context,
      units,
      quantumMs(truth, context, units) * random.logNormal(1, 1.05) + (i % 25 ? 0 : 30),
      false,
    );
  }
  for (const [context, units] of [[0, 1], [200, 1], [0, 8]]) {
    near(quantumMs(cost, context, units) / quantumMs(truth, context, units), 1, 0.06);
  }
});

Deno.test("The expected excess is close to that of a normal distribution", () => {
  for (const [sigmas, exact] of [[-3, 0.0004], [-1, 0.0833], [0, 0.3989], [1, 1.0833], [3, 3.0004]]) {
    near(expectedExcess(2 * sigmas, 4) / 2, exact, 0.02);
  }
});
