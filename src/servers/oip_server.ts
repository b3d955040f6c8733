/** An OIP server over gRPC, around models that only have to compute. */
import * as grpc from "@grpc/grpc-js";
import { Buffer } from "node:buffer";
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { promisify } from "node:util";
import project from "../../deno.json" with { type: "json" };
import { joinAddress, splitAddress } from "../oip/address.ts";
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
import { Code, invalid, MAX_MESSAGE_BYTES, messageOf, StatusError, statusOf } from "../oip/status.ts";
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

export interface ServerOptions {
  /** In `ServerMetadata`. */
  name: string;
  /** Default: a free port on loopback. */
  listen?: string;
  /** Default: all that this server has. */
  extensions?: string[];
}

export interface OipServer {
  /** `HOST:PORT`, with the port that was bound. */
  address: string;
  /** Answers the calls in flight first. */
  close(): Promise<void>;
  /** Drops every connection at once. */
  kill(): void;
}

/** `staged_commit` promises the gateway that an incomplete message never runs, and that a reset withdraws it. */
const EXTENSIONS = ["statistics", "model_configuration", "staged_commit"];

/** Lets frames of several megabytes through without waiting for window updates. */
export const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
  "grpc.max_send_message_length": MAX_MESSAGE_BYTES,
  "grpc-node.flow_control_window": 16 * 2 ** 20,
  "grpc.enable_channelz": 0,
};

/** grpc-js wants a `Buffer`. This one shares the memory. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

export async function startOipServer(
  models: (ServedModel | DecoupledModel)[],
  options: ServerOptions,
): Promise<OipServer> {
  const { name, listen = "127.0.0.1:0", extensions = EXTENSIONS } = options;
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

  const server = new grpc.Server(CHANNEL_OPTIONS);
  unary(server, "Check", () => ({ status: "SERVING" as const }));
  unary(server, "ServerLive", () => ({ live: true }));
  unary(server, "ServerReady", () => ({ ready: true }));
  unary(server, "ServerMetadata", () => ({ name, version: project.version, extensions }));
  unary(server, "RepositoryIndex", () => ({
    models: [...hosted].map(([name, { version }]) => ({ name, version, state: "READY", reason: "" })),
  }));
  unary(server, "ModelReady", ({ name, version }) => ({ ready: lookUp(name, version) !== undefined }));
  unary(server, "ModelMetadata", ({ name, version }) => {
    const { model: { platform, inputs, outputs }, version: served } = find(name, version);
    return { name, versions: [served], platform, inputs, outputs };
  });
  if (extensions.includes("model_configuration")) {
    unary(server, "ModelConfig", ({ name, version }) => {
      const { model } = find(name, version);
      const model_transaction_policy = { decoupled: "stream" in model };
      return { config: { name, platform: model.platform, model_transaction_policy, ...model.config } as ModelConfig };
    });
  }
  if (extensions.includes("statistics")) {
    unary(server, "ModelStatistics", ({ name, version }) => ({
      model_stats: (name ? [find(name, version)] : [...hosted.values()]).map((model) => model.statistics()),
    }));
  }
  unary(server, "ModelInfer", (request) => find(request.model_name, request.model_version).infer(request));
  inferStream(server, (request, send) => find(request.model_name, request.model_version).stream(request, send));

  return await listenOn(listen, server);
}

/** Under Deno, grpc-js never closes the sockets of a listener of its own when it is forced to stop. */
async function listenOn(address: string, server: grpc.Server): Promise<OipServer> {
  const { host, port } = splitAddress(address);
  const injector = server.createConnectionInjector(grpc.ServerCredentials.createInsecure());
  const sockets = new Set<Socket>();
  const listener = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.once("close", () => sockets.delete(socket)));
    injector.injectConnection(socket);
  });
  await once(listener.listen(port, host), "listening").catch((cause: unknown) => {
    throw new Error(`cannot listen on ${address}: ${messageOf(cause)}`, { cause });
  });
  const kill = (): void => {
    listener.close();
    for (const socket of sockets) socket.destroy();
    server.forceShutdown();
  };
  return {
    address: joinAddress(host, (listener.address() as AddressInfo).port),
    close: () => {
      listener.close();
      return promisify(server.tryShutdown).call(server).finally(kill);
    },
    kill,
  };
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

function unary<R extends Rpc>(server: grpc.Server, rpc: R, handle: (request: RequestOf<R>) => Answer<R>): void {
  const handler: grpc.handleUnaryCall<Uint8Array, Uint8Array> = async (call, callback) => {
    try {
      callback(null, encodeResponse(rpc, await handle(decode(rpc, call.request))));
    } catch (error) {
      const { code, message } = statusOf(error);
      callback({ code, details: message });
    }
  };
  server.register(pathOf(rpc), handler, asBuffer, asBuffer, "unary");
}

/** As in Triton, requests on one stream run side by side, and an error leaves the stream open. */
function inferStream(server: grpc.Server, stream: DecoupledModel["stream"]): void {
  const rpc = "ModelStreamInfer";
  const handler: grpc.handleBidiStreamingCall<Uint8Array, Uint8Array> = (call) => {
    // The open requests, and the client's half of the stream.
    let open = 1;
    const release = (): void => {
      if (--open === 0) call.end();
    };
    call.on("end", release).on("data", async (bytes: Uint8Array) => {
      open++;
      let id = "";
      try {
        const request = decode(rpc, bytes);
        id = request.id;
        await stream(request, (infer_response) => call.write(encodeResponse(rpc, { infer_response })));
      } catch (error) {
        call.write(encodeResponse(rpc, { error_message: messageOf(error), infer_response: { id } }));
      }
      release();
    });
  };
  server.register(pathOf(rpc), handler, asBuffer, asBuffer, "bidi");
}
