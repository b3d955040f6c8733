/** The protocol's calls on encoded messages, around models that only have to compute. It knows no transport. */
import project from "../../deno.json" with { type: "json" };
import { decodeRequest, encodeResponse, pathOf } from "../oip/codec.ts";
import type {
  ModelConfig,
  ModelInferRequest,
  ModelInferResponse,
  ModelStatistics,
  RequestOf,
  ResponseOf,
  Rpc,
  TensorMetadata,
} from "../oip/messages.ts";
import { Code, invalid, messageOf, StatusError } from "../oip/status.ts";
import { checkSize, inputData, inSharedMemory } from "../oip/tensors.ts";

/** A tensor with its raw data. */
export interface Tensor extends TensorMetadata {
  data: Uint8Array;
}

export interface ServedModel {
  name: string;
  /** Default `1`. */
  version?: string;
  platform: string;
  inputs: TensorMetadata[];
  outputs: TensorMetadata[];
  /** What `ModelConfig` reports beyond the name and the platform. */
  config?: Partial<ModelConfig>;
  /**
   * Each input's data fits its shape; whether the inputs suit the model is for the model to check.
   * A thrown `StatusError` reaches the client as it is. A client that hangs up does not stop the work.
   */
  infer(inputs: Tensor[], request: ModelInferRequest): Promise<Tensor[]>;
}

/** Answers a request with any number of responses, and therefore only on a stream. */
export interface DecoupledModel extends Omit<ServedModel, "infer"> {
  /** Marks the last response itself. */
  stream(request: ModelInferRequest, send: (response: Response) => void): Promise<void>;
}

type Response = Partial<ModelInferResponse>;

export interface ServiceOptions {
  /** In `ServerMetadata`. */
  name: string;
  /** Default: all that this server has. */
  extensions?: string[];
}

export interface Method {
  /** Takes any number of requests in one call. As in Triton they run side by side, and an error leaves it open. */
  streaming: boolean;
  /** Resolves once `request` is no longer needed. A rejection ends the call. */
  answer(request: Uint8Array, send: (response: Uint8Array) => void): Promise<void>;
}

/** By HTTP/2 path. */
export type Service = Map<string, Method>;

/** `staged_commit` promises the gateway that an incomplete message never runs, and that a reset withdraws it. */
const EXTENSIONS = ["statistics", "model_configuration", "staged_commit"];

export function oipService(models: (ServedModel | DecoupledModel)[], options: ServiceOptions): Service {
  const { name, extensions = EXTENSIONS } = options;
  const hosted = new Map(models.map((model) => [model.name, new HostedModel(model)]));
  const lookUp = (name: string, version: string): HostedModel | undefined =>
    version === "" || version === hosted.get(name)?.version ? hosted.get(name) : undefined;
  const find = (name: string, version: string): HostedModel => {
    const model = lookUp(name, version);
    if (model) return model;
    throw new StatusError({
      code: Code.NOT_FOUND,
      message: `unknown model "${name}"${version && ` version ${version}`}`,
    });
  };

  const service: Service = new Map();
  unary(service, "Check", () => ({ status: "SERVING" as const }));
  unary(service, "ServerLive", () => ({ live: true }));
  unary(service, "ServerReady", () => ({ ready: true }));
  unary(service, "ServerMetadata", () => ({ name, version: project.version, extensions }));
  unary(service, "RepositoryIndex", () => ({
    models: [...hosted].map(([name, { version }]) => ({ name, version, state: "READY", reason: "" })),
  }));
  unary(service, "ModelReady", ({ name, version }) => ({ ready: lookUp(name, version) !== undefined }));
  unary(service, "ModelMetadata", ({ name, version }) => {
    const { model: { platform, inputs, outputs }, version: served } = find(name, version);
    return { name, versions: [served], platform, inputs, outputs };
  });
  if (extensions.includes("model_configuration")) {
    unary(service, "ModelConfig", ({ name, version }) => {
      const { model } = find(name, version);
      const model_transaction_policy = { decoupled: "stream" in model };
      return { config: { name, platform: model.platform, model_transaction_policy, ...model.config } as ModelConfig };
    });
  }
  if (extensions.includes("statistics")) {
    unary(service, "ModelStatistics", ({ name, version }) => ({
      model_stats: (name ? [find(name, version)] : [...hosted.values()]).map((model) => model.statistics()),
    }));
  }
  unary(service, "ModelInfer", (request) => find(request.model_name, request.model_version).infer(request));
  inferStream(service, (request, send) => find(request.model_name, request.model_version).stream(request, send));
  return service;
}

