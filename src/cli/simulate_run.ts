/** The work of `vig simulate`. */
import { basename } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { loadConfig } from "../config/config.ts";
import { commandFor } from "../findings/command.ts";
import { formatFinding } from "../findings/format.ts";
import { noticeFinding } from "../findings/notices.ts";
import { printable } from "../findings/printable.ts";
import { storedEvidence } from "../identity/evidence.ts";
import { htmlReport } from "../sim/report.ts";
import { assumingEqualSignatures, sceneOf } from "../sim/scene.ts";
import { POLICY_NAMES, simulate } from "../sim/simulate.ts";
import { verdict } from "../sim/verdict.ts";
import { comparisonText } from "./comparison.ts";
import { printJson } from "./output.ts";
import type { SimulateFlags } from "./simulate.ts";

export async function runSimulation(flags: SimulateFlags): Promise<void> {
  const config = await loadConfig(flags.config);
  const scene = sceneOf(config, assumingEqualSignatures(await storedEvidence(config)), flags);
  const { spec: { slots }, unmeasured, seed } = scene;
  if (config.models.length === 0) throw new Error(`${flags.config} names no model, so there is nothing to simulate.`);
  const fix = `${commandFor(config, "profile")}, or write a profile with p50_us and p99_us into the config`;
  if (scene.sources.length === 0) throw new Error(`No model has a known runtime.\nFix: ${fix}`);

  const runs = POLICY_NAMES.map((policy) => simulate(scene, policy));
  const policies = runs.map(({ figures }) => figures);
  const governed = runs[POLICY_NAMES.indexOf("vig")];
  const outcome = verdict(policies[POLICY_NAMES.indexOf("keep-newest")], governed.figures);
  const findings = [
    ...unmeasured.map((model) => ({
      id: "profile",
      status: "warn" as const,
      model,
      message: "left out: its runtime is unknown",
      fix,
    })),
    ...governed.notices.filter(({ kind }) => kind === "no_room" || kind === "cost_corrected" || kind === "starved")
      .map((notice) => noticeFinding(config.models[notice.model], notice)),
  ];
  const note = `Simulated: ${flags.seconds} s on ${slots === 1 ? "1 slot" : `${slots} slots`}, seed ${seed}. ` +
    "Runtimes are drawn from the profiles; vig bench measures the real backend.";

  if (flags.html) {
    const title = `vig simulate: ${basename(config.path)}`;
    await writeFileAtomic(
      flags.html,
      htmlReport({ title, note, traces: runs.map(({ trace }) => trace), verdict: outcome }),
    );
  }
  if (flags.json) return printJson({ seconds: flags.seconds, seed, slots, verdict: outcome, findings, policies });
  const parts = [note, await comparisonText(policies), ...findings.map((finding) => formatFinding(finding))];
  console.log([...parts, printable(outcome.text)].join("\n\n"));
}
