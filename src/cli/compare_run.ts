/** What `vig demo` and `vig bench` share: running the two arms with progress, and doubting the result. */
import { constants } from "node:os";
import type { Config } from "../config/config.ts";
import type { Finding } from "../findings/finding.ts";
import { tuneAllocator } from "../gateway/allocator.ts";
import { compare, type CompareOptions, type Comparison } from "../measure/compare.ts";
import { showProgress } from "./profile_report.ts";
import { vigCommandLine } from "./self.ts";

const BAR_CELLS = 30;
const REDRAW_MS = 250;
/** Frames that the generator takes later than this are a notable part of a camera's period. */
const NOTABLE_LAG_MS = 10;

export async function runComparison(
  config: Config,
  text: string,
  options: Omit<CompareOptions, "vig" | "onStart">,
): Promise<Comparison> {
  tuneAllocator();
  // An orderly exit ends the governor's process too.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    Deno.addSignalListener(signal, () => Deno.exit(128 + constants.signals[signal]));
  }
  let stopProgress = (): void => {};
  return await compare(config, text, {
    ...options,
    vig: vigCommandLine(),
    onStart: (policy, ms) => stopProgress = startProgress(policy, ms),
    onEnd: (run) => {
      stopProgress();
      options.onEnd?.(run);
    },
  });
}

/** Returns what takes the bar away again. */
function startProgress(policy: string, totalMs: number): () => void {
  const startMs = performance.now();
  const timer = setInterval(() => {
    const cells = Math.round(BAR_CELLS * Math.min((performance.now() - startMs) / totalMs, 1));
    showProgress(`running ${policy} ${"━".repeat(cells).padEnd(BAR_CELLS, "·")}`);
  }, REDRAW_MS);
  return () => {
    clearInterval(timer);
    showProgress("");
  };
}

export function doubtsAbout({ runs, guesses }: Comparison): Finding[] {
  const lagMs = Math.max(...runs.map((run) => run.lagMs));
  const lag: Finding = {
    id: "lag",
    status: "warn",
    message: `the load generator itself ran up to ${lagMs.toFixed(0)} ms late, which counts against both runs`,
    fix: "run it while the CPU has less else to do",
  };
  return [
    ...guesses.map(({ model, input }): Finding => ({
      id: "input",
      status: "warn",
      model,
      message: `the model leaves an input's size open, so vig sent ${input}`,
      fix: `pass real requests with --input ${model}=PATH, or their size with --shape`,
    })),
    ...lagMs > NOTABLE_LAG_MS ? [lag] : [],
    ...runs.flatMap(({ errors, trace }) =>
      errors.map(({ stream, message }): Finding => ({
        id: "calls",
        status: "fail",
        model: stream,
        message: `calls failed under ${trace.policy}: ${message}`,
      }))
    ),
  ];
}
