/** What to say about work that runs in quanta: whether the smallest one fits between protected frames. */
import type { Config, Model } from "../config/config.ts";
import type { Notice } from "../core/events.ts";
import { Class, type CoreSpec, type ModelSpec, Policy } from "../core/spec.ts";
import { commandFor } from "./command.ts";
import { duration } from "./duration.ts";
import type { Finding } from "./finding.ts";

/** A protected model as the gaps see it. */
interface Camera {
  name: string;
  streams: number;
  periodMs: number;
  runtimeMs: number;
  /** The plan serves at least every so-manieth frame. */
  stride: number;
  /** The same, were `min_rate_hz` no limit. */
  widestStride: number;
}

/** A quantum may have to be this long to finish a character. */
const MAX_CHARACTER_TOKENS = 4;

/** `spec.models` follows `config.models`. */
export function quantaFindings(config: Config, spec: CoreSpec): Finding[] {
  const cameras = config.models.flatMap((model, index) => cameraOf(model, spec.models[index]) ?? []);
  return config.models.flatMap((model, index) => {
    const { quanta } = spec.models[index];
    return (quanta && model.class !== "protected" && roomFinding(config, model, quanta, cameras, spec)) || [];
  });
}

/** For the core's notices `no_room` and `cost_corrected`. */
export function quantumNotice(model: Model, { kind, figures }: Notice): Finding {
  if (kind === "no_room") return noRoom(model, { ...figures } as unknown as Room, []);
  return {
    id: "quantum_cost",
    status: "warn",
    model: model.name,
    message:
      `quanta take ${duration(figures.measuredMs)} where the stated cost says ${duration(figures.declaredMs)}; ` +
      "planning with what was measured",
    fix: `vig profile --model ${model.name}`,
  };
}

function cameraOf({ name, contract }: Model, spec: ModelSpec): Camera | undefined {
  const { periodMs, maxAgeMs = Infinity, minRateHz } = spec;
  const runtimeMs = spec.variants[0].runtime?.p50Ms;
  if (spec.class !== Class.Protected || periodMs === undefined || runtimeMs === undefined) return undefined;
  const thinnable = spec.policy === Policy.Latest && maxAgeMs < Infinity;
  const widestStride = thinnable ? Math.max(1, Math.floor((maxAgeMs - runtimeMs) / periodMs)) : 1;
  const allowed = minRateHz === undefined ? 1 : Math.max(1, Math.floor(1000 / minRateHz / periodMs));
  return {
    name,
    streams: contract.streams,
    periodMs,
    runtimeMs,
    stride: Math.min(widestStride, allowed),
    widestStride,
  };
}

/** The idle time between protected runs. Several streams' phases are unknown, but some gap is always as long as the mean. */
function gapOf(cameras: Camera[], slots: number): number {
  const total = (term: (camera: Camera) => number): number =>
    cameras.reduce((sum, camera) => sum + camera.streams * term(camera), 0);
  if (total(() => 1) < slots) return Infinity;
  const busy = total(({ runtimeMs, periodMs, stride }) => runtimeMs / (periodMs * stride));
  return Math.max(0, slots - busy) / total(({ periodMs, stride }) => 1 / (periodMs * stride));
}

interface Room {
  gapMs: number;
  baseMs: number;
  /** For all of the context. */
  contextMs?: number;
  unitMs: number;
  /** The smallest quantum. */
  neededMs: number;
}

function roomFinding(
  config: Config,
  model: Model,
  { cost, minUnits }: NonNullable<ModelSpec["quanta"]>,
  cameras: Camera[],
  { slots }: CoreSpec,
): Finding | undefined {
  const about = { id: "quantum_room", model: model.name };
  const gapMs = gapOf(cameras, slots);
  if (gapMs === Infinity) return undefined;
  if (!cost) {
    return {
      ...about,
      status: "warn",
      message: `whether a quantum fits the gap of ${duration(gapMs)} is not known: its cost has not been measured\n` +
        "serve learns it from traffic, and the first quanta may delay a frame",
      fix: commandFor(config, "profile", "--model", model.name),
    };
  }
  const units = Math.floor((gapMs - cost.baseMs) / cost.unitMs);
  if (units >= minUnits) {
    const message = `the gap of ${duration(gapMs)} fits a quantum of up to ${counted(model, units)} ` +
      `(${duration(cost.baseMs)} + ${duration(cost.unitMs)} each)`;
    return { ...about, status: "ok", message };
  }
  const neededMs = cost.baseMs + minUnits * cost.unitMs;
  const thinned = cameras.map((camera) => ({ ...camera, stride: camera.widestStride }));
  const rates = thinned.filter((camera, index) => camera.stride > cameras[index].stride)
    .map(({ name, periodMs, stride }) => `min_rate_hz: ${Math.floor(10_000 / (periodMs * stride)) / 10} on ${name}`);
  const widerMs = gapOf(thinned, slots);
  const known = widerMs >= neededMs ? [`set ${rates.join(" and ")}, for a gap of ${duration(widerMs)}`] : [];
  return noRoom(model, { gapMs, neededMs, baseMs: cost.baseMs, unitMs: cost.unitMs }, known);
}

function noRoom(model: Model, { gapMs, baseMs, contextMs = 0, unitMs, neededMs }: Room, knownWays: string[]): Finding {
  const minUnits = model.cooperative?.min_tokens ?? 1;
  const units = Math.round((neededMs - baseMs - contextMs) / unitMs);
  const whole = units > Math.max(minUnits, MAX_CHARACTER_TOKENS);
  const promised = model.contract.min_runtime;
  const terms = [
    `${duration(baseMs)} base`,
    contextMs && `${duration(contextMs)} for the context`,
    `${duration(units * unitMs)} for ${counted(model, units)}`,
  ];
  const ways = [
    whole && "leave out what keeps it from being split (see docs/generation.md)",
    ...knownWays,
    !knownWays.length && "widen the gap (a faster protected model, or a longer max_age_ms and a min_rate_hz)",
    minUnits > 1 && "lower cooperative.min_tokens",
    model.cooperative ? "make a token cheaper (CUDA graphs, prefix caching, a smaller model)" : "make a row cheaper",
    !promised && "buy progress with contract.min_runtime, which delays protected frames",
  ];
  return {
    id: "quantum_room",
    status: "warn",
    model: model.name,
    message:
      `no room: ${whole ? "a request that must run whole" : "the smallest quantum"} needs ${duration(neededMs)} ` +
      `(${terms.filter(Boolean).join(" + ")}), but the gap between protected frames is ${duration(gapMs)}\n` +
      (promised
        ? "it runs only in the time that min_runtime promises"
        : "it makes no progress while those frames come"),
    fix: ways.filter(Boolean).join("; or "),
  };
}

function counted({ cooperative }: Model, units: number): string {
  return `${units} ${cooperative ? "token" : "row"}${units === 1 ? "" : "s"}`;
}
