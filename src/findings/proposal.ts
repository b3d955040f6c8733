/** Contracts for observed traffic, and what governing by them would gain in the simulator. */
import { type Model, unnamedModel } from "../config/config.ts";
import { type ConfigFile, configSchema } from "../config/schema.ts";
import { sceneOf } from "../sim/scene.ts";
import { requestsPerS, simulate } from "../sim/simulate.ts";

/** A result must outlive the wait for the next frame's. This many runtimes leave room for another job before it. */
const RUNTIMES_OF_SLACK = 2;
/** Enough for steady figures, and about a second of work on a small board. */
const SIMULATED_S = 20;
const SIMULATED_REQUESTS = 20_000;
/** Fewer requests tell no rate. */
const LEAST_REQUESTS = 5;
export const POLICIES = ["direct", "keep-newest", "vig"] as const;

export interface Observed {
  slots: number;
  /** The backend answered out of order, as one does that runs models side by side. */
  overlaps: boolean;
  models: ObservedModel[];
}

export interface ObservedModel {
  name: string;
  /** This and the next two are the config's word. */
  class: Model["class"];
  droppable: boolean;
  max_age_ms?: number;
  requests: number;
  /** `closed_loop`: each request follows the answer to the last. */
  pattern: "periodic" | "closed_loop" | "irregular";
  streams: number;
  /** Of the fastest stream if periodic, else the mean time between requests. */
  period_ms: number;
  p50_ms: number;
  p99_ms: number;
  /** False where its calls always overlapped others, so that the runtime is inferred from when they ended. */
  measured_alone: boolean;
  /** Of the worst stream, as measured, under the max age that is proposed. */
  stale_permille?: number;
}

export interface ProposedModel {
  observed: ObservedModel;
  /** For the config. Absent where the traffic is no camera's, and the model is best left as it is. */
  entry?: { class: Model["class"]; queue: { policy: "latest" }; contract: Partial<Model["contract"]> };
  /** Simulated, by policy: stale time of the worst stream, and results of all streams. */
  simulated: Record<string, { stale_permille?: number; results_hz: number }>;
}

export interface Proposal {
  /** The simulation runs one call at a time, and the backend does not. */
  needs_calibration: boolean;
  models: ProposedModel[];
}

export function proposedMaxAgeMs({ max_age_ms, period_ms, p99_ms }: ObservedModel): number {
  return max_age_ms ?? Math.ceil(tidy(period_ms) + Math.max(tidy(period_ms), RUNTIMES_OF_SLACK * p99_ms));
}

export function proposalOf(observed: Observed): Proposal {
  const models = observed.models.filter((model) => model.requests >= LEAST_REQUESTS && model.period_ms > 0);
  const cameras = models.filter((model) => model.pattern === "periodic" && model.droppable);
  const unranked = models.every((model) => model.class === "normal");
  const fastest = cameras.toSorted((a, b) => tidy(a.period_ms) - tidy(b.period_ms) || b.p50_ms - a.p50_ms)[0];
  const proposal = models.map((model): ProposedModel => {
    const { period_ms, streams } = model;
    const entry = {
      class: unranked && model === fastest ? "protected" : model.class,
      queue: { policy: "latest" },
      contract: { period_ms: tidy(period_ms), max_age_ms: proposedMaxAgeMs(model), ...streams > 1 && { streams } },
    } as const;
    return { observed: model, entry: cameras.includes(model) ? entry : undefined, simulated: {} };
  });
  if (proposal.length > 0) addSimulation(proposal, observed.slots);
  return { needs_calibration: observed.overlaps && observed.slots === 1, models: proposal };
}

export const tidy = (ms: number): number => Number(ms.toPrecision(3));

function addSimulation(proposal: ProposedModel[], slots: number): void {
  const { backend }: ConfigFile = configSchema.parse({ version: 1, backend: { grpc_endpoint: "simulated:1", slots } });
  const models = proposal.map(({ observed, entry }): Model => {
    const { name, pattern, period_ms, streams, p50_ms, p99_ms } = observed;
    const model = unnamedModel(name, backend.grpc_endpoint);
    model.approved[0].profile = { p50_us: p50_ms * 1000, p95_us: p99_ms * 1000, p99_us: p99_ms * 1000, samples: 1 };
    Object.assign(model.queue, entry?.queue);
    if (pattern === "closed_loop") model.workload.clients = streams;
    else Object.assign(model.contract, { period_ms, streams }, entry?.contract);
    return { ...model, class: entry?.class ?? observed.class };
  });
  const scene = sceneOf({ path: "", backend, models });
  scene.durationMs = 1000 * Math.min(SIMULATED_S, SIMULATED_REQUESTS / requestsPerS(scene));
  for (const policy of POLICIES) {
    const { streams } = simulate(scene, policy).figures;
    for (const [index, { simulated, entry }] of proposal.entries()) {
      const own = streams.filter((_, source) => scene.sources[source].model === index);
      simulated[policy] = {
        stale_permille: entry && Math.max(...own.map((stream) => stream.stalePermille ?? 0)),
        results_hz: own.reduce((sum, stream) => sum + stream.resultsPerS, 0),
      };
    }
  }
}
