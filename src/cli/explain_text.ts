/** How `vig explain` lays out a request and a span of time. */
import { duration } from "../findings/duration.ts";
import { formatFinding, subjectOf } from "../findings/format.ts";
import { printable } from "../findings/printable.ts";
import { IDLE_MS, type RequestExplanation } from "../findings/recording/explain_request.ts";
import type { SpanExplanation } from "../findings/recording/explain_span.ts";
import { dateAndTime, timeOfDay } from "../findings/recording/moment.ts";
import { strip } from "../findings/strip.ts";
import { lengthMs } from "../sim/freshness.ts";
import { table } from "./output.ts";

/** Enough to show a pattern, on one screen. */
const MAX_STEPS = 8;

export function requestText({ request, why, meanwhile }: RequestExplanation): string {
  const { id, clientId, outcome = "open", captureMs, arrivalMs, endMs, stays } = request;
  const row = (atMs: number, text: string): string => `  ${timeOfDay(atMs)}  ${text}`;
  const capped = (lines: string[]): string[] =>
    lines.length > MAX_STEPS ? [...lines.slice(0, MAX_STEPS), `  and ${lines.length - MAX_STEPS} more`] : lines;
  const names = [id, clientId && `"${printable(clientId)}"`, subjectOf(request) && `for ${subjectOf(request)}`];
  const when = dateAndTime(arrivalMs ?? endMs ?? stays[0].startMs);
  return [
    `Request ${names.filter(Boolean).join(" ")}, ${when}: ${outcome}`,
    why,
    "",
    ...arrivalMs === undefined ? [] : [
      ...arrivalMs - captureMs! >= IDLE_MS ? [row(captureMs!, "captured")] : [],
      row(arrivalMs, "arrived"),
    ],
    ...capped(
      stays.map(({ startMs, endMs, variant }) =>
        row(startMs, `ran on variant ${printable(variant)}${endMs ? ` for ${duration(endMs - startMs)}` : ""}`)
      ),
    ),
    ...endMs === undefined ? [] : [row(endMs, outcome === "ok" ? "answered" : outcome)],
    ...meanwhile.length > 0 ? ["", "On the accelerator while it waited:"] : [],
    ...capped(meanwhile.map(({ fromMs, toMs, request, variant }) =>
      row(
        fromMs,
        `${duration(toMs - fromMs).padStart(7)}  ` +
          (request ? `${subjectOf({ ...request, variant })}, request ${request.id}` : "nothing"),
      )
    )),
  ].join("\n");
}

const STRIP_WIDTH = 50;
/** Of streams and of incidents. `--json` has them all. */
const MAX_ROWS = 24;

export async function spanText({ streams, runs, incidents, example, ...span }: SpanExplanation): Promise<string> {
  const streamRows = streams.slice(0, MAX_ROWS).map(({ outcomes, stalePermille, longestGap, ...stream }) => [
    subjectOf(stream) || "(no model)",
    stalePermille === undefined ? "-" : `${Math.ceil(stalePermille)} ‰`,
    longestGap ? `${duration(lengthMs(longestGap))} at ${timeOfDay(longestGap.fromMs)}` : "-",
    Object.entries(outcomes).map(([outcome, count]) => `${count} ${printable(outcome)}`).join(", "),
  ]);
  const runRows = runs.map(({ model, stays }) => [
    printable(model),
    `${Math.round(100 * stays.reduce((sum, [startMs, endMs]) => sum + endMs - startMs, 0) / lengthMs(span))} %`,
    strip(stays, span.fromMs, span.toMs, STRIP_WIDTH),
  ]);
  const more = (all: unknown[]): string =>
    all.length > MAX_ROWS ? `\nand ${all.length - MAX_ROWS} more; --json has all` : "";
  return [
    `${dateAndTime(span.fromMs)} to ${timeOfDay(span.toMs).slice(0, -4)}`,
    streams.length === 0
      ? "No request ended in that time."
      : await table(["STREAM", "STALE", "LONGEST GAP", "OUTCOMES"], streamRows, (column) => column === 1) +
        more(streams),
    runs.length > 0 && await table(["ACCELERATOR", "BUSY", ""], runRows, (column) => column === 1),
    incidents.slice(0, MAX_ROWS).map(({ atMs, finding }) =>
      `${timeOfDay(atMs)}  ${formatFinding({ ...finding, message: finding.message.split("\n")[0], fix: undefined })}`
    ).join("\n") + more(incidents),
    example && `A closer look. ${requestText(example)}`,
  ].filter(Boolean).join("\n\n").replace(/ +$/gm, "");
}
