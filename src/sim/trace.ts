/** What happened to a workload under one policy, simulated or real. Times count from the start. */
import type { Source } from "./workload.ts";

export interface Trace {
  /** `vig`, or a baseline's name. */
  policy: string;
  durationMs: number;
  streams: StreamTrace[];
  /** The accelerator's work. Empty where it cannot be seen. */
  runs: RunTrace[];
}

export interface StreamTrace {
  source: Source;
  /** Frames captured, or requests made. */
  offered: number;
  deliveries: Delivery[];
  /** By reason. */
  refusals: Record<string, number>;
}

export interface Delivery {
  captureMs: number;
  deliveredMs: number;
  variant?: string;
}

export interface RunTrace {
  /** The index of its stream in the trace. */
  stream: number;
  startMs: number;
  endMs: number;
  /** Its result had expired when it ended. */
  obsolete: boolean;
}

export function newTrace(policy: string, sources: Source[], durationMs: number): Trace {
  const streams = sources.map((source) => ({ source, offered: 0, deliveries: [], refusals: {} }));
  return { policy, durationMs, streams, runs: [] };
}
