/** What `profile` and `calibrate` print. */
import process from "node:process";
import type { Calibration } from "../config/store.ts";
import { formatFinding, subjectOf } from "../findings/format.ts";
import { printable } from "../findings/printable.ts";
import type { ProfileReport } from "../measure/profile.ts";
import { table } from "./output.ts";

/** One line that is written over, and only on a terminal: cron mails whatever is printed. */
export function showProgress(text: string): void {
  const { stderr } = process;
  if (stderr.isTTY) stderr.write(`\r\x1b[K${printable(text).slice(0, (stderr.columns || 80) - 1)}`);
}

export async function printReport(
  { store, through, profiles, skipped, failures, calibration }: ProfileReport,
): Promise<void> {
  const ms = (us?: number): string => us === undefined ? "-" : (us / 1000).toFixed(2);
  const rows = profiles.map(({ p50_us, p95_us, p99_us, samples, manifest, ...name }) => [
    subjectOf(name),
    ...[p50_us, p95_us, p99_us].map(ms),
    ...[samples, manifest?.measurement?.live_samples].map((count) => String(count ?? "-")),
  ]);
  if (rows.length) console.log(await table(["", "p50 ms", "p95 ms", "p99 ms", "samples", "from traffic"], rows));
  for (const { cost, ...name } of profiles) {
    if (!cost) continue;
    const context = cost.context_us ? ` + ${cost.context_us} µs a token of context` : "";
    console.log(
      `${subjectOf(name)}: a quantum costs ${ms(cost.base_us)} ms + ${ms(cost.unit_us)} ms a token or row${context}`,
    );
  }
  if (calibration) console.log(`\n${await calibrationText(calibration)}\n`);

  const say = (status: "warn" | "fail", name: { model?: string; variant?: string }, message: string): void =>
    console.error(formatFinding({ ...name, id: "profile", status, message }, "stderr"));
  for (const { notes, ...name } of profiles) notes.forEach((note) => say("warn", name, note));
  for (const { reason, ...name } of skipped) say("warn", name, `not measured: ${reason}`);
  for (const { reason, ...name } of failures) say("fail", name, reason);
  if (!store) return console.error("The profile store is untouched.");
  console.log(`Wrote ${printable(store)}${through === "serve" ? ", measured through the running serve" : ""}.`);
}

async function calibrationText({ slots, slowdowns }: Calibration): Promise<string> {
  const byModel = Map.groupBy(slowdowns, ({ model }) => model);
  const names = [...byModel.keys()];
  const rows = [...byModel].map(([model, pairs]) => [
    printable(model),
    ...names.map((name) => `${pairs.find(({ beside }) => beside === name)?.factor.toFixed(2)} x`),
  ]);
  const overlap = slots > 1 ? `Up to ${slots} inferences run at once.` : "Inferences run one at a time.";
  return `${await table(["runtime of, beside", ...names.map(printable)], rows)}\n${overlap}`;
}
