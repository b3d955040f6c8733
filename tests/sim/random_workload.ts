/** Workloads drawn from a seed, on which no constant of the planner was chosen by hand. */
import { type Config, parseConfig } from "../../src/config/config.ts";
import { Random } from "../../src/sim/random.ts";

const PERIODS_MS = [33, 50, 66, 100];
const MOST_STREAM_LOAD = 0.8;

export interface RandomWorkload {
  config: Config;
  /** The share of one slot that all frames would take. */
  load: number;
}

/** One protected camera and 1 to 7 others, at 50 to 200 % load, with jitter of up to 3 ms. */
export function randomWorkload(seed: number, streams?: number): RandomWorkload {
  const random = new Random(seed, 0x10ad);
  const shares = Array.from({ length: streams ?? Math.floor(random.uniform(2, 9)) }, () => random.uniform(0.5, 1.5));
  const loadPerShare = random.uniform(0.5, 2) / shares.reduce((a, b) => a + b);
  const loads = shares.map((share) => Math.min(share * loadPerShare, MOST_STREAM_LOAD));
  const models = loads.map((load, index) => {
    const periodMs = random.pick(PERIODS_MS);
    const maxAgeMs = periodMs * random.uniform(2, 5);
    return [`camera${index + 1}`, {
      class: index === 0 ? "protected" : random.pick(["high", "normal"]),
      queue: { policy: "latest" },
      contract: { period_ms: periodMs, max_age_ms: maxAgeMs, deadline_ms: maxAgeMs - periodMs, min_rate_hz: 0 },
      variants: [{ id: "main", profile: { p50_us: load * periodMs * 1000, p99_us: load * periodMs * 1150 } }],
      workload: { phases_ms: [random.uniform(0, periodMs)], jitter_ms: random.uniform(0, 3) },
    }];
  });
  const file = { version: 1, backend: { grpc_endpoint: "127.0.0.1:8001" }, models: Object.fromEntries(models) };
  return { config: parseConfig(JSON.stringify(file), `random-${seed}.yaml`), load: loads.reduce((a, b) => a + b) };
}
