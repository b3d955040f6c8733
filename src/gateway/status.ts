/** `/status`: the governor at one moment, for `vig top` and for scripts. */
import project from "../../deno.json" with { type: "json" };
import type { Model } from "../config/config.ts";
import type { ModelView } from "../core/view.ts";
import type { Finding } from "../findings/finding.ts";
import type { Observed } from "../findings/proposal.ts";
import type { Gateway } from "./gateway.ts";
import type { Run, Watch } from "./watch.ts";
import type { StreamWatch } from "./watch_stream.ts";

/** Short enough that single frames show in a strip of one line. */
const RUNS_MS = 1000;
/** A stream's first frames would otherwise show as an enormous rate. */
const LEAST_WINDOW_MS = 500;

export interface GatewayStatus {
  version: 1;
  vig: string;
  mode: "governing" | "observing";
  /** Why `/readyz` says no. Empty when ready. */
  not_ready: string[];
  uptime_s: number;
  backends: { address: string; up: boolean }[];
  held_bytes: number;
  slots: number;
  /** The share of `runs_span_ms` in which anything ran. */
  busy_percent: number;
  runs_span_ms: number;
  models: ModelStatus[];
  findings: (Finding & { since_unix_ms: number })[];
  /** With `--observe`. */
  observed?: Observed;
}

export interface ModelStatus {
  name: string;
  class: Model["class"];
  policy: Model["queue"]["policy"];
  period_ms?: number;
  max_age_ms?: number;
  waiting: number;
  running: number;
  /** The variant in use. The three figures after it are its own. */
  variant: string;
  margin_percent: number;
  p50_ms?: number;
  p99_ms?: number;
  /** Start and end of each recent backend call, in milliseconds from now, so at most 0. */
  runs: [number, number][];
  streams: StreamStatus[];
}

/** Rates, shares and counts are over the last ten seconds. */
export interface StreamStatus {
  /** Its `vig_stream_id`, or else its connection. */
  name: string;
  silent: boolean;
  request_hz: number;
  result_hz: number;
  /** Of the newest result that its client has been sent. */
  age_ms?: number;
  /** Absent without a max age. */
  stale_permille?: number;
  /** Of the newest result. */
  variant?: string;
  outcomes: Record<string, number>;
}

/** Why the governor cannot do its job. A second server that is away leaves the others' models served. */
export function notReady({ draining, backend, failures, config }: Gateway): string[] {
  return [
    ...draining ? ["shutting down"] : [],
    ...backend.up ? [] : [`the backend at ${backend.address} does not answer`],
    ...config.models.filter(({ name }) => failures.isFailing(name)).map(({ name }) => `calls to ${name} fail`),
  ];
}

export function gatewayStatus(gateway: Gateway, watch: Watch, observed?: Observed): GatewayStatus {
  const nowMs = performance.now();
  const view = gateway.governor.scheduler.view(nowMs);
  const runs = watch.runsSince(nowMs - RUNS_MS, nowMs);
  const runsOf = Map.groupBy(runs, (run) => run.model);
  return {
    version: 1,
    vig: project.version,
    mode: gateway.options.observe ? "observing" : "governing",
    not_ready: notReady(gateway),
    uptime_s: Math.round(nowMs / 1000),
    backends: gateway.servers.map(({ address, up = false }) => ({ address, up })),
    held_bytes: gateway.budget.heldBytes,
    slots: view.slots,
    busy_percent: tenths(100 * coveredMs(runs, nowMs - RUNS_MS) / RUNS_MS),
    runs_span_ms: RUNS_MS,
    models: view.models.map((lane, index) => ({
      ...modelStatus(gateway.catalog.models[index], lane),
      runs: (runsOf.get(index) ?? []).map(({ startMs, endMs }) => [tenths(startMs - nowMs), tenths(endMs - nowMs)]),
      streams: [...watch.streamsOf(index)].map(([name, stream]) => streamStatus(name, stream, nowMs)),
    })),
    findings: gateway.findings.active().map(({ sinceUnixMs, ...rest }) => ({ ...rest, since_unix_ms: sinceUnixMs })),
    observed,
  };
}

function modelStatus(model: Model, lane: ModelView): Omit<ModelStatus, "runs" | "streams"> {
  const { p50Ms, p99Ms, marginPercent } = lane.variants[lane.variant];
  return {
    name: model.name,
    class: model.class,
    policy: model.queue.policy,
    period_ms: model.contract.period_ms,
    max_age_ms: model.contract.max_age_ms,
    waiting: lane.waiting,
    running: lane.running,
    variant: model.approved[lane.variant].id,
    margin_percent: marginPercent,
    p50_ms: p50Ms && tenths(p50Ms),
    p99_ms: p99Ms && tenths(p99Ms),
  };
}

function streamStatus(name: string, stream: StreamWatch, nowMs: number): StreamStatus {
  const { startMs, arrivals, judgedMs, staleMs, outcomes } = stream.window(nowMs);
  const hertz = (count: number): number => tenths(1000 * count / Math.max(nowMs - startMs, LEAST_WINDOW_MS));
  return {
    name,
    silent: stream.isSilent(nowMs),
    request_hz: hertz(arrivals),
    result_hz: hertz((outcomes.ok ?? 0) + (outcomes.obsolete ?? 0)),
    age_ms: stream.heldCaptureMs === undefined ? undefined : tenths(nowMs - stream.heldCaptureMs),
    stale_permille: judgedMs > 0 ? tenths(1000 * staleMs / judgedMs) : undefined,
    variant: stream.variant,
    outcomes,
  };
}

/** The time after `fromMs` that at least one run covers. */
function coveredMs(runs: Run[], fromMs: number): number {
  let [sumMs, untilMs] = [0, fromMs];
  for (const { startMs, endMs } of runs.toSorted((a, b) => a.startMs - b.startMs)) {
    sumMs += Math.max(0, endMs - Math.max(startMs, untilMs));
    untilMs = Math.max(untilMs, endMs);
  }
  return sumMs;
}

const tenths = (value: number): number => Math.round(value * 10) / 10;
