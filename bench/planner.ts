/** The planner alone, in virtual time: how long it takes to decide, and how well it does on workloads it never saw. */
import type { Action, Event } from "../src/core/events.ts";
import { Scheduler } from "../src/core/scheduler.ts";
import type { Figures } from "../src/sim/freshness.ts";
import { Governed } from "../src/sim/governed.ts";
import { sceneOf } from "../src/sim/scene.ts";
import { POLICY_NAMES, simulate } from "../src/sim/simulate.ts";
import { World } from "../src/sim/world.ts";
import { randomWorkload } from "../tests/sim/random_workload.ts";
import { printRatio, printTable, printTarget, quantile } from "./rig/figures.ts";
import type { Rig } from "./rig/rig.ts";

const STREAM_COUNTS = [4, 8, 32, 256];
const TIMED_WORKLOADS = 10;
const TIMED_SECONDS = 3;
/** The planner was tuned on seeds below 100. */
const FIRST_SEED = 1_000_001;
const WORKLOADS = 200;
const LIGHT_LOAD = 0.8;
/** A protected stream fits where some policy keeps it this fresh. */
const FITS_PERMILLE = 50;

export default async function (rig: Rig): Promise<void> {
  const { only, seconds = 30 } = rig.settings;
  if (only.test("decision")) await decisions();
  if (only.test("random")) await randomWorkloads(seconds);
}

async function decisions(): Promise<void> {
  decisionTimesUs(4);
  const times = new Map(STREAM_COUNTS.map((streams) => [streams, decisionTimesUs(streams)]));
  const rows = [...times].map(([streams, us]) => [streams, us.length, quantile(us, 0.5), quantile(us, 0.99)]);
  const head = ["streams", "decisions", "p50", "p99"];
  await printTable("µs in a call that starts a run", head, rows.map((row) => row.map((cell) => cell.toFixed(0))));
  printTarget("median decision with 4 streams", quantile(times.get(4)!, 0.5), 100, "µs");
  printTarget("p99 decision with 32 streams", quantile(times.get(32)!, 0.99), 1000, "µs");
}

/** Calls that only queue a frame are far cheaper, and are left out. */
function decisionTimesUs(streams: number): number[] {
  const timesUs: number[] = [];
  class Timed extends Scheduler {
    override handle(event: Event, nowMs: number): Action[] {
      const startMs = performance.now();
      const actions = super.handle(event, nowMs);
      const tookMs = performance.now() - startMs;
      if (actions.some(({ type }) => type === "run")) timesUs.push(tookMs * 1000);
      return actions;
    }
  }
  for (let seed = FIRST_SEED; seed < FIRST_SEED + TIMED_WORKLOADS; seed++) {
    const seconds = TIMED_SECONDS * Math.min(16 / streams, 1);
    const scene = sceneOf(randomWorkload(seed, streams).config, {}, { seed, seconds });
    new World(scene, "vig", (world) => new Governed(world, new Timed(scene.spec))).run();
  }
  return timesUs;
}

async function randomWorkloads(seconds: number): Promise<void> {
  const results = Array.from({ length: WORKLOADS }, (_, index) => {
    const seed = FIRST_SEED + index;
    const { config, load } = randomWorkload(seed);
    const scene = sceneOf(config, {}, { seed, seconds });
    const policies = POLICY_NAMES.map((policy) => simulate(scene, policy).figures);
    return { load, policies, vig: policies[POLICY_NAMES.indexOf("vig")] };
  });
  const light = results.filter(({ load }) => load < LIGHT_LOAD);
  const total = (policy: number): number => sum(results.map(({ policies }) => policies[policy].weightedStale));
  const run = (policy: number): number => percentRun(light.map(({ policies }) => policies[policy]));
  await printTable(
    `${WORKLOADS} random workloads of ${seconds} s, ${light.length} of them below ${100 * LIGHT_LOAD} % load`,
    ["policy", "mean weighted stale", "% of frames run, light load", "light workloads under 99 %"],
    POLICY_NAMES.map((policy, i) => [
      policy,
      (total(i) / WORKLOADS).toFixed(0),
      run(i).toFixed(2),
      `${light.filter(({ policies }) => percentRun([policies[i]]) < 99).length}`,
    ]),
  );
  const [vig, deadline] = [POLICY_NAMES.indexOf("vig"), POLICY_NAMES.indexOf("deadline")];
  const protectedStale = ({ streams }: Figures): number => streams[0].stalePermille!;
  const excesses = results.flatMap(({ policies, vig }) => {
    const best = Math.min(...policies.filter((figures) => figures !== vig).map(protectedStale));
    return best <= FITS_PERMILLE ? [protectedStale(vig) - best] : [];
  });
  printRatio("weighted stale time, of the deadline baseline's", total(vig), total(deadline), 0.25);
  printTarget(`protected stream over the best baseline, worst of ${excesses.length}`, Math.max(...excesses), 5, "‰");
  printTarget("frames not run at light load", 100 - run(vig), 1, "%");
}

function percentRun(figures: Figures[]): number {
  const streams = figures.flatMap(({ streams }) => streams);
  return 100 * sum(streams.map(({ results }) => results)) / sum(streams.map(({ offered }) => offered));
}

function sum(values: number[]): number {
  return values.reduce((a, b) => a + b, 0);
}
