/** The work of `vig demo`. */
import { tmpdir } from "node:os";
import { join } from "node:path";
import { styleText } from "node:util";
import writeFileAtomic from "write-file-atomic";
import demoYaml from "../../configs/demo.yaml" with { type: "text" };
import { type Config, parseConfig } from "../config/config.ts";
import { formatFinding } from "../findings/format.ts";
import type { LoadRun } from "../measure/load.ts";
import { type SimRun, startSim } from "../servers/sim.ts";
import { simModelsOf } from "../servers/sim_models.ts";
import { tunedTransport } from "../servers/tuned_transport.ts";
import { type Figures, figuresOf, type Span } from "../sim/freshness.ts";
import { htmlReport } from "../sim/report.ts";
import type { RunTrace } from "../sim/trace.ts";
import { verdict } from "../sim/verdict.ts";
import { doubtsAbout, runComparison } from "./compare_run.ts";
import type { DemoFlags } from "./demo.ts";
import { timeline, timelineKey } from "./demo_timeline.ts";
import { printJson, table } from "./output.ts";

/** With the labels, this fills a terminal of 80 columns. */
const CELLS = 64;
/** Shorter than any runtime in the demo, so that every run shows. */
const CELL_MS = 10;

const NOTE = "The accelerator is simulated. The clients, the gRPC sockets and vig are real.";
const HEADINGS: Record<string, string> = {
  "keep-newest": "Direct: each client waits for its answer, then sends its newest frame",
  "vig": "Governed: the clients send every frame, and vig decides what runs",
};

export async function runDemo({ seconds, html, json }: DemoFlags): Promise<void> {
  const say = json ? (): void => {} : console.log;
  // In a folder that does not exist, no profile store lies beside the config.
  const config = parseConfig(demoYaml, join(tmpdir(), crypto.randomUUID(), "demo.yaml"));
  const work: Work[] = [];
  const server = await startSim(simModelsOf(config), {
    transport: tunedTransport,
    onRun: ({ request, startMs, endMs }) => work.push({ label: request.id, startMs, endMs }),
  });
  for (const model of config.models) model.endpoint = config.backend.grpc_endpoint = server.address;

  say(`${styleText("bold", introduction(config))}\n${NOTE}\n`);
  const comparison = await runComparison(config, demoYaml, {
    seconds,
    onEnd(run) {
      run.trace.runs = runsOf(run, work.splice(0));
      say(`${styleText("bold", HEADINGS[run.trace.policy])}\n${timeline(run.trace, middle(seconds), CELLS)}\n`);
    },
  }).finally(() => server.kill());

  const traces = comparison.runs.map(({ trace }) => trace);
  const policies = traces.map(figuresOf);
  const findings = doubtsAbout(comparison);
  const outcome = verdict(policies[0], policies[1]);
  const { fromMs, toMs } = middle(seconds);
  say(`  ${timelineKey()}\n  Each timeline is the middle ${Math.round(toMs - fromMs)} ms of its run.\n`);
  say(`${styleText("bold", `Over the whole ${seconds} s`)}\n${await summary(config, policies)}\n`);
  for (const finding of findings) say(`${formatFinding(finding)}\n`);
  say("Stale is the share of time in which a consumer's newest result is older than its");
  say("max age. To try your own server: vig init --endpoint HOST:PORT, then vig bench.");
  if (json) printJson({ seconds, simulated: true, verdict: outcome, findings, policies });
  if (html) await writeFileAtomic(html, htmlReport({ title: "vig demo", note: NOTE, traces, verdict: outcome }));
  if (findings.some(({ status }) => status === "fail")) Deno.exitCode = 1;
}

type Work = Pick<SimRun, "startMs" | "endMs"> & { label: string };

function introduction({ models }: Config): string {
  const shares = models.flatMap(({ contract: { period_ms }, variants: [{ profile }] }) =>
    period_ms ? [profile!.p50_us / 1000 / period_ms] : []
  );
  const percent = Math.round(100 * shares.reduce((sum, share) => sum + share));
  return `${shares.length} camera streams ask for ${percent} % of one accelerator, and mapping wants more.`;
}

function middle(seconds: number): Span {
  const [centreMs, halfMs] = [seconds * 500, Math.min(CELLS * CELL_MS / 2, seconds * 500)];
  return { fromMs: centreMs - halfMs, toMs: centreMs + halfMs };
}

/** The accelerator runs in this process, so its clock is the load generator's. */
function runsOf({ trace: { streams, durationMs }, originMs }: LoadRun, work: Work[]): RunTrace[] {
  return work.flatMap(({ label, ...run }) => {
    const [startMs, endMs] = [run.startMs - originMs, run.endMs - originMs];
    const stream = streams.findIndex(({ source }) => source.label === label);
    const { deliveries, source: { maxAgeMs = Infinity } } = streams[stream];
    const result = deliveries.find(({ deliveredMs }) => deliveredMs >= endMs);
    if (startMs < 0 || endMs > durationMs || !result) return [];
    return [{ stream, startMs, endMs, obsolete: endMs > result.captureMs + maxAgeMs }];
  });
}

function summary({ models }: Config, policies: Figures[]): Promise<string> {
  const stale = (permille?: number): string =>
    permille === undefined ? "-" : styleText(permille < 10 ? "green" : "red", `${(permille / 10).toFixed(1)} %`);
  const rows = models.map(({ name, class: rank, contract: { max_age_ms } }, index) => [
    `  ${name}`,
    rank,
    max_age_ms ? `${max_age_ms} ms` : "-",
    ...policies.map(({ streams }) => stale(streams[index].stalePermille)),
    ...policies.map(({ streams }) => streams[index].resultsPerS.toFixed(1)),
  ]);
  const head = [
    "\n  stream",
    "\nclass",
    "\nmax age",
    "stale\ndirect",
    "stale\ngoverned",
    "results/s\ndirect",
    "results/s\ngoverned",
  ];
  return table(head, rows, (column) => column > 1);
}
