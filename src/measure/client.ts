/** An OIP client on stock grpc-js with a connection of its own, as each node of a robot has. */
import * as grpc from "@grpc/grpc-js";
import { decodeResponse, encodeRequest, pathOf } from "../oip/codec.ts";
import type { ModelInferRequest, ModelInferResponse, RequestOf, ResponseOf, Rpc } from "../oip/messages.ts";
import { type Reason, StatusError } from "../oip/status.ts";
import { asBuffer, CHANNEL_OPTIONS } from "../servers/grpc_js.ts";

export interface ClientOptions {
  /** Default: plain text. */
  credentials?: grpc.ChannelCredentials;
  /** Sent as a bearer token. */
  token?: string;
}

export interface CallOptions {
  /** Default: none. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

export class Client {
  readonly #grpc: grpc.Client;
  readonly #metadata = new grpc.Metadata();

  constructor(
    readonly address: string,
    { credentials = grpc.credentials.createInsecure(), token }: ClientOptions = {},
  ) {
    this.#grpc = new grpc.Client(address, credentials, {
      ...CHANNEL_OPTIONS,
      "grpc.use_local_subchannel_pool": 1,
      // A retry would hide a failure from the measurement, and a proxy would be measured along.
      "grpc.enable_retries": 0,
      "grpc.enable_http_proxy": 0,
    });
    if (token) this.#metadata.set("authorization", `Bearer ${token}`);
  }

  /** Throws a `StatusError`, whose `reason` is set where a governor refused the call. */
  async call<R extends Rpc>(rpc: R, request: Partial<RequestOf<R>>, options?: CallOptions): Promise<ResponseOf<R>> {
    return decodeResponse(rpc, await this.send(rpc, encodeRequest(rpc, request), options));
  }

  infer(request: Partial<ModelInferRequest>, options?: CallOptions): Promise<ModelInferResponse> {
    return this.call("ModelInfer", request, options);
  }

  /** `call` on encoded messages, which keeps encoding out of a timing. */
  send(rpc: Rpc, request: Uint8Array, { timeoutMs = Infinity, signal }: CallOptions = {}): Promise<Uint8Array> {
    return new Promise((resolve, reject) => {
      const cancel = (): void => call.cancel();
      const call = this.#grpc.makeUnaryRequest<Uint8Array, Uint8Array>(
        pathOf(rpc),
        asBuffer,
        asBuffer,
        request,
        this.#metadata.clone(),
        { deadline: Date.now() + timeoutMs },
        (error, response) => {
          signal?.removeEventListener("abort", cancel);
          if (!error) return resolve(response!);
          const reason = error.metadata.get("vig-reason")[0] as Reason | undefined;
          reject(new StatusError({ code: error.code, message: error.details, reason }, { cause: error }));
        },
      );
      if (signal?.aborted) cancel();
      else signal?.addEventListener("abort", cancel);
    });
  }

  close(): void {
    this.#grpc.close();
  }
}
