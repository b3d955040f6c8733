/** Checks of the servers and of the models on them. */
import { Endpoint } from "../backend/endpoint.ts";
import { type Config, isOpenAiStyle } from "../config/config.ts";
import { suggestion } from "../config/yaml_file.ts";
import type { Finding } from "../findings/finding.ts";
import { type Servers, survey } from "../gateway/profiles_survey.ts";
import { type Described, type Environment, type Target, targetsOf } from "../identity/environment.ts";

/** Every call starts at once and gets this long, which leaves a slow board time to answer within 5 s in all. */
const TIMEOUT_MS = 2500;

/** Also records in `environment` what the servers say. */
export async function checkBackend(environment: Environment): Promise<Finding[]> {
  const { config } = environment;
  const targets = targetsOf(config.models);
  const addresses = new Set([config.backend.grpc_endpoint, ...config.models.map(({ endpoint }) => endpoint)]);
  const endpoints = new Map([...addresses].filter((a) => !isOpenAiStyle(a)).map((a) => [a, new Endpoint(a)]));
  try {
    const [servers, listed, ready] = await Promise.all([
      survey(environment, targets, { endpointOf: (address) => endpoints.get(address)!, timeoutMs: TIMEOUT_MS }),
      readyModels(endpoints.get(config.backend.grpc_endpoint)!),
      Promise.all(
        targets.map(({ model, variant }) =>
          endpoints.get(model.endpoint)?.call("ModelReady", { name: variant.backend_model }, { timeoutMs: TIMEOUT_MS })
            .then(({ ready }) => ready, () => false) ?? true
        ),
      ),
    ]);
    return [
      ...serverFindings(config, servers),
      ...targets.flatMap((target, index) =>
        servers.get(target.model.endpoint)?.server ? modelFindings(environment, target, ready[index], listed) : []
      ),
      ...unnamedFindings(targets, listed),
    ];
  } finally {
    endpoints.forEach((endpoint) => endpoint.close());
  }
}

/** None where the server has neither a repository index nor statistics. */
export async function readyModels(endpoint: Endpoint): Promise<string[]> {
  const options = { timeoutMs: TIMEOUT_MS };
  const [indexed, counted] = await Promise.all([
    endpoint.call("RepositoryIndex", { ready: true }, options).then(({ models }) => models, () => undefined),
    endpoint.call("ModelStatistics", {}, options).then(({ model_stats }) => model_stats, () => undefined),
  ]);
  return [...new Set((indexed ?? counted ?? []).map(({ name }) => name))].sort();
}

function* serverFindings({ backend }: Config, servers: Servers): Generator<Finding> {
  for (const [address, { server, error }] of servers) {
    const main = address === backend.grpc_endpoint;
    if (error) {
      const fix = error.reason === "backend_timeout"
        ? "the server hangs or is still loading: look at its log, and restart it if it stays so"
        : `start the server, or correct ${
          main ? "backend.grpc_endpoint (the gRPC port, 8001 on Triton)" : "backend_endpoint"
        }`;
      yield { id: "backend", status: "fail", message: `${address} does not answer: ${error.message}`, fix };
    } else if (main && backend.type === "triton" && server.name !== "triton") {
      const message = `backend.type is triton, but ${address} calls itself "${server.name}"`;
      yield { id: "backend", status: "warn", message, fix: "remove backend.type, and vig detects it" };
    } else {
      yield { id: "backend", status: "ok", message: `${[server.name, server.version].join(" ").trim()} at ${address}` };
    }
  }
}

function modelFindings(environment: Environment, target: Target, ready: boolean, listed: string[]): Finding[] {
  const { model, variant } = target;
  const { described, error } = environment.sighting(target);
  const subject = { id: "model", model: model.name, variant: variant.id };
  const status = model.approved.includes(variant) ? "fail" : "warn";
  const name = `"${variant.backend_model}"`;
  if (!described) {
    const elsewhere = model.endpoint !== environment.config.backend.grpc_endpoint;
    const message = `the backend does not serve ${name}: ${error?.message}`;
    const fix = `load it, or correct backend_model${elsewhere ? "" : suggestion(variant.backend_model, listed)}`;
    return [{ ...subject, status, message, fix }];
  }
  if (!ready) return [{ ...subject, status, message: `${name} is not ready`, fix: "see the server's log for why" }];
  const found = [...mismatches(target, described)].map((finding) => ({ ...subject, ...finding }));
  return found.length ? found : [{ ...subject, status: "ok", message: `${name} is ready` }];
}

function* mismatches({ model }: Target, { metadata, config, ...is }: Described): Generator<Omit<Finding, "id">> {
  if (is.stateful && model.queue.policy === "latest") {
    const message = "keeps state between requests, so policy latest cannot skip any of them";
    yield { status: "warn", message, fix: "use policy fifo or never_drop" };
  }
  for (const key of ["stateful", "decoupled"] as const) {
    if (is[key] && model[key] === false) {
      yield { status: "warn", message: `is ${key} on the backend, but not in the config`, fix: `remove ${key}: false` };
    }
  }
  const fixed = metadata.inputs.find(({ shape }) => shape[0] !== -1);
  if (model.split_batch && fixed) {
    const message = `split_batch is set, but input "${fixed.name}" has no first dimension of any size`;
    yield { status: "warn", message, fix: "let the model take batches, or remove split_batch" };
  }
  const delayUs = config?.dynamic_batching?.max_queue_delay_microseconds ?? 0;
  if (delayUs >= 1000) {
    const message = `its dynamic batcher holds each request up to ${delayUs / 1000} ms for others that vig keeps back`;
    yield { status: "warn", message, fix: "remove max_queue_delay_microseconds from its config.pbtxt" };
  }
}

function unnamedFindings(targets: Target[], listed: string[]): Finding[] {
  const unnamed = listed.filter((name) => !targets.some(({ variant }) => variant.backend_model === name));
  if (unnamed.length === 0) return [];
  const message = `the backend also serves ${unnamed.join(", ")}; calls to these run as class normal, in order`;
  return [{ id: "unnamed_models", status: "ok", message }];
}
