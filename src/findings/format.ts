/** How a finding reads, in `doctor`'s report, in `serve`'s log and in `top`. */
import process from "node:process";
import { styleText } from "node:util";
import type { Finding } from "./finding.ts";
import { printable } from "./printable.ts";

const COLOURS = { ok: "green", warn: "yellow", fail: "red" } as const;
const INDENT = " ".repeat(6);

/** `detector/main`, `detector[front]`, `detector`, or nothing. */
export function subjectOf({ model = "", variant, stream }: Pick<Finding, "model" | "variant" | "stream">): string {
  return printable(model + (variant === undefined ? "" : `/${variant}`) + (stream === undefined ? "" : `[${stream}]`));
}

/**
 * The status, the subject and the message, then the message's further lines and the fix, indented.
 * Coloured only if `to` is a terminal that wants it.
 */
export function formatFinding(finding: Finding, to: "stdout" | "stderr" = "stdout"): string {
  const [first, ...rest] = finding.message.split("\n").map(printable);
  if (finding.fix) rest.push(`Fix: ${printable(finding.fix)}`);
  const status = styleText(COLOURS[finding.status], finding.status.toUpperCase().padEnd(4), { stream: process[to] });
  const head = [status, subjectOf(finding), first].filter((part) => part !== "").join("  ");
  return [head, ...rest.map((line) => INDENT + line)].join("\n");
}
