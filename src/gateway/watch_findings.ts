/** Reports at run time what the core notices, and cameras that have fallen silent. */
import type { Model } from "../config/config.ts";
import { duration } from "../findings/duration.ts";
import { noticeFinding } from "../findings/notices.ts";
import { quantaFindings } from "../findings/quanta.ts";
import type { Gateway } from "./gateway.ts";
import type { Watch } from "./watch.ts";
import type { StreamWatch } from "./watch_stream.ts";

/** The core repeats a lasting notice every 5 s, so one that stays away for this long is over. */
const NOTICE_LASTS_MS = 15_000;
/** Fewer requests are somebody trying the model out, not a camera. */
const CAMERA_ARRIVALS = 10;
/** A stream that is no camera stays on view for this long after its last request. */
const KEEP_MS = 15_000;
/** A silent camera is given up after this long, once as many others send as its contract expects. */
const KEEP_CAMERA_MS = 600_000;
/** Time for a robot's cameras to start after vig has. */
const START_MS = 60_000;

export function reportNotices(gateway: Gateway): void {
  const { governor, catalog, findings } = gateway;
  const reportRoom = (): void => {
    if (gateway.options.observe) return;
    quantaFindings({ ...gateway.config, models: catalog.models }, governor.spec).forEach((f) => findings.report(f));
  };
  gateway.on("listening", reportRoom).on("config", reportRoom);
  governor.on("step", (_event, _nowMs, actions) => {
    for (const action of actions) {
      // The core hears of no event when the only camera stops, so silence is watched for below.
      if (action.type !== "notice" || action.kind === "silent") continue;
      const stream = action.stream === undefined ? undefined : governor.streams.nameOf(action.stream);
      findings.report(noticeFinding(catalog.models[action.model], action, stream), NOTICE_LASTS_MS);
    }
  });
}

export class SilenceWatch {
  /** When each model with a period was first seen to have no stream. Infinity once it has had one. */
  readonly #unheardSinceMs = new Map<string, number>();

  constructor(private readonly gateway: Gateway, private readonly watch: Watch) {}

  /** Call it about once a second. It also makes the watch forget streams that have gone. */
  check(nowMs: number): void {
    for (const [index, model] of this.gateway.catalog.models.entries()) {
      const streams = [...this.watch.streamsOf(index)];
      const live = streams.map(([, stream]) => stream).filter((stream) => !stream.isSilent(nowMs));
      this.#checkUnheard(model, streams.length > 0, nowMs);
      for (const [name, stream] of streams) {
        const { period_ms: periodMs } = model.contract;
        const silentMs = nowMs - stream.lastArrivalMs;
        const camera = periodMs !== undefined && stream.arrivals >= CAMERA_ARRIVALS;
        const gone = stream.isSilent(nowMs) &&
          (camera ? isReplaced(model, stream, live, silentMs) : silentMs > KEEP_MS);
        if (gone) this.watch.forget(index, name);
        if (camera && !gone && stream.isSilent(nowMs)) {
          const figures = { silentMs, periodMs };
          this.gateway.report(noticeFinding(model, { type: "notice", kind: "silent", model: index, figures }, name));
        } else {
          const message = gone ? "another stream has taken its place" : "frames come again";
          this.gateway.report({ id: "silent", status: "ok", model: model.name, stream: name, message });
        }
      }
    }
  }

  #checkUnheard({ name, contract }: Model, heard: boolean, nowMs: number): void {
    if (heard) this.#unheardSinceMs.set(name, Infinity);
    else if (contract.period_ms === undefined) this.#unheardSinceMs.delete(name);
    else if (!this.#unheardSinceMs.has(name)) this.#unheardSinceMs.set(name, nowMs);
    const unheardMs = nowMs - (this.#unheardSinceMs.get(name) ?? nowMs);
    const about = { id: "silent", model: name };
    this.gateway.report(
      unheardMs <= Math.max(START_MS, 3 * (contract.period_ms ?? 0))
        ? { ...about, status: "ok", message: "frames come" }
        : {
          ...about,
          status: "warn",
          message: `has a period in its contract, but no frame has come in ${duration(unheardMs)}`,
          fix: "start its client, and check that the client calls vig's address and not the backend's",
        },
    );
  }
}

/** A client without a stream id comes back on a new connection, and so under a new name. */
function isReplaced(model: Model, stream: StreamWatch, live: StreamWatch[], silentMs: number): boolean {
  if (!stream.named && live.some((other) => other.sinceMs > stream.lastArrivalMs)) return true;
  return silentMs > KEEP_CAMERA_MS && live.length >= model.contract.streams;
}
