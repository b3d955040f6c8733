/** A scene under `vig` or a baseline, in virtual time. */
import type { Notice } from "../core/events.ts";
import { deadline, direct, keepNewest, priority } from "./baselines.ts";
import { type Figures, figuresOf } from "./freshness.ts";
import { Governed } from "./governed.ts";
import type { Trace } from "./trace.ts";
import { type Policy, type Scene, World } from "./world.ts";

const POLICIES = {
  direct,
  "keep-newest": keepNewest,
  priority,
  deadline,
  vig: (world: World): Policy => new Governed(world),
};

export type PolicyName = keyof typeof POLICIES;
export const POLICY_NAMES = Object.keys(POLICIES) as PolicyName[];

/** More would take minutes and gigabytes. */
const MAX_REQUESTS = 2_000_000;

export interface Simulation {
  trace: Trace;
  /** Its streams are in the order of the scene's sources. */
  figures: Figures;
  /** What `serve` would report: the last of each kind about each model. */
  notices: Notice[];
}

export function simulate(scene: Scene, policy: PolicyName = "vig"): Simulation {
  const requests = scene.durationMs / 1000 * requestsPerS(scene);
  if (requests > MAX_REQUESTS) {
    throw new RangeError(
      `Cannot simulate ${Math.round(requests)} requests; the limit is ${MAX_REQUESTS}. Simulate fewer seconds.`,
    );
  }
  const world = new World(scene, policy, POLICIES[policy]);
  const trace = world.run();
  return { trace, figures: figuresOf(trace), notices: [...world.notices.values()] };
}

/** At most. A simulation's cost grows with it. */
export function requestsPerS({ sources, runtime }: Scene): number {
  return sources.reduce(
    (sum, { periodMs, model, units }) =>
      sum + 1000 / (periodMs ?? runtime({ model, variant: 0, units, atMs: 0 }).p50Ms),
    0,
  );
}