class HostedModel {
  readonly #success = { count: 0, ns: 0 };
  readonly #fail = { count: 0, ns: 0 };
  #lastUnixMs = 0;

  constructor(readonly model: ServedModel | DecoupledModel) {}

  get version(): string {
    return this.model.version ?? "1";
  }

  infer(request: ModelInferRequest): Promise<Response> {
    const { model } = this;
    if ("stream" in model) {
      throw new StatusError({ code: Code.UNIMPLEMENTED, message: `model "${model.name}" is decoupled; use a stream` });
    }
    return this.#counted(async () => {
      const data = inputData(request);
      const inputs = request.inputs.map((input, index): Tensor => {
        if (!inSharedMemory(input)) checkSize(input, data[index]);
        return { name: input.name, datatype: input.datatype, shape: input.shape, data: data[index] };
      });
      const outputs = requested(await model.infer(inputs, request), request);
      return this.#answer(request, {
        outputs: outputs.map(({ name, datatype, shape }) => ({ name, datatype, shape })),
        raw_output_contents: outputs.map((output) => output.data),
      });
    });
  }

  async stream(request: ModelInferRequest, send: (response: Response) => void): Promise<void> {
    const { model } = this;
    if ("stream" in model) {
      await this.#counted(() => model.stream(request, (part) => send(this.#answer(request, part))));
    } else send(await this.infer(request));
  }

  #answer({ id }: ModelInferRequest, response: Response): Response {
    return { model_name: this.model.name, model_version: this.version, id, ...response };
  }

  async #counted<T>(work: () => Promise<T>): Promise<T> {
    const startMs = performance.now();
    let tally = this.#fail;
    try {
      const result = await work();
      tally = this.#success;
      return result;
    } finally {
      tally.count++;
      tally.ns += Math.round((performance.now() - startMs) * 1e6);
      this.#lastUnixMs = Date.now();
    }
  }

  statistics(): ModelStatistics {
    return {
      name: this.model.name,
      version: this.version,
      last_inference: this.#lastUnixMs,
      inference_count: this.#success.count,
      execution_count: this.#success.count,
      inference_stats: { success: this.#success, fail: this.#fail },
    };
  }
}

function requested(outputs: Tensor[], request: ModelInferRequest): Tensor[] {
  if (request.outputs.length === 0) return outputs;
  return request.outputs.map(({ name }) => {
    const output = outputs.find((output) => output.name === name);
    if (!output) throw invalid(`model "${request.model_name}" has no output "${name}"`);
    return output;
  });
}

function decode<R extends Rpc>(rpc: R, bytes: Uint8Array): RequestOf<R> {
  try {
    return decodeRequest(rpc, bytes);
  } catch (error) {
    throw invalid(`malformed message: ${messageOf(error)}`);
  }
}

type Answer<R extends Rpc> = Partial<ResponseOf<R>> | Promise<Partial<ResponseOf<R>>>;

function unary<R extends Rpc>(service: Service, rpc: R, handle: (request: RequestOf<R>) => Answer<R>): void {
  const answer: Method["answer"] = async (bytes, send) => send(encodeResponse(rpc, await handle(decode(rpc, bytes))));
  service.set(pathOf(rpc), { streaming: false, answer });
}

function inferStream(service: Service, stream: DecoupledModel["stream"]): void {
  const rpc = "ModelStreamInfer";
  const answer: Method["answer"] = async (bytes, send) => {
    let id = "";
    try {
      const request = decode(rpc, bytes);
      id = request.id;
      await stream(request, (infer_response) => send(encodeResponse(rpc, { infer_response })));
    } catch (error) {
      send(encodeResponse(rpc, { error_message: messageOf(error), infer_response: { id } }));
    }
  };
  service.set(pathOf(rpc), { streaming: true, answer });
}
