/** What to change when contracts do not fit. A promise that something would hold comes from a simulation of it. */
import type { Config, Model } from "../config/config.ts";
import { hertz, type Service, type Trial, type Trials } from "./trial.ts";

/** Rates are proposed for this load, which leaves room for jitter and for hand-offs. */
const ROOMY_PERCENT = 90;
/** The limits of the models that do not hold are tried at these multiples. */
const LOOSENINGS = [1.5, 2, 3, 5];
/** A smaller rise in a rate is within the noise of a short simulation. */
const NOTABLE_GAIN = 1.15;

export interface Remedies {
  /** Alternatives, where a contract does not hold. */
  fixes: string[];
  /** What could be gained, where nothing needs fixing. */
  notes: string[];
}

type Contract = Model["contract"];

export function remedies(config: Config, trial: Trial, trials: Trials): Remedies {
  const [gain, rates] = [thinning(config, trial, trials), slowing(trial)];
  if (trial.services.every(({ problems }) => problems.length === 0)) {
    const notes = [gain && `to serve others more often, ${gain}`, rates && `to skip no frames, ${rates}`];
    return { fixes: [], notes: notes.filter((note) => note !== undefined) };
  }
  const fixes = [gain, loosening(config, trial, trials), rates].filter((fix) => fix !== undefined);
  return { fixes, notes: [] };
}

function withContracts(config: Config, changes: Map<string, Partial<Contract>>): Config {
  const models = config.models.map((model) => ({
    ...model,
    contract: { ...model.contract, ...changes.get(model.name) },
  }));
  return { ...config, models };
}

function settings(changes: Map<string, Partial<Contract>>): string {
  return [...changes].map(([name, contract]) =>
    `${Object.entries(contract).map(([key, value]) => `${key}: ${value}`).join(", ")} on ${name}`
  ).join(" and ");
}

/** Lets each protected camera skip the frames that its max age does not need. */
function thinning(config: Config, { services, marginPercent }: Trial, trials: Trials): string | undefined {
  const changes = new Map<string, Partial<Contract>>();
  for (const { model: { name, contract, queue, ...model }, p99Ms } of services) {
    const { period_ms, max_age_ms, min_rate_hz = Infinity } = contract;
    if (model.class !== "protected" || queue.policy !== "latest" || !period_ms || !max_age_ms) continue;
    const stride = Math.floor((max_age_ms - p99Ms * marginPercent / 100) / period_ms);
    const rateHz = Math.floor(10_000 / (period_ms * stride)) / 10;
    if (stride > 1 && rateHz < min_rate_hz) changes.set(name, { min_rate_hz: rateHz });
  }
  const wanting = services.some((service) => service.model.class !== "protected" && wantsMore(service));
  const after = changes.size && wanting ? trials.whatIf(withContracts(config, changes))?.services : undefined;
  if (!after || after.some(({ broken }, index) => broken && !services[index].broken)) return undefined;
  const gains = after.flatMap((service, index) => gainOf(services[index], service) ?? []);
  return gains.length ? `set ${settings(changes)}: ${gains.join(", ")}` : undefined;
}

function wantsMore({ model: { contract: { period_ms } }, ratesHz, broken }: Service): boolean {
  return broken || !period_ms || Math.min(...ratesHz) * NOTABLE_GAIN < 1000 / period_ms;
}

function gainOf(before: Service, after: Service): string | undefined {
  const [from, to] = [before, after].map(({ ratesHz }) => Math.min(...ratesHz));
  if (after.model.class === "protected" || (to <= from * NOTABLE_GAIN && after.broken >= before.broken)) {
    return undefined;
  }
  const stale = before.broken && before.stalePermille !== undefined
    ? ` and from ${Math.round(before.stalePermille)} to ${Math.round(after.stalePermille!)} ‰ stale`
    : "";
  return `${after.model.name} goes from ${hertz(from)} to ${hertz(to)} Hz${stale}`;
}

function loosening(config: Config, { services }: Trial, trials: Trials): string | undefined {
  const limited = services.filter(({ broken, model: { contract } }) =>
    broken && (contract.max_age_ms ?? contract.deadline_ms)
  );
  for (const factor of limited.length ? LOOSENINGS : []) {
    const changes = new Map(limited.map(({ model: { name, contract } }) => {
      const keys = (["max_age_ms", "deadline_ms"] as const).filter((key) => contract[key] !== undefined);
      return [name, Object.fromEntries(keys.map((key) => [key, Math.ceil(contract[key]! * factor)]))];
    }));
    const after = trials.whatIf(withContracts(config, changes));
    if (after?.services.every(({ broken }) => !broken)) {
      return `set ${settings(changes)}, with which none is stale or late`;
    }
  }
}

function slowing({ services, loadPercent }: Trial): string | undefined {
  if (loadPercent <= 100) return undefined;
  const rates = services.flatMap(({ model: { name, contract: { period_ms } } }) =>
    period_ms ? [`${name} at ${hertz(1000 / period_ms * ROOMY_PERCENT / loadPercent)} Hz`] : []
  );
  return `run ${rates.join(", ")}, where every frame fits in ${ROOMY_PERCENT} % load`;
}
