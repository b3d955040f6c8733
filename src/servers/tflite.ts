/** An OIP server over TFLite. Each model has its own thread, and runs wholly on the GPU or not at all. */
import { median } from "../core/numbers.ts";
import { messageOf } from "../oip/status.ts";
import { type OipServer, startOipServer } from "./oip_server.ts";
import { type Libraries, openDelegate, openRuntime } from "./tflite_api.ts";
import type { ModelFacts } from "./tflite_interpreter.ts";
import { TfliteModel } from "./tflite_model.ts";
import { findModels } from "./tflite_repository.ts";
import { tunedTransport } from "./tuned_transport.ts";

export interface TfliteServer extends Pick<OipServer, "address" | "close"> {
  models: TfliteModel[];
}

export interface ModelCheck extends Partial<ModelFacts> {
  name: string;
  version: string;
  /** The median time of a run on inputs of zeros, without the network. */
  runMs?: number;
  /** Why the server would not start with this model. */
  refusal?: string;
}

/** Odd, so that it has a median, and enough that a cold first run does not move it. */
const CHECK_RUNS = 11;

export async function startTflite(repository: string, libraries: Libraries, listen?: string): Promise<TfliteServer> {
  checkLibraries(libraries);
  await using owned = new AsyncDisposableStack();
  const models: TfliteModel[] = [];
  for (const source of findModels(repository)) {
    try {
      const model = owned.adopt(await TfliteModel.load(source, libraries), (model) => model.close());
      requireWholeDelegation(model.facts, libraries);
      models.push(model);
    } catch (cause) {
      throw new Error(`cannot serve model "${source.name}": ${messageOf(cause)}`, { cause });
    }
  }
  // The name enters each profile's fingerprint, so that runtimes from the CPU are never taken for the GPU's.
  const name = `vig-tflite-${models[0].facts.tfliteVersion}-${libraries.delegate.toLowerCase()}`;
  const server = owned.adopt(
    await startOipServer(models, { name, listen, transport: tunedTransport }),
    (server) => server.close(),
  );
  const running = owned.move();
  return { address: server.address, models, close: () => running.disposeAsync() };
}

/** Loads and runs each model in turn. Unlike a start, it goes on after a model that is refused. */
export async function checkModels(repository: string, libraries: Libraries): Promise<ModelCheck[]> {
  checkLibraries(libraries);
  const checks: ModelCheck[] = [];
  for (const source of findModels(repository)) {
    const check: ModelCheck = { name: source.name, version: source.version };
    checks.push(check);
    let model: TfliteModel | undefined;
    try {
      model = await TfliteModel.load(source, libraries);
      Object.assign(check, model.facts);
      check.runMs = await medianRunMs(model);
      requireWholeDelegation(model.facts, libraries);
    } catch (error) {
      check.refusal = messageOf(error);
    }
    await model?.close();
  }
  return checks;
}

/** Before any model, so that a missing library is not blamed on the first of them. */
function checkLibraries(libraries: Libraries): void {
  openRuntime(libraries.library);
  openDelegate(libraries);
}

function requireWholeDelegation({ nodes, delegatedNodes }: ModelFacts, { delegate }: Libraries): void {
  if (delegate !== "GPU" || delegatedNodes === nodes) return;
  throw new Error(
    `the GPU delegate takes only ${delegatedNodes} of its ${nodes} nodes, and the rest would run on the CPU.\n` +
      "Fix: export the model with operations that the delegate supports, or pass --cpu.",
  );
}

async function medianRunMs(model: TfliteModel): Promise<number> {
  const timesMs = new Float64Array(CHECK_RUNS);
  for (const index of timesMs.keys()) {
    const startMs = performance.now();
    await model.run([]);
    timesMs[index] = performance.now() - startMs;
  }
  return median(timesMs);
}
