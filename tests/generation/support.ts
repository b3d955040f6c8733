/** Runs jobs turn by turn without a governor, and a language model whose tokens are single bytes. */
import { Endpoint } from "../../src/backend/endpoint.ts";
import type { Job } from "../../src/backend/job.ts";
import { parseConfig } from "../../src/config/config.ts";
import type { Work } from "../../src/core/events.ts";
import type { Gateway } from "../../src/gateway/gateway.ts";
import { finalFlag } from "../../src/generation/oip_exchange.ts";
import { jobInParts } from "../../src/generation/parts.ts";
import { asOutputs, echoOf, inputValues, samplingOf } from "../../src/generation/vllm_contract.ts";
import { decodeRequest, decodeResponse, encodeRequest } from "../../src/oip/codec.ts";
import { collect } from "../../src/oip/framing.ts";
import type { ModelInferRequest, ModelInferResponse } from "../../src/oip/messages.ts";
import type { Status } from "../../src/oip/status.ts";
import { type DecoupledModel, type ServedModel, startOipServer } from "../../src/servers/oip_server.ts";
import { DEFAULT_TOKEN_COST, generativeModel } from "../../src/servers/sim_generation.ts";

export function modelOf(entry: object) {
  const config = { version: 1, backend: { grpc_endpoint: "127.0.0.1:1" }, models: { llm: entry } };
  return parseConfig(JSON.stringify(config), "vig.yaml").models[0];
}

/** Grants `sizes` in turn, as the core would. Returns the units that each turn did. */
export async function drive(job: Job, sizes: number[], backendModel = "main") {
  const turns: number[] = [];
  let work = job.work;
  do {
    const units = Math.max(work?.least ?? 1, Math.min(work?.units ?? 1, sizes[turns.length % sizes.length]));
    const progress = await new Promise<{ units: number; rest?: Work } | undefined>((resolve) =>
      job.run({
        backendModel,
        units,
        marks: () => ({ vig_variant: "v" }),
        failed() {},
        ended: (_, progress) => resolve(progress),
      })
    );
    turns.push(progress?.units ?? 0);
    work = progress?.rest;
  } while (work);
  job.dispose?.();
  return turns;
}

export async function serve(model: ServedModel | DecoupledModel) {
  const server = await startOipServer([model], { name: "test" });
  const endpoint = new Endpoint(server.address);

  /** What the client hears of `request` to a model with the config `entry`. */
  async function ask(entry: object, request: Partial<ModelInferRequest>, sizes: number[], streaming = false) {
    const responses: ModelInferResponse[] = [];
    const closes: Status[] = [];
    const take = (bytes: Uint8Array) =>
      responses.push(
        streaming
          ? decodeResponse("ModelStreamInfer", bytes).infer_response as ModelInferResponse
          : decodeResponse("ModelInfer", bytes),
      );
    const job = jobInParts({
      model: modelOf(entry),
      endpoint,
      request: decodeRequest("ModelInfer", encodeRequest("ModelInfer", request)),
      streaming,
      metadata: {},
      reply: { open() {}, message: (length) => collect(length, take), close: (status) => closes.push(status) },
    });
    const turns = job ? await drive(job, sizes) : [];
    if (job && closes.length !== 1) throw new Error(`the reply was closed ${closes.length} times`);
    return { job, turns, responses, status: closes[0] };
  }
  return { ...server, endpoint, ask, [Symbol.dispose]: () => (endpoint.close(), server.kill()) };
}

/** Goes on with `script.text` from wherever the prompt ends, a byte for each token, and then stops. */
export function reciter(script: { text: string; before?(call: number): unknown; reason?: string }) {
  const requests: ModelInferRequest[] = [];
  const model: DecoupledModel = {
    ...generativeModel("main", DEFAULT_TOKEN_COST, () => Promise.resolve()),
    async stream(request, send) {
      requests.push(request);
      await script.before?.(requests.length);
      const inputs = inputValues(request);
      const { max_tokens = 16, stop = [], include_stop_str_in_output } = samplingOf(request, inputs)!;
      const [all, prompt] = [script.text, String(inputs.text_input)].map((text) => new TextEncoder().encode(text));
      const decoder = new TextDecoder();
      let [text, sent, reason] = ["", 0, "None"];
      for (let tokens = 1; reason === "None"; tokens++) {
        const at = prompt.length + tokens - 1;
        text += decoder.decode(all.subarray(at, at + 1), { stream: true });
        const [hit] = ([stop].flat() as string[]).filter((stop) => text.includes(stop))
          .sort((a, b) => text.indexOf(a) - text.indexOf(b));
        if (hit && !include_stop_str_in_output) text = text.slice(0, text.indexOf(hit));
        reason = hit || at >= all.length ? "stop" : tokens === Number(max_tokens) ? script.reason ?? "length" : "None";
        if (reason === "None" && !inputs.stream) continue;
        const values = {
          text_output: echoOf(inputs) + text.slice(sent),
          finish_reason: reason,
          num_input_tokens: prompt.length,
          num_output_tokens: inputs.stream ? 1 : tokens,
        };
        sent = text.length;
        send({ ...asOutputs(values, request, inputs), parameters: finalFlag(reason !== "None") });
      }
    },
  };
  return { ...model, requests };
}

/** Keeps quanta to `sizes`, in turn, on an accelerator that is otherwise idle. Returns the units of each quantum. */
export function limitQuanta({ governor }: Gateway, sizes: number[]) {
  const quanta: number[] = [];
  const submit = governor.submit.bind(governor);
  governor.on("turn", ({ units }) => quanta.push(units ?? 0));
  governor.submit = (ticket, job) =>
    submit(ticket, {
      work: job.work,
      run: (turn) => job.run({ ...turn, units: Math.min(turn.units, sizes[quanta.length % sizes.length]) }),
      refuse: (status) => job.refuse(status),
      dispose: () => job.dispose?.(),
    });
  return quanta;
}
