/** Checks of a config that loads, but cannot mean what its author wanted. */
import type { Config, Model } from "../config/config.ts";
import { qualityOf } from "../config/core_spec.ts";
import type { Finding } from "../findings/finding.ts";
import { messageOf } from "../oip/status.ts";

export function checkConfig({ path, backend, models }: Config): Finding[] {
  return [
    {
      id: "config",
      status: "ok",
      message: `${path} is valid, with ${models.length} model${models.length === 1 ? "" : "s"}`,
    },
    ...Object.entries(backend.security).flatMap(([key, file]) => unreadable(key, file)),
    ...models.flatMap((model) =>
      [...contractProblems(model)].map(([message, fix]): Finding => ({
        id: "contract",
        status: "warn",
        model: model.name,
        message,
        fix,
      }))
    ),
  ];
}

function unreadable(key: string, file: string): Finding[] {
  try {
    Deno.readFileSync(file);
    return [];
  } catch (error) {
    const fix = `correct backend.security.${key}, or let this user read the file`;
    return [{ id: "security", status: "fail", message: `${key} cannot be read: ${messageOf(error)}`, fix }];
  }
}

function* contractProblems(model: Model): Generator<[message: string, fix: string]> {
  const { period_ms, deadline_ms, max_age_ms, min_rate_hz = 0, min_quality } = model.contract;
  const { policy } = model.queue;
  if (model.class === "protected" && max_age_ms === undefined && deadline_ms === undefined) {
    yield [
      "is protected, but its contract names no limit to protect",
      "set contract.max_age_ms or contract.deadline_ms",
    ];
  }
  if (policy === "latest" && period_ms === undefined) {
    yield [
      "has no period_ms, so its load cannot be worked out ahead, nor two cameras on one connection told apart",
      "set contract.period_ms",
    ];
  }
  if (policy === "never_drop" && period_ms !== undefined && max_age_ms !== undefined) {
    yield [
      "has a camera's contract under policy never_drop, so under overload old frames queue up and still run",
      "set queue.policy to latest",
    ];
  }
  if (deadline_ms !== undefined && max_age_ms !== undefined && deadline_ms > max_age_ms) {
    yield [
      `may meet its ${deadline_ms} ms deadline with a result that expired at ${max_age_ms} ms`,
      "lower deadline_ms",
    ];
  }
  if (period_ms !== undefined && min_rate_hz > Math.ceil(1000 / period_ms)) {
    const rate = (1000 / period_ms).toFixed(1);
    yield [`asks for at least ${min_rate_hz} Hz of a stream that has ${rate} Hz`, "lower min_rate_hz"];
  }
  if (model.approved.every((variant) => qualityOf(model, variant) < min_quality)) {
    yield [`has no approved variant of min_quality ${min_quality}`, "lower min_quality, or approve a better variant"];
  }
}
