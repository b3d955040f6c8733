/** Words the core's notices. */
import type { Model } from "../config/config.ts";
import type { Notice } from "../core/events.ts";
import { duration } from "./duration.ts";
import type { Finding } from "./finding.ts";
import { quantumNotice } from "./quanta.ts";

const hertz = (periodMs: number): string => `${Number((1000 / Math.max(periodMs, 0.001)).toPrecision(3))} Hz`;

/** `stream` is the name of the stream that the notice is about, if it is known. */
export function noticeFinding(model: Model, notice: Notice, stream?: string): Finding {
  const { kind, figures } = notice;
  const warn = (message: string, fix: string): Finding => ({
    id: kind,
    status: "warn",
    model: model.name,
    message,
    fix,
  });
  const who = stream === undefined ? "a stream" : `stream ${stream}`;
  switch (kind) {
    case "needs_stream_ids":
      return warn(
        `${who} has no vig_stream_id and sends at ${hertz(figures.intervalMs)}, like ${figures.cameras} cameras of ` +
          `${
            hertz(figures.periodMs)
          }\nso that none goes blind, its frames run in order and do not supersede each other`,
        "give each camera its own vig_stream_id; if it is one camera, correct contract.period_ms",
      );
    case "faster_than_contract":
      return warn(
        `${who} sends at ${hertz(figures.intervalMs)}, but the contract says ${hertz(figures.periodMs)}\n` +
          "it may take more of the accelerator than doctor and simulate allowed for",
        `slow the camera down, or set contract.period_ms: ${Number(figures.intervalMs.toPrecision(3))}`,
      );
    case "clock_suspect":
      return warn(
        `${who} stamps its frames ${duration(Math.abs(figures.offsetMs))} ${
          figures.offsetMs > 0 ? "behind" : "ahead of"
        } this machine's clock\nvig serves them with an estimated offset, so their ages are approximate`,
        "synchronise the clocks, or send vig_age_us in place of vig_capture_unix_us",
      );
    case "client_backlog":
      return warn(
        `${who} sends one frame at a time, each older than the last (now ${duration(figures.ageMs)})\n` +
          "the backlog is inside the client, where vig cannot drop it",
        "send every frame without waiting for the answer, or keep only the newest frame in the client",
      );
    case "silent":
      return {
        ...warn(
          `no frame for ${duration(figures.silentMs)}, where one is due every ${duration(figures.periodMs)}`,
          "check the camera and its client; meanwhile its share of the accelerator goes to others",
        ),
        stream,
      };
    case "starved":
      if (model.class === "protected") {
        return warn(
          `starved: not served for ${duration(figures.waitedMs)}; a run needs ${duration(figures.neededMs)}`,
          "raise its max_age_ms or give it a faster variant; vig doctor says whether the protected work fits",
        );
      }
      return warn(
        `starved: not served for ${duration(figures.waitedMs)}; a run needs ${duration(figures.neededMs)}` +
          (figures.roomMs === undefined ? "" : `, and protected work leaves ${duration(figures.roomMs)} at a time`),
        "lower min_rate_hz or raise max_age_ms of a higher class, give this model a smaller variant, " +
          "split_batch or cooperative, or promise it contract.min_runtime",
      );
    case "slowdown":
      return {
        ...warn(
          `runs take ${duration(figures.p50Ms)}, ${(figures.p50Ms / figures.usualMs).toFixed(1)} times the usual ` +
            `${duration(figures.usualMs)}; planning with the slower figure`,
          "look for another process on the accelerator, thermal throttling or a changed power mode; " +
            "if the model was replaced, run vig profile",
        ),
        variant: model.approved[figures.variant]?.id,
      };
    case "trial":
      return warn(
        (figures.estimateMs > 0
          ? `its estimate of ${duration(figures.estimateMs)} fits no gap, so it runs once to check it`
          : "its runtime is unknown, so it runs once to measure it") +
          `; that may delay a protected frame (trial ${figures.trials})`,
        "run vig profile, which measures every model that the config names",
      );
    case "no_room":
    case "cost_corrected":
      return quantumNotice(model, notice);
  }
}
