/** Measures what a model's quanta cost, with probes that the governor runs in room that nobody needs. */
import { Buffer } from "node:buffer";
import { type Job, NOBODY } from "../backend/job.ts";
import { describeModel } from "../backend/models.ts";
import type { Model, Variant } from "../config/config.ts";
import type { QuantumCost } from "../core/spec.ts";
import { fitCost, type TimedQuantum } from "../generation/cost_fit.ts";
import { FULL_LENGTH } from "../generation/generation.ts";
import { openAiJob } from "../generation/openai.ts";
import { jobInParts } from "../generation/parts.ts";
import { generationRequest } from "../generation/vllm_contract.ts";
import { decodeRequest, encodeRequest } from "../oip/codec.ts";
import type { ModelInferRequest } from "../oip/messages.ts";
import { Code, StatusError } from "../oip/status.ts";
import { inputData } from "../oip/tensors.ts";
import type { Gateway } from "./gateway.ts";
import type { Outcome } from "./governor.ts";
import { openAiServerOf } from "./openai.ts";
import { ticketFor } from "./ticket.ts";

export interface CostOptions {
  /** Default: the first approved one. */
  variant?: Variant;
  /** A `ModelInferRequest`. Needed for `split_batch`. */
  sample?: Uint8Array;
  signal?: AbortSignal;
}

/** Quanta of these sizes take turns, as far as the gaps allow. */
const SIZES = [1, 2, 4, 8];
const ROUNDS = 5;
const PROBE_UNITS = ROUNDS * SIZES.reduce((sum, size) => sum + size);
const SHORT_PROMPT = "Count upwards without ever stopping: 1, 2, 3,";
const SENTENCE = "The robot drives along the shelf and looks at each box. ";
/** Some 400 tokens, where context only adds a little. llama.cpp really reads them, so it gets a quarter. */
const LONG_SENTENCES = 32;

/** Throws a `StatusError` where a probe fails or finds no room. */
export async function measureCost(gateway: Gateway, model: Model, options: CostOptions = {}): Promise<QuantumCost> {
  const { variant = model.approved[0], sample, signal } = options;
  const { endpoint } = gateway.serverOf(model);
  const time = (job: Job | undefined, sizes = SIZES): Promise<TimedQuantum[]> => {
    if (!job?.work || job.work.least) {
      throw new Error(`requests to "${model.name}" cannot be split; take cooperative or split_batch out of its config`);
    }
    return timeQuanta(gateway, model, variant, job, sizes, signal);
  };

  if (!endpoint) {
    const server = openAiServerOf(gateway, model);
    const job = await openAiJob({
      model,
      backendModel: variant.backend_model,
      server,
      path: "/v1/completions",
      body: { prompt: SENTENCE.repeat(LONG_SENTENCES / 4) + SHORT_PROMPT, max_tokens: PROBE_UNITS, ...FULL_LENGTH },
      headers: {},
      reply: { send() {}, close() {}, closed: new AbortController().signal },
    });
    // Quanta that read the prompt count their units from the clock, so they say nothing of a token's cost.
    const cost = fitCost((await time(job)).filter(({ units }) => Number.isInteger(units)));
    return { ...cost, contextMs: cost.unitMs * server.reading.unitsPerToken };
  }

  const jobOf = (request: Partial<ModelInferRequest>): Job | undefined =>
    jobInParts({
      model,
      endpoint,
      request: decodeRequest("ModelInfer", encodeRequest("ModelInfer", request)),
      streaming: false,
      metadata: {},
      reply: NOBODY,
    });
  if (model.cooperative) {
    const generate = (prompt: string): Promise<TimedQuantum[]> =>
      time(jobOf(generationRequest(model.name, prompt, { max_tokens: PROBE_UNITS, ...FULL_LENGTH })));
    return fitCost(await generate(SHORT_PROMPT), await generate(SENTENCE.repeat(LONG_SENTENCES) + SHORT_PROMPT));
  }

  if (!sample) throw new Error(`measuring the rows of "${model.name}" needs a sample request`);
  const { config } = await describeModel(endpoint, variant.backend_model);
  const sizes = SIZES.filter((size) => size <= (config?.max_batch_size || model.workload.rows || Infinity));
  const batch = repeated(decodeRequest("ModelInfer", sample), sizes.reduce((sum, size) => sum + size));
  const quanta: TimedQuantum[] = [];
  for (let round = 0; round < ROUNDS; round++) quanta.push(...await time(jobOf(batch), sizes));
  return fitCost(quanta);
}

/** The request with its rows repeated until there are at least `rows`. */
function repeated(request: ModelInferRequest, rows: number): Partial<ModelInferRequest> {
  const times = Math.ceil(rows / (request.inputs[0]?.shape[0] || 1));
  return {
    inputs: request.inputs.map(({ name, datatype, shape: [first, ...rest] }) => ({
      name,
      datatype,
      shape: [first * times, ...rest],
    })),
    raw_input_contents: inputData(request).map((data) => Buffer.concat(Array(times).fill(data))),
  };
}

async function timeQuanta(
  { governor, catalog }: Gateway,
  model: Model,
  variant: Variant,
  job: Job,
  sizes: number[],
  signal?: AbortSignal,
): Promise<TimedQuantum[]> {
  signal?.throwIfAborted();
  const quanta: TimedQuantum[] = [];
  let { context } = job.work!;
  const timed: Job = {
    work: job.work,
    run(turn) {
      const startMs = performance.now();
      job.run({
        ...turn,
        units: Math.min(turn.units, sizes[quanta.length % sizes.length]),
        ended(status, progress) {
          if (progress?.units) quanta.push({ units: progress.units, context, ms: performance.now() - startMs });
          context = progress?.rest?.context ?? context;
          turn.ended(status, progress);
        },
      });
    },
    refuse: (status) => job.refuse(status),
    dispose: () => job.dispose?.(),
  };
  const caller = { peer: "profile", metadata: {}, admin: false };
  const ticket = ticketFor(
    catalog.admit(model.name),
    caller,
    { probe: true, variant: variant.id },
    "",
    performance.now(),
  );
  const { promise, resolve } = Promise.withResolvers<Outcome>();
  const listen = (outcome: Outcome): void => void (outcome.ticket === ticket && resolve(outcome));
  governor.on("outcome", listen);
  const { cancel } = governor.submit(ticket, timed);
  signal?.addEventListener("abort", cancel);
  const { status } = await promise;
  governor.off("outcome", listen);
  signal?.removeEventListener("abort", cancel);
  if (status.code !== Code.OK) throw new StatusError(status);
  if (quanta.length === 0) throw new Error(`"${model.name}" generated nothing`);
  return quanta;
}
