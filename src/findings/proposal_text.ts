/** A proposal as a person reads it. */
import { stringify } from "yaml";
import { duration } from "./duration.ts";
import { printable } from "./printable.ts";
import { POLICIES, type Proposal, type ProposedModel, tidy } from "./proposal.ts";

/** YAML that can be merged into a config, with the evidence in comments. */
export function proposalText({ needs_calibration, models: proposal }: Proposal): string {
  if (proposal.length === 0) return "# Nothing to propose: too few requests came through vig. Point the clients at it.";
  const protects = proposal.some(({ entry, observed }) => entry && entry.class !== observed.class);
  return [
    "# Contracts for the traffic that vig saw. Merge them into the config, then run vig doctor.",
    "# Traffic cannot tell what may be dropped: check each policy and max_age_ms.",
    ...protects ? ["# Nor can it tell what matters most: protecting the fastest camera is a guess."] : [],
    "# Without vig, direct sends every frame, and keep-newest has one call open at a time.",
    ...needs_calibration
      ? [
        "# The backend seems to run models side by side, but slots is 1. So trust the measured",
        "# stale time over the simulated gain, and run vig calibrate before you serve.",
      ]
      : [],
    "models:",
    ...proposal.flatMap(modelLines).map((line) => `  ${line}`),
  ].join("\n");
}

function modelLines({ observed, entry, simulated }: ProposedModel): string[] {
  const { name, pattern, streams, period_ms, p50_ms, p99_ms, requests, stale_permille } = observed;
  const rate = `${tidy(1000 / period_ms)} Hz`;
  const traffic = {
    periodic: `${streams} stream${streams === 1 ? "" : "s"} at ${rate}`,
    closed_loop: `${streams} client${streams === 1 ? "" : "s"} sending as answered, ${rate} in all`,
    irregular: `no steady period, ${rate} on average`,
  }[pattern];
  const each = (figure: (policy: string) => string): string =>
    POLICIES.map((policy) => `${policy} ${figure(policy)}`).join(", ");
  const evidence = [
    `${printable(name)}: ${requests} requests, ${traffic}; runs ${duration(p50_ms)} (p99 ${duration(p99_ms)})`,
    !observed.measured_alone && "it never ran alone, so that runtime is rough; vig profile measures it",
    entry && stale_permille !== undefined && `stale time as measured: ${Math.round(stale_permille)} ‰`,
    entry && `stale time simulated: ${each((policy) => `${Math.round(simulated[policy].stale_permille!)} ‰`)}`,
    `results a second simulated: ${each((policy) => simulated[policy].results_hz.toFixed(1))}`,
    !entry && "no change proposed: its requests are served in order",
  ];
  const yaml = entry ? stringify({ [name]: entry }).trimEnd().split("\n").map(printable) : [];
  return [...evidence.filter(Boolean).map((line) => `# ${line}`), ...yaml];
}
