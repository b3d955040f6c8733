/**
 * The flight recorder's format: lines of JSON in gzip members. A segment is a header and the entries after it, and can
 * be read and replayed without those before it. No tensor, prompt or backend message is ever in it.
 */
import type { Model } from "../../config/config.ts";
import type { Action, Event } from "../../core/events.ts";
import type { Scheduler } from "../../core/scheduler.ts";
import type { Finding } from "../finding.ts";

export const FORMAT = "vig-recording";
export const VERSION = 1;
export const FILE_SUFFIX = ".jsonl.gz";

/** What the core's model of the same index is called, and was promised. */
export interface RecordedModel {
  name: string;
  class: Model["class"];
  variants: string[];
  capacity: number;
  maxAgeMs?: number;
}

/** One moment on the governor's monotonic clock, and on the wall clock. */
export interface Clock {
  atMs: number;
  unixMs: number;
}

export interface Header {
  format: typeof FORMAT;
  version: typeof VERSION;
  /** The version of vig that wrote it. Another one may decide differently. */
  vig: string;
  /** Differs from one start of `serve` to the next, since request numbers start again. */
  run: string;
  clock: Clock;
  models: RecordedModel[];
  checkpoint: ReturnType<Scheduler["save"]>;
}

/** What the core was told, and what it decided. */
export interface Step {
  atMs: number;
  event: Event;
  actions: readonly Action[];
}

/** How a request ended, whether or not it reached the core. */
export interface Ending {
  atMs: number;
  id?: number;
  /** The `id` that the client gave it. */
  clientId?: string;
  model?: string;
  stream?: string;
  /** `ok`, `obsolete`, `cancelled`, `backend_error`, or vig's reason for refusing. */
  outcome: string;
  /** vig's own words on a refusal. */
  detail?: string;
}

export type Entry =
  | { step: Step }
  | { ending: Ending }
  | { finding: Finding; atMs: number }
  | { models: RecordedModel[] }
  /** Closes every gzip member. */
  | { clock: Clock };
