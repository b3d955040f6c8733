/** What a request's parameters tell the governor. */
import { closest } from "fastest-levenshtein";
import type { InferParameter, InferParameters } from "./messages.ts";
import { invalid } from "./status.ts";

export interface Hints {
  ageMs?: number;
  captureUnixMs?: number;
  streamId?: string;
  maxAgeMs?: number;
  deadlineMs?: number;
  variant?: string;
  probe?: boolean;
  /** Triton's `sequence_id`. */
  sequence?: string;
}

/** Stream ids are kept in tables and shown in logs. */
const MAX_STREAM_ID_CHARS = 128;

const READERS: Record<string, (value: InferParameter, key: string) => Hints> = {
  vig_age_us: (value, key) => ({ ageMs: milliseconds(value, key) }),
  vig_capture_unix_us: (value, key) => ({ captureUnixMs: milliseconds(value, key) }),
  vig_max_age_us: (value, key) => ({ maxAgeMs: milliseconds(value, key) }),
  vig_deadline_us: (value, key) => ({ deadlineMs: milliseconds(value, key) }),
  vig_stream_id: (value, key) => {
    const streamId = identifier(value);
    if (streamId === undefined || streamId.length > MAX_STREAM_ID_CHARS) {
      throw invalid(`${key} must be an integer, or a string of at most ${MAX_STREAM_ID_CHARS} characters`);
    }
    return { streamId };
  },
  vig_variant: ({ string_param: variant }, key) => {
    if (variant === undefined) throw invalid(`${key} must be a string`);
    return { variant };
  },
  vig_probe: ({ bool_param: probe }, key) => {
    if (probe === undefined) throw invalid(`${key} must be true or false`);
    return { probe };
  },
};

/** Throws a `StatusError` on a misspelt or ill-typed `vig_` parameter. */
export function hintsIn(parameters: InferParameters): Hints {
  const hints: Hints = {};
  for (const key in parameters) {
    if (key === "sequence_id") {
      const sequence = identifier(parameters[key]);
      if (sequence && parameters[key].int64_param !== 0n) hints.sequence = sequence.slice(0, MAX_STREAM_ID_CHARS);
    } else if (key.startsWith("vig_")) {
      const shown = key.slice(0, 64);
      if (!READERS[key]) {
        throw invalid(`unknown parameter "${shown}"; did you mean "${closest(shown, Object.keys(READERS))}"?`);
      }
      Object.assign(hints, READERS[key](parameters[key], key));
    }
  }
  return hints;
}

function identifier(value: InferParameter): string | undefined {
  return (value.string_param ?? value.int64_param ?? value.uint64_param)?.toString();
}

function milliseconds(value: InferParameter, key: string): number {
  const microseconds = Number(value.int64_param ?? value.uint64_param ?? value.double_param);
  if (!(microseconds >= 0 && microseconds < Infinity)) {
    throw invalid(`${key} must be a number of microseconds, 0 or more`);
  }
  return microseconds / 1000;
}
