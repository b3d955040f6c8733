/** Calls timed by a stock client in a process of its own, and the requests that it sends. */
import { join } from "node:path";
import { run } from "../../scripts/cache.ts";
import { syntheticRequest } from "../../src/measure/inputs.ts";
import { encodeRequest } from "../../src/oip/codec.ts";
import { PYTHON_ENV, PYTHON_FOLDER, type Rig } from "./rig.ts";

export const CAMERA_PERIOD_MS = 1000 / 30;

/** RGB images of 224 × 224, 640 × 640 and 1920 × 1080. */
export const SIZES = { "1 KB": 1024, "150 KB": 150_528, "1.2 MB": 1_228_800, "6.2 MB": 6_220_800 };

export interface Target {
  address: string;
  /** Encoded requests, sent in turn. */
  files: string[];
  /** Used in turn. Default 1. */
  connections?: number;
  /** Flows to one address share connections, unless they start from different numbers. */
  firstConnection?: number;
  /** Use TLS, and trust this. */
  certificate?: string;
  /** Use `ModelStreamInfer`. */
  stream?: boolean;
  rest?: { path: string; headers: Record<string, string> };
  /** Report this response parameter, given in µs, in place of the latency. */
  parameter?: string;
}

/** One call at a time, each at its place in a fixed cadence, or at once when that has passed. */
export interface Flow extends Target {
  count: number;
  periodMs: number;
  phaseMs?: number;
  /** After each answer. */
  pauseMs?: number;
}

export function frame(rig: Rig, model: string, bytes: number): string {
  const request = syntheticRequest({ name: model, inputs: [{ name: "INPUT", datatype: "UINT8", shape: [bytes] }] });
  return rig.file(encodeRequest("ModelInfer", request));
}

/** Steps run one after another, and the flows of a step side by side. Returns each call's figure in ms. */
export async function runFlows(rig: Rig, steps: Flow[][]): Promise<number[][][]> {
  const plan = rig.file(JSON.stringify(steps));
  return JSON.parse(
    await run(rig.settings.python, ["-B", join(PYTHON_FOLDER, "client.py"), plan], { env: PYTHON_ENV }),
  );
}

/** Enough calls for V8 to compile the hot paths, sent back to back and not counted. */
export const WARM_UP_CALLS = 2000;
const WARM_UP_BYTES = 100e6;

/**
 * Times each target for `seconds` at a camera's cadence. Targets take turns of half a second, so that the machine's
 * drift falls on all alike while the garbage of one is not collected during another's calls.
 */
export async function timeInTurns(rig: Rig, targets: Target[], seconds: number): Promise<number[][]> {
  const warmUp = targets.map((target) => {
    const affordable = Math.min(WARM_UP_CALLS, Math.ceil(WARM_UP_BYTES / Deno.statSync(target.files[0]).size));
    return [{ ...target, count: Math.max(affordable, target.files.length, target.connections ?? 1), periodMs: 0 }];
  });
  const turn = targets.map((target) => [{ ...target, count: 15, periodMs: CAMERA_PERIOD_MS }]);
  const steps = await runFlows(rig, [...warmUp, ...Array(Math.ceil(seconds * 2)).fill(turn).flat()]);
  return targets.map((_, index) =>
    steps.slice(targets.length).filter((_, at) => at % targets.length === index).flat(2)
  );
}
