/** The traffic that a config describes. `simulate` and `bench` send the same. */
import type { Config, Model } from "../config/config.ts";
import { Random } from "./random.ts";

/** A camera, or, without a period, a client that sends its next request when the last is answered. */
export interface Source {
  /** Its model's name, with a number where the model has several sources. */
  label: string;
  /** The index of its model in the config. */
  model: number;
  /** Unique within the model. */
  stream: number;
  class: Model["class"];
  periodMs?: number;
  maxAgeMs?: number;
  deadlineMs?: number;
  phaseMs: number;
  /** A camera that stops captures nothing from then on. */
  untilMs?: number;
  jitterMs: number;
  /** Tokens or rows in each request. */
  units?: number;
}

/** For a language model whose config gives no length. */
export const DEFAULT_TOKENS = 64;

/** A model with neither a period nor `workload.clients` gets one client. */
export function sourcesOf({ models }: Pick<Config, "models">): Source[] {
  return models.flatMap(({ name, contract, workload, cooperative, ...entry }, model) => {
    const cameras = contract.period_ms === undefined ? 0 : contract.streams;
    const count = cameras + (workload.clients ?? (cameras > 0 ? 0 : 1));
    const tokens = cooperative && Math.min(DEFAULT_TOKENS, cooperative.max_total_tokens ?? Infinity);
    return Array.from({ length: count }, (_, stream): Source => {
      const periodMs = stream < cameras ? contract.period_ms : undefined;
      return {
        label: count > 1 ? `${name}/${stream + 1}` : name,
        model,
        stream,
        class: entry.class,
        periodMs,
        maxAgeMs: contract.max_age_ms,
        deadlineMs: contract.deadline_ms,
        phaseMs: workload.phases_ms?.[stream] ?? (periodMs ?? 0) * stream / count,
        jitterMs: workload.jitter_ms,
        units: workload.tokens ?? workload.rows ?? tokens,
      };
    });
  });
}

/** When a camera captures its frames, in order, from time 0. Empty for a source without a period. */
export function* captureTimes(source: Source, durationMs: number, seed: number): Generator<number, undefined> {
  const { periodMs, phaseMs, untilMs = durationMs, jitterMs } = source;
  if (periodMs === undefined) return;
  const random = new Random(seed, source.model, source.stream);
  for (let frame = 0; phaseMs + frame * periodMs < Math.min(untilMs, durationMs); frame++) {
    yield phaseMs + frame * periodMs + random.uniform(0, Math.min(jitterMs, periodMs));
  }
}
