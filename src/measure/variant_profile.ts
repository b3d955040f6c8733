/** Measures one variant, and writes down what it was measured on. */
import { isOpenAiStyle, runsInParts } from "../config/config.ts";
import type { Profile } from "../config/profile.ts";
import { ascending, quantile } from "../core/numbers.ts";
import { quantumMs } from "../core/quantum.ts";
import type { QuantumCost } from "../core/spec.ts";
import type { Live, Meter, Timing } from "../gateway/profiles_meter.ts";
import type { Described, Target } from "../identity/environment.ts";
import { storedCost, toMicroseconds } from "../identity/evidence.ts";
import { buildManifest } from "../identity/manifest.ts";
import type { Facts } from "../identity/verdict.ts";
import { type ProbeInputs, probeInputs } from "./probe_inputs.ts";
import { sample, type Samples, WARMUP_CALLS } from "./sampling.ts";

/** With this many live quanta, the core's own cost is as good as a measured one. */
const LIVE_QUANTA = 50;

export interface Subject extends Target {
  described: Described;
  seen: Facts;
  declared: Facts;
  previous?: Profile;
}

export interface MeasureOptions {
  meter: Meter;
  /** The governor serves real clients. */
  shared: boolean;
  samples?: number;
  progress(done: number, wanted: number): void;
}

export interface Measured {
  profile: Profile;
  notes: string[];
}

/** Nothing went wrong, but there was no safe way to measure. */
export class Unmeasurable extends Error {}

interface Prober {
  /** Each call takes the next sample. */
  run(count: number, periodMs: number): Promise<Timing[]>;
  /** Read when they are first needed. */
  inputs(): Promise<ProbeInputs>;
}

export function prober(subject: Subject, meter: Meter): Prober {
  let loading: Promise<ProbeInputs> | undefined;
  let sent = 0;
  const inputs = (): Promise<ProbeInputs> =>
    loading ??= probeInputs(subject.model, subject.described.metadata, subject.declared);
  const { stateful = subject.described.stateful, decoupled = subject.described.decoupled } = subject.model;
  const run = async (count: number, periodMs: number): Promise<Timing[]> => {
    const { requests } = await inputs();
    return await meter.probe(subject, requests[sent++ % requests.length], { stateful, decoupled, count, periodMs });
  };
  return { run, inputs };
}

export async function measureVariant(subject: Subject, options: MeasureOptions): Promise<Measured> {
  const { model, seen, declared } = subject;
  const { meter, shared } = options;
  const live = await meter.live(subject, true);
  const probes = prober(subject, meter);
  const mayProbe = !(shared && live.observing);
  const inQuanta = runsInParts(model);
  const cost = inQuanta ? await costOf(subject, meter, live, mayProbe, probes.inputs) : undefined;

  // A generation has no one runtime, and a governor at work never runs a split batch whole.
  const samples = cost && (model.cooperative || shared) ? undefined : await sample({
    ...options,
    periodMs: model.contract.period_ms,
    live: () => meter.live(subject),
    probe: mayProbe && !isOpenAiStyle(model.endpoint) ? probes.run : undefined,
  });
  if (!samples && !cost) {
    throw new Unmeasurable(mayProbe ? "a whole generation takes as long as its request says" : ONLY_OBSERVING);
  }

  const probed = samples && samples.live < samples.runtimesMs.length ? await probes.inputs() : undefined;
  const conditions: Facts = {
    ...probed?.facts ?? { "measurement.dataset": samples ? "live traffic" : "quanta" },
    "measurement.concurrency": samples?.overlapped ? live.slots : 1,
    "measurement.warmup": probed && WARMUP_CALLS,
    "measurement.independent_runs": 1,
    "measurement.period_ms": samples && model.contract.period_ms,
    "measurement.live_samples": samples?.live,
    "validity.max_concurrent_models": samples?.overlapped ? live.slots : 1,
  };
  const profile = {
    ...samples ? quantiles(samples) : fromCost(subject, cost!),
    cost: cost && storedCost(cost),
    fingerprint: seen.fingerprint as string,
    manifest: buildManifest({ ...conditions, ...seen }, declared, new Date()),
  };
  return { profile, notes: notesOn(subject, live, probed) };
}

const ONLY_OBSERVING = "it has too little traffic, and serve --observe would not keep a probe out of the way";

async function costOf(
  subject: Subject,
  meter: Meter,
  { cost }: Live,
  mayProbe: boolean,
  inputs: () => Promise<ProbeInputs>,
): Promise<QuantumCost> {
  const { model, variant } = subject;
  // The core keeps one cost for a model, which can only be told to be a variant's where there is no other.
  if (cost && cost.samples >= LIVE_QUANTA && model.approved.every((other) => other === variant)) return cost;
  if (!mayProbe) throw new Unmeasurable(ONLY_OBSERVING);
  return await meter.cost(subject, model.split_batch ? (await inputs()).requests[0] : undefined);
}

function quantiles({ runtimesMs }: Samples): Profile {
  const sorted = ascending(runtimesMs);
  const [p50_us, p95_us, p99_us] = [0.5, 0.95, 0.99].map((share) => toMicroseconds(quantile(sorted, share)));
  return { p50_us, p95_us, p99_us, samples: sorted.length };
}

/** The smallest quantum of a generation, or a whole batch. A cost has no spread, so an earlier one carries over. */
function fromCost({ model, previous }: Subject, cost: QuantumCost): Profile {
  const p50Ms = quantumMs(cost, 0, model.cooperative?.min_tokens ?? model.workload.rows ?? 1);
  const spread = previous?.p50_us ? previous.p99_us / previous.p50_us : 1;
  return { p50_us: toMicroseconds(p50Ms), p99_us: toMicroseconds(p50Ms * spread) };
}

function notesOn({ seen, declared }: Subject, { failed }: Live, probed?: ProbeInputs): string[] {
  const overruled = Object.entries(seen).filter(([field, value]) =>
    field in declared && String(declared[field as keyof Facts]) !== String(value)
  );
  return [
    ...failed ? [`${failed} calls of its clients have failed since it was loaded, and are not in these figures`] : [],
    ...probed?.guessed.map((guess) => `guessed the size of ${guess}; --shape or --input gives the real one`) ?? [],
    ...overruled.map(([field, value]) =>
      `${field} is declared as ${declared[field as keyof Facts]}; vig sees ${value}`
    ),
  ];
}
