/** What the core has learned, for status pages, metrics and the profile store. Plain JSON. */
import { isRegular, silenceMs } from "./forecast.ts";
import { holdsSlot } from "./interference.ts";
import type { QuantumCost } from "./spec.ts";
import { NEVER, type State, type Stream } from "./state.ts";
import { isInterchangeable } from "./variants.ts";

export interface View {
  slots: number;
  busySlots: number;
  /** By index. */
  models: ModelView[];
}

export interface ModelView {
  waiting: number;
  running: number;
  /** Held back after a quarantine. */
  held: boolean;
  /** The variant in use, and whether the core may choose another. */
  variant: number;
  chooses: boolean;
  variants: VariantView[];
  cost?: QuantumCost & { samples: number };
  streams: StreamView[];
}

export interface VariantView {
  /** Absent while unmeasured. */
  p50Ms?: number;
  p99Ms?: number;
  samples: number;
  marginPercent: number;
}

export interface StreamView {
  stream: number;
  /** Absent while its frames show no period. */
  periodMs?: number;
  jitterMs: number;
  lagMs: number;
  /** Of the newest result delivered. Absent before the first. */
  ageMs?: number;
  /** Over the last few seconds, from 0 to 1. */
  staleShare: number;
  silent: boolean;
  blocking: boolean;
  cameras: number;
  clockOffsetMs: number;
}

export function viewOf({ spec, lanes, running }: State, nowMs: number): View {
  return {
    slots: spec.slots,
    busySlots: running.filter(holdsSlot).length,
    models: lanes.map((lane, model) => ({
      waiting: lane.waiting.length + lane.probes.length,
      running: running.filter(({ request }) => request.model === model).length,
      held: lane.heldUntilMs > nowMs,
      variant: lane.choice.variant,
      chooses: isInterchangeable(spec.models[model]),
      variants: lane.runtimes.map(({ p50Ms, p99Ms, samples, marginPercent }) => ({
        ...(p50Ms > 0 && { p50Ms, p99Ms }),
        samples,
        marginPercent,
      })),
      cost: lane.cost &&
        {
          baseMs: lane.cost.baseMs,
          contextMs: lane.cost.contextMs,
          unitMs: lane.cost.unitMs,
          samples: lane.cost.samples,
        },
      streams: lane.streams.map((stream) => streamView(stream, nowMs)),
    })),
  };
}

function streamView(stream: Stream, nowMs: number): StreamView {
  const { cadence } = stream;
  return {
    stream: stream.id,
    periodMs: isRegular(cadence) ? cadence.periodMs : undefined,
    jitterMs: cadence.jitterMs,
    lagMs: cadence.lagMs,
    ageMs: stream.deliveredMs > -NEVER ? nowMs - stream.deliveredMs : undefined,
    staleShare: stream.staleShare,
    silent: stream.open === 0 && nowMs - stream.lastArrivalMs > silenceMs(cadence.periodMs),
    blocking: stream.blocking,
    cameras: stream.cameras,
    clockOffsetMs: stream.clock.offsetMs,
  };
}
