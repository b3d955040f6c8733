/** The work of `vig bench`. */
import { basename } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { type Config, parseConfig } from "../config/config.ts";
import { findServe } from "../config/lock.ts";
import { readText } from "../config/yaml_file.ts";
import { commandFor } from "../findings/command.ts";
import type { Finding } from "../findings/finding.ts";
import { formatFinding } from "../findings/format.ts";
import { printable } from "../findings/printable.ts";
import { figuresOf } from "../sim/freshness.ts";
import { htmlReport } from "../sim/report.ts";
import { verdict } from "../sim/verdict.ts";
import type { BenchFlags } from "./bench.ts";
import { doubtsAbout, runComparison } from "./compare_run.ts";
import { comparisonText } from "./comparison.ts";
import { printJson } from "./output.ts";

export async function runBench(flags: BenchFlags): Promise<void> {
  const { seconds, seed } = flags;
  const text = await readText(flags.config);
  const config = parseConfig(text, flags.config);
  await checkRunnable(config, flags.config);

  const comparison = await runComparison(config, text, flags);
  const traces = comparison.runs.map(({ trace }) => trace);
  const policies = traces.map(figuresOf);
  const findings = doubtsAbout(comparison);
  const failed = findings.some(({ status }) => status === "fail");
  const outcome = failed
    ? { kind: "failed", text: "No verdict: calls failed, so these figures do not compare the two policies." }
    : verdict(policies[0], policies[1]);
  if (outcome.kind === "worse") findings.push(overlapAdvice(config));
  const note = `Measured on ${config.backend.grpc_endpoint}: ${seconds} s with keep-newest clients, ` +
    `then ${seconds} s through vig.`;

  if (flags.json) printJson({ seconds, seed, verdict: outcome, findings, policies, log: comparison.log });
  else {
    const parts = [note, await comparisonText(policies), ...findings.map((finding) => formatFinding(finding))];
    console.log([...parts, printable(outcome.text)].join("\n\n"));
  }
  const title = `vig bench: ${basename(config.path)}`;
  if (flags.html) await writeFileAtomic(flags.html, htmlReport({ title, note, traces, verdict: outcome }));
  if (flags.trace) await writeFileAtomic(flags.trace, JSON.stringify({ version: 1, traces }));
  if (failed) Deno.exitCode = 1;
}

async function checkRunnable(config: Config, path: string): Promise<void> {
  if (config.models.length === 0) throw new Error(`${path} names no model, so there is nothing to measure.`);
  const serve = await findServe(config.path);
  if (serve) {
    throw new Error(
      `vig serve (process ${serve.pid}) is governing this backend, and bench would overload it behind its back.\n` +
        "Fix: stop vig serve and its clients first",
    );
  }
}

function overlapAdvice(config: Config): Finding {
  return {
    id: "overlap",
    status: "warn",
    message: "a governor does worse where it serialises a backend that really overlaps work",
    fix: `${commandFor(config, "calibrate")} measures how many inferences run at once; then bench again`,
  };
}
