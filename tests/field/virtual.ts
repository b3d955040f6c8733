/** The core in virtual time, fed by a script of requests. Unlike `simulate`, a script can lie about stamps and ids. */
import { stringify } from "yaml";
import { parseConfig } from "../../src/config/config.ts";
import { coreSpec } from "../../src/config/core_spec.ts";
import type { Arrival, Event, Notice } from "../../src/core/events.ts";
import { Scheduler } from "../../src/core/scheduler.ts";
import { Accelerator } from "../../src/sim/accelerator.ts";
import { staleSpans } from "../../src/sim/freshness.ts";

export interface Sent {
  model: string;
  atMs: number;
  /** The true capture time. Default: `atMs`. */
  captureMs?: number;
  /** Which camera it really is. */
  camera?: number;
  /** What the core is told, where that differs from the truth. */
  told?: Partial<Arrival>;
  outcome?: string;
  startMs?: number;
  endMs?: number;
  variant?: number;
}

export const profile = (ms: number) => ({ p50_us: ms * 1000, p95_us: ms * 1000, p99_us: ms * 1000, samples: 200 });
export const measured = (ms: number) => ({ variants: [{ id: "main", profile: profile(ms) }] });

export function camera(ms: number, periodMs = 33, maxAgeMs = 66) {
  const contract = { period_ms: periodMs, max_age_ms: maxAgeMs };
  return { class: "protected", queue: { policy: "latest" }, contract, ...measured(ms) };
}

export function frames(model: string, periodMs: number, untilMs: number, more = (_atMs: number) => ({}), fromMs = 0) {
  return Array.from({ length: Math.ceil((untilMs - fromMs) / periodMs) }, (_, index): Sent => {
    const atMs = fromMs + index * periodMs;
    return { model, atMs, ...more(atMs) };
  });
}

/** Runs until every request has its outcome. `answered` may give the request that its client sends next. */
export function play(
  models: object,
  script: Sent[],
  runtimeMs: (request: Sent) => number,
  answered: (request: Sent) => Sent | undefined = () => undefined,
) {
  const config = parseConfig(
    stringify({ version: 1, backend: { grpc_endpoint: "127.0.0.1:8001" }, models }),
    "vig.yaml",
  );
  const names = Object.keys(models);
  const scheduler = new Scheduler(coreSpec(config, { variant: () => ({ meaning: [0, 1] }) }));
  const accelerator = new Accelerator<number>();
  const coming = script.toSorted((a, b) => a.atMs - b.atMs);
  const sent: Sent[] = [];
  const notices: (Notice & { name: string })[] = [];
  let nowMs = 0;
  const end = (request: Sent, outcome: string) => {
    if (request.outcome) return;
    const next = answered(Object.assign(request, { outcome, endMs: nowMs }));
    if (next) coming.splice(coming.findLastIndex(({ atMs }) => atMs <= next.atMs) + 1, 0, next);
  };
  const handle = (event: Event) => {
    for (const action of scheduler.handle(event, nowMs)) {
      if (action.type === "notice") notices.push({ ...action, name: names[action.model] });
      else if (action.type === "refuse") end(sent[action.id - 1], action.reason);
      else if (action.type === "run") {
        const request = Object.assign(sent[action.id - 1], { startMs: nowMs, variant: action.variant });
        accelerator.submit(action.id, runtimeMs(request), nowMs);
      }
    }
  };
  for (;;) {
    const tickMs = Math.max(scheduler.wakeAtMs, nowMs) + 0.1;
    nowMs = Math.min(coming[0]?.atMs ?? Infinity, accelerator.wakeAtMs, tickMs);
    if (nowMs === Infinity) break;
    if (nowMs === accelerator.wakeAtMs) {
      for (const { job: id, startMs } of accelerator.advance(nowMs)) {
        end(Object.assign(sent[id - 1], { startMs }), "ok");
        handle({ type: "done", id, ok: true });
      }
    } else if (nowMs === coming[0]?.atMs) {
      const request = coming.shift()!;
      const { model, camera: stream = 0, captureMs = nowMs, told } = request;
      handle({
        type: "arrive",
        id: sent.push(request),
        model: names.indexOf(model),
        stream,
        named: true,
        captureMs,
        ...told,
      });
    } else handle({ type: "tick" });
  }
  const of = (model: string, camera = 0) => sent.filter((r) => r.model === model && (r.camera ?? 0) === camera);
  const reported = (kind: Notice["kind"]) => notices.filter((notice) => notice.kind === kind).map(({ name }) => name);
  return { sent, of, reported };
}

/** The stretches in which the consumer of `requests` held no fresh result, by their true capture times. */
export function gapsMs(requests: Sent[], maxAgeMs: number, fromMs: number, toMs: number): number[] {
  const deliveries = requests.filter(({ outcome }) => outcome === "ok")
    .map(({ atMs, captureMs = atMs, endMs }) => ({ captureMs, deliveredMs: endMs! }));
  return staleSpans(deliveries, maxAgeMs, { fromMs, toMs }).map((span) => span.toMs - span.fromMs);
}
