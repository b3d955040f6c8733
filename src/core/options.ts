/** The ways in which a request can run: as which variant, or in quanta of what size. */
import { fastest, type Flow, type Option, type Quanta, type Step } from "./problem.ts";
import { unitDoubtMs } from "./quantum.ts";
import { leastRun, leastUnits } from "./room.ts";
import { admittedMs, type Estimate, varianceOf } from "./runtime.ts";
import { type ModelSpec, Policy } from "./spec.ts";
import { type Moment, NEVER, type Request } from "./state.ts";
import { hopeFor, permitted, pinOf } from "./variants.ts";
import { CLASS_WEIGHTS, QUALITY_WEIGHTS, WAIT_SHARE } from "./weights.ts";

/** Stands in for an unmeasured runtime among equals. Ahead of guarded work such a request runs only as a trial. */
const GUESS_MS = 5;
/** The search stays small: the best, the fastest, and two between. */
const MAX_OPTIONS = 4;
/** With no forecast to go by, this is the longest that a quantum keeps a higher class waiting. */
const LONGEST_QUANTUM_MS = 100;
/** A cost is trusted for quanta this many times the largest that has run. */
const GROWTH = 4;
/** A camera that is stale for longer than this even beside the small variant loses little to the large one. */
const SERVED_STALE_SHARE = 0.5;
/** Estimates wander, so a load that several cameras share must be well under 1 to stay there. */
const SHARED_LOAD = 0.88;

/** Best first, each faster than the one before: a variant that is worse and no faster is of no use. */
export function optionsOf(moment: Moment, index: number, request?: Request): Option[] {
  const { state, nowMs } = moment;
  const model = state.spec.models[index];
  const lane = state.lanes[index];
  if (request?.work) {
    const least = leastRun(state, request);
    return [optionOf(model, least.variant, least, GUESS_MS)];
  }
  const pinned = request ? pinOf(request) : -1;
  const options: Option[] = [];
  for (const variant of permitted(model, pinned)) {
    const betterMs = options.at(-1)?.medianMs;
    const hope = pinned < 0 ? hopeFor(lane, variant, state.spec.marginPercent, nowMs) : undefined;
    // An unmeasured lesser variant is presumably there because it is faster.
    const option = optionOf(model, variant, hope ?? lane.runtimes[variant], betterMs ? betterMs / 2 : GUESS_MS);
    option.trial = hope !== undefined;
    if (betterMs === undefined || option.medianMs < betterMs) options.push(option);
  }
  while (options.length > MAX_OPTIONS) options.splice(options.length >> 1, 1);
  if (options.length > 1) priceQuality(moment, index, options);
  return options;
}

function optionOf(model: ModelSpec, variant: number, estimate: Estimate, guessMs: number): Option {
  const { preprocessMs } = model.variants[variant];
  return {
    variant,
    medianMs: (estimate.p50Ms || guessMs) + preprocessMs,
    safeMs: (admittedMs(estimate, model.class) || guessMs) + preprocessMs,
    variance: varianceOf(estimate),
    penalty: 0,
    trial: false,
  };
}

function priceQuality({ state }: Moment, index: number, options: Option[]): void {
  const model = state.spec.models[index];
  const quality = ({ variant }: Option): number => model.variants[variant].quality;
  const [best, worst] = [options[0], options[options.length - 1]];
  // A queue's own waiting must not be reason enough to give up quality.
  const waiting = model.policy === Policy.Latest ? 0 : 1.5 * WAIT_SHARE * CLASS_WEIGHTS[model.class];
  const whole = Math.max(QUALITY_WEIGHTS[model.class], waiting) * (best.medianMs - worst.medianMs);
  const range = quality(best) - quality(worst);
  for (const option of options) option.penalty = range > 0 ? whole * (quality(best) - quality(option)) / range : 0;
}

/**
 * The best option that the plan's first model could keep to. A plan may live on slack that lasts only as long as the
 * horizon, so the load of the cameras being served must fit as well.
 */
export function sustainable(flows: Flow[], steps: Step[], slots: number): Option {
  const [{ flow: { model, options } }] = steps;
  const plannedMs = Math.min(...steps.filter(({ flow }) => flow.model === model).map(({ option }) => option.medianMs));
  const served = flows.filter((flow) => flow.isCamera && flow.staleShare < SERVED_STALE_SHARE);
  const load = ({ medianMs }: Option): number =>
    served.reduce((sum, flow) => sum + flow.load * (flow.model === model ? medianMs / fastest(flow).medianMs : 1), 0);
  const room = served.length > 1 ? slots * SHARED_LOAD : slots;
  return options.find((option) => option.medianMs <= plannedMs && load(option) <= room) ?? options[options.length - 1];
}

/** Absent for a request that runs whole, and while the cost is unknown. */
export function quantaOf({ state }: Moment, request: Request): Quanta | undefined {
  const { cost } = state.lanes[request.model];
  if (!request.work || !cost) return undefined;
  const model = state.spec.models[request.model];
  const fixedMs = cost.baseMs + request.work.context * cost.contextMs;
  const least = leastUnits(model, request);
  const outranked = state.spec.models.some((other) => other !== model && other.class <= model.class);
  const longest = outranked ? Math.floor(Math.max(LONGEST_QUANTUM_MS - fixedMs, fixedMs) / cost.unitMs) : NEVER;
  const trusted = outranked ? Math.max(cost.mostUnits, least) * GROWTH : NEVER;
  const mostUnits = Math.max(Math.min(longest, trusted), least);
  return {
    fixedMs,
    unitMs: cost.unitMs,
    units: Math.max(request.work.units, 1),
    leastUnits: least,
    mostUnits,
    triedUnits: cost.mostUnits,
    doubtMs: unitDoubtMs(cost),
  };
}
