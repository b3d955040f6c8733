/** Both sides of an OIP request that runs in parts: many calls to the backend, and one answer to the client. */
import type { Endpoint } from "../backend/endpoint.ts";
import type { Reply } from "../backend/job.ts";
import type { Model } from "../config/config.ts";
import { decodeResponse, encodeRequest, encodeResponse, pathOf } from "../oip/codec.ts";
import { collect } from "../oip/framing.ts";
import type { InferParameters, ModelInferRequest, ModelInferResponse } from "../oip/messages.ts";
import { Code, messageOf, type Metadata, OK, refusal, type Status, StatusError } from "../oip/status.ts";
import { toParameters } from "../oip/tensors.ts";
import { brokenChain, LostCall, type Quantum } from "./chain.ts";

/** A client's request, as the gateway hands it over. */
export interface OipRequest {
  model: Model;
  endpoint: Endpoint;
  /** Without its `vig_` parameters. */
  request: ModelInferRequest;
  /** It came on a `ModelStreamInfer` call. */
  streaming: boolean;
  metadata: Metadata;
  reply: Reply;
}

/** Asks Triton to send the final flag even where no output goes with it. */
export const WANT_FINAL: InferParameters = toParameters({ triton_enable_empty_final_response: true });

export function finalFlag(final: boolean): InferParameters {
  return toParameters({ triton_final_response: final });
}

export function isFinal(response: Partial<ModelInferResponse>): boolean {
  return response.parameters?.triton_final_response?.bool_param === true;
}

export class OipExchange {
  readonly #given: OipRequest;
  #opened = false;
  #closed = false;

  constructor(given: OipRequest) {
    this.#given = given;
  }

  /** Sends the client's request with `changes`, and resolves once `each` has seen the last response. */
  call(
    rpc: "ModelInfer" | "ModelStreamInfer",
    changes: Partial<ModelInferRequest>,
    { backendModel, signal }: Quantum,
    each: (response: ModelInferResponse) => void,
  ): Promise<void> {
    const { endpoint, request, metadata, reply } = this.#given;
    const bytes = encodeRequest(rpc, { ...request, ...changes, model_name: backendModel });
    const startedUnixMs = Date.now();
    return new Promise((resolve, reject) => {
      // An error does not show that the work has ended, so it waits for the call's end.
      let failure: StatusError | undefined;
      const settle = (error = failure): void => {
        signal.removeEventListener("abort", abandon);
        if (error) reject(error);
        else resolve();
      };
      const abandon = (): void => {
        call.withdraw();
        settle(new StatusError(refusal("backend_timeout", `${endpoint.address} never ended the call`)));
      };
      const take = (message: Uint8Array): void => {
        try {
          const response = responseIn(rpc, message);
          each(response);
          if (isFinal(response)) settle();
        } catch (error) {
          failure ??= error instanceof StatusError ? error : brokenChain(`unreadable response: ${messageOf(error)}`);
        }
      };
      signal.addEventListener("abort", abandon);
      const call = endpoint.start(pathOf(rpc), bytes, metadata, {
        open: (headers) => {
          if (!this.#opened && !this.#closed) reply.open(headers);
          this.#opened = true;
        },
        message: (length) => collect(length, take),
        close: (status) => {
          if (status.code === Code.OK) settle();
          else if (status.reason !== "backend_unavailable") settle(new StatusError(status));
          else settle(new LostCall(status, () => endpoint.workEnded(backendModel, startedUnixMs, signal)));
        },
      });
    });
  }

  /** Gives the client a response under the model name and the id that it sent. */
  send(response: Partial<ModelInferResponse>, quantum: Quantum): void {
    if (this.#closed) return;
    const { request: { model_name, id }, streaming, reply } = this.#given;
    const parameters = { ...response.parameters, ...toParameters(quantum.marks()) };
    const infer_response = { ...response, model_name, id, parameters };
    const bytes = streaming
      ? encodeResponse("ModelStreamInfer", { infer_response })
      : encodeResponse("ModelInfer", infer_response);
    reply.message(bytes.length)(bytes);
  }

  /** Only the first call counts. */
  close(status: Status = OK): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#given.reply.close(status);
  }
}

/** Throws where a stream's message holds an error. */
export function responseIn(rpc: "ModelInfer" | "ModelStreamInfer", message: Uint8Array): ModelInferResponse {
  if (rpc === "ModelInfer") return decodeResponse(rpc, message);
  const { error_message, infer_response } = decodeResponse(rpc, message);
  if (error_message) throw new StatusError({ code: Code.UNKNOWN, message: error_message });
  return infer_response as ModelInferResponse;
}
