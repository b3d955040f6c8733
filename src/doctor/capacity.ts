/** Whether the contracts fit, found by running the planner on the config's workload in virtual time. */
import { type Config, runsInParts } from "../config/config.ts";
import type { Knowledge } from "../config/core_spec.ts";
import { commandFor } from "../findings/command.ts";
import type { Finding } from "../findings/finding.ts";
import { remedies } from "./remedies.ts";
import { hertz, type Service, type Trial, Trials } from "./trial.ts";

/** `untilMs`, on the clock of `performance.now()`, is when the search for remedies must end. */
export function checkCapacity(config: Config, knowledge: Knowledge, untilMs: number): Finding[] {
  const trials = new Trials(knowledge, untilMs);
  const trial = trials.run(config);
  if (trial.services.length === 0) return unmeasuredFindings(config, trial);
  const { fixes, notes } = remedies(config, trial, trials);
  const troubled = trial.services.filter(({ problems }) => problems.length);
  const slots = trial.slots > 1 ? `${trial.slots} slots` : "one slot";
  const load = `the cameras ask for ${Math.round(trial.loadPercent)} % of ${slots}`;
  const summary = troubled.length ? "in simulation, not every contract holds" : "in simulation, every contract holds";
  return [
    {
      id: "capacity",
      status: troubled.length ? "warn" : "ok",
      message: [trial.loadPercent > 0 ? `${load}; ${summary}` : summary, ...notes].join("\n"),
      fix: troubled.length ? fixes.join("; or ") || "see each model below" : undefined,
    },
    ...trial.services.map((service) => serviceFinding(service, trial, fixes.length > 0)),
    ...unmeasuredFindings(config, trial),
  ];
}

function serviceFinding(service: Service, trial: Trial, helped: boolean): Finding {
  const { model, ratesHz, stalePermille, problems, broken, variants } = service;
  const { period_ms } = model.contract;
  const served = [
    `served at ${ratesHz.map(hertz).join(", ")}${period_ms ? ` of ${hertz(1000 / period_ms)}` : ""} Hz`,
    stalePermille !== undefined && `stale ${Math.round(stalePermille)} ‰ of the time`,
    model.approved.length > 1 && variants.map(([id, share]) => `${id} ${Math.round(100 * share)} %`).join(", "),
  ].filter(Boolean).join("; ");
  const about = { id: "capacity", model: model.name };
  if (problems.length === 0) return { ...about, status: "ok", message: served };
  return {
    ...about,
    status: broken && model.class === "protected" ? "fail" : "warn",
    message: `${problems.join("; ")}\n${served}`,
    fix: ownFix(service, trial) ?? `${helped ? "make a change listed above, " : ""}raise its class, or make it faster`,
  };
}

function ownFix(
  { model, p99Ms, ratesHz, broken }: Service,
  { services, marginPercent, loadPercent }: Trial,
): string | undefined {
  const { period_ms = 0, max_age_ms = Infinity, deadline_ms = Infinity } = model.contract;
  const safeMs = p99Ms * marginPercent / 100;
  const faster = "give it a faster variant";
  // A result must last until the next one, which is captured a period later and then has to run.
  const leastAgeMs = Math.ceil(Math.max(period_ms, period_ms && safeMs) + safeMs);
  if (broken && max_age_ms < leastAgeMs) return `even alone it needs max_age_ms: ${leastAgeMs}; set that, or ${faster}`;
  if (broken && deadline_ms < safeMs) {
    return `even alone it needs deadline_ms: ${Math.ceil(safeMs)}; set that, or ${faster}`;
  }
  if (!broken) return `set min_rate_hz: ${Math.floor(Math.min(...ratesHz))} if that is enough, or ${faster}`;
  const blocked = Math.max(...ratesHz) === 0 &&
    services.some(({ model: other }) =>
      other.class === "protected" && (loadPercent <= 100 || safeMs > (other.contract.period_ms ?? Infinity))
    );
  if (blocked && runsInParts(model)) {
    return "its smallest quantum finds no room: make that cheaper, or promise it time with min_runtime";
  }
  if (blocked) {
    return `its ${Math.ceil(safeMs)} ms fit no gap between protected frames: let it run in parts (split_batch or ` +
      `cooperative), ${faster}, or promise it time with min_runtime`;
  }
}

function unmeasuredFindings(config: Config, { unmeasured }: Trial): Finding[] {
  const limited = config.models.some(({ contract }) =>
    contract.period_ms ?? contract.max_age_ms ?? contract.deadline_ms
  );
  if (unmeasured.length === 0 || !limited) return [];
  const message = `whether the contracts fit is not known without a runtime for ${unmeasured.join(", ")}`;
  return [{ id: "capacity", status: "warn", message, fix: commandFor(config, "profile") }];
}
