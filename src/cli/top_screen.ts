/** One view of `vig top`, made to fit. Where room is short, the highest classes are the last to go. */
import { styleText } from "node:util";
import { CLASSES } from "../config/core_spec.ts";
import { duration } from "../findings/duration.ts";
import { subjectOf } from "../findings/format.ts";
import { printable } from "../findings/printable.ts";
import { strip } from "../findings/strip.ts";
import type { GatewayStatus, ModelStatus, StreamStatus } from "../gateway/status.ts";
import type { Size } from "./top_terminal.ts";

type Style = Parameters<typeof styleText>[0];

const DROPS_WIDTH = 15;
/** Heading, width, and whether it holds a number. The stream's name takes the width that is left. */
const COLUMNS = [
  ["CLASS", 5, false],
  ["IN/s", 4, true],
  ["OUT/s", 5, true],
  ["AGE", 6, true],
  ["STALE", 5, true],
  ["DROPS", DROPS_WIDTH, false],
  ["VARIANT", 7, false],
  ["MARGIN", 6, true],
] as const;
const MAX_NAME_WIDTH = 40;
const CLASS_NAMES = { protected: "prot", high: "high", normal: "norm", best_effort: "best" };
const DROP_NAMES: Record<string, string> = {
  superseded: "sup",
  queue_full: "full",
  backend_unavailable: "down",
  backend_timeout: "timeout",
  backend_error: "error",
  cancelled: "gone",
  obsolete: "late",
};
/** More stale time than this is drawn in red, and any at all in yellow. */
const BAD_PERMILLE = 50;

export function topScreen(status: GatewayStatus, { columns, rows }: Size): string {
  const fixedWidth = COLUMNS.reduce((sum, [, width]) => sum + width + 1, 0);
  const nameWidth = Math.max(8, Math.min(MAX_NAME_WIDTH, columns - fixedWidth));
  const row = (name: string, cells: string[]): string =>
    [fit(name, nameWidth), ...COLUMNS.map(([, width, number], i) => fit(cells[i] ?? "", width, number))].join(" ");
  const line = (text: string, style: Style = []): string => styleText(style, fit(text, columns).trimEnd());

  const models = status.models.toSorted((a, b) => CLASSES[a.class] - CLASSES[b.class]);
  const streams = models.flatMap((model) =>
    model.streams.length === 0
      ? [line(row(printable(model.name), [CLASS_NAMES[model.class], "idle"]), "dim")]
      : model.streams.flatMap((stream) => {
        const drops = dropsOf(stream);
        const fits = drops.length <= DROPS_WIDTH;
        const first = row(streamName(model, stream), cells(model, stream, fits ? drops : "see below"));
        return [first, ...fits ? [] : [`  dropped: ${drops}`]].map((text) => line(text, colourOf(stream)));
      })
  );
  const strips = models.filter((model) => model.runs.length > 0).map(({ name, runs }) =>
    line(
      `${fit(printable(name), nameWidth)} ${
        strip(runs, -status.runs_span_ms, 0, Math.max(1, columns - nameWidth - 1))
      }`,
    )
  );
  const findings = status.findings.map((finding) =>
    line(
      [finding.status.toUpperCase(), subjectOf(finding), printable(finding.message.split("\n")[0])].filter(Boolean)
        .join("  "),
      finding.status === "fail" ? "red" : "yellow",
    )
  );

  const frame = [
    line(headline(status), status.not_ready.length > 0 ? "red" : "bold"),
    styleText("inverse", fit(row("STREAM (last 10 s)", COLUMNS.map(([heading]) => heading)), columns)),
    line(`ACCELERATOR (last ${duration(status.runs_span_ms)}, ${Math.round(status.busy_percent)} % busy)`, "bold"),
    line(findings.length > 0 ? "FINDINGS (vig doctor and the log have the fixes)" : "No findings.", "bold"),
    line("sup: superseded   late: expired while running   why: vig explain   q: quit", "dim"),
  ];
  const BLANK_LINES = 3;
  const [shownStreams, shownStrips, shownFindings] = share(
    [streams, strips, findings],
    rows - frame.length - BLANK_LINES,
  );
  return [
    frame[0],
    "",
    frame[1],
    ...shownStreams,
    "",
    frame[2],
    ...shownStrips,
    "",
    frame[3],
    ...shownFindings,
    frame[4],
  ]
    .join("\n");
}

function headline({ vig, mode, not_ready, uptime_s, slots, models, held_bytes }: GatewayStatus): string {
  if (not_ready.length > 0) return `vig ${printable(vig)}  NOT READY: ${printable(not_ready.join("; "))}`;
  const waiting = models.reduce((sum, model) => sum + model.waiting, 0);
  return `vig ${printable(vig)}  ${mode} for ${duration(uptime_s * 1000)}   ${slots} slot${slots === 1 ? "" : "s"}   ` +
    `${waiting} waiting   ${(held_bytes / 2 ** 20).toFixed(1)} MiB held`;
}

/** A connection is known well enough by its port. */
function streamName(model: ModelStatus, { name }: StreamStatus): string {
  return printable(`${model.name} ${name.replace(/^(?:[\d.]+|\[.*\])(?=:\d+$)/, "")}`);
}

function dropsOf({ outcomes }: StreamStatus): string {
  return Object.entries(outcomes).filter(([outcome]) => outcome !== "ok").sort((a, b) => b[1] - a[1])
    .map(([why, count]) => `${count} ${DROP_NAMES[why] ?? printable(why)}`).join(", ");
}

function cells(model: ModelStatus, stream: StreamStatus, drops: string): string[] {
  const rate = (hertz: number): string => hertz.toFixed(hertz < 99.95 ? 1 : 0);
  return [
    CLASS_NAMES[model.class],
    rate(stream.request_hz),
    rate(stream.result_hz),
    stream.age_ms === undefined ? "-" : duration(stream.age_ms),
    stream.stale_permille === undefined || stream.silent ? "-" : `${Math.ceil(stream.stale_permille)}‰`,
    stream.silent ? "(silent)" : drops || "-",
    printable(stream.variant ?? model.variant),
    `${Math.round(model.margin_percent)}%`,
  ];
}

function colourOf({ silent, stale_permille = 0 }: StreamStatus): Style {
  return silent ? "dim" : stale_permille > BAD_PERMILLE ? "red" : stale_permille > 0 ? "yellow" : [];
}

/** Cuts the longest section, counting the first as half its length, until all fit in `rows`. */
function share(sections: string[][], rows: number): string[][] {
  const counts = sections.map((section) => section.length);
  for (let excess = counts.reduce((sum, count) => sum + count) - Math.max(rows, 0); excess > 0; excess--) {
    const weighted = counts.map((count, index) => index === 0 ? count / 2 : count);
    counts[weighted.lastIndexOf(Math.max(...weighted))]--;
  }
  return sections.map((section, index) => {
    const count = counts[index];
    if (count === section.length || count === 0) return section.slice(0, count);
    return [...section.slice(0, count - 1), `and ${section.length - count + 1} more; vig top --once shows all`];
  });
}

function fit(text: string, width: number, alignRight = false): string {
  if (text.length > width) return `${text.slice(0, width - 1).toWellFormed()}…`;
  return alignRight ? text.padStart(width) : text.padEnd(width);
}
