import assert from "node:assert/strict";
import { Accelerator } from "../../src/sim/accelerator.ts";
import { figuresOf, staleSpans } from "../../src/sim/freshness.ts";
import { Random } from "../../src/sim/random.ts";
import { htmlReport } from "../../src/sim/report.ts";
import { simulate } from "../../src/sim/simulate.ts";
import { newTrace } from "../../src/sim/trace.ts";
import { verdict } from "../../src/sim/verdict.ts";
import { scenario } from "./support.ts";

const delivered = (...pairs: number[][]) => pairs.map(([captureMs, deliveredMs]) => ({ captureMs, deliveredMs }));

Deno.test("A result is usable from its delivery until its capture plus the max age, in whatever order they come", () => {
  const deliveries = delivered([100, 150], [0, 20], [90, 160], [120, 200], [290, 400]);
  assert.deepEqual(staleSpans(deliveries, 60, { fromMs: 10, toMs: 300 }), [
    { fromMs: 10, toMs: 20 },
    { fromMs: 60, toMs: 150 },
    { fromMs: 160, toMs: 300 },
  ]);
});

Deno.test("The figures of a stream that loses one frame in ten match a hand calculation", () => {
  const source = { label: "a", model: 0, stream: 0, class: "high" as const, phaseMs: 0, jitterMs: 0 };
  const trace = newTrace("vig", [{ ...source, periodMs: 100, maxAgeMs: 150, deadlineMs: 10 }], 10_500);
  const frames = Array.from({ length: 105 }, (_, frame) => frame).filter((frame) => frame % 10 !== 7);
  trace.streams[0].deliveries = delivered(...frames.map((frame) => [frame * 100, frame * 100 + 20]));
  const { weightedStale, streams: [{ stalePermille, longestGapMs, coveragePercent, late, ageP99Ms }] } = figuresOf(
    trace,
  );
  assert.deepEqual([stalePermille, weightedStale, longestGapMs, late], [70, 350, 70, 95]);
  assert.deepEqual([Math.round(coveragePercent!), Math.round(ageP99Ms! / 10)], [90, 21]);
});

Deno.test("Drawn runtimes have the median and the p99 that were asked for", () => {
  const random = new Random(7);
  const draws = Float64Array.from({ length: 50_000 }, () => random.logNormal(20, 30)).sort();
  assert.deepEqual([Math.round(draws[25_000]), Math.round(draws[49_500])], [20, 30]);
});

Deno.test("Jobs slow each other only while they overlap, and the rest wait for a slot", () => {
  const accelerator = new Accelerator<string>({ slots: 2, slowdown: (job) => job === "a" ? 2 : 1 });
  accelerator.submit("a", 20, 0);
  accelerator.submit("b", 10, 5);
  accelerator.submit("c", 4, 5);
  const runs = accelerator.advance(100).map(({ job, startMs, endMs }) => [job, startMs, endMs]);
  assert.deepEqual(runs, [["b", 5, 15], ["c", 15, 19], ["a", 0, 27]]);
});

Deno.test("The verdict says when a governor is not needed, when it helps, and when it does worse", async () => {
  const compare = async (name: string) => {
    const scene = await scenario(name, { seconds: 3 });
    return [simulate(scene, "keep-newest").figures, simulate(scene).figures] as const;
  };
  assert.match(verdict(...await compare("ramp-75")).text, /You do not need a governor/);
  const [baseline, vig] = await compare("gate");
  assert.match(verdict(baseline, vig).text, /^vig helps.*Better: detector.*Worse: block 0 → 1000/);
  assert.deepEqual([verdict(vig, baseline).kind, verdict(vig, vig).kind], ["worse", "no_gain"]);
});

Deno.test("The report loads nothing, and a model's name stays text in it", async () => {
  const scene = await scenario("generation-usual", { seconds: 2 });
  const name = `<script>"'&`;
  scene.sources[0].label = name;
  const traces = [simulate(scene, "keep-newest").trace, simulate(scene).trace];
  const html = htmlReport({ title: name, note: name, traces, verdict: { text: name } });
  assert.match(html, /&#60;script&#62;/);
  assert.doesNotMatch(html, /<script|https?:|src=|href=|NaN|undefined/);
});

Deno.test("A simulation of too many requests is refused at once", async () => {
  const scene = await scenario("roomy", { seconds: 1e6 });
  assert.throws(() => simulate(scene), /Simulate fewer seconds/);
});
