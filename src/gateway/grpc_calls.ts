/** What the gRPC door does with each kind of call. */
import type { Reply } from "../backend/job.ts";
import { encodeResponse } from "../oip/codec.ts";
import { collect, type Sink } from "../oip/framing.ts";
import { free } from "../oip/garbage.ts";
import { Code, OK, refusal, type Status, StatusError } from "../oip/status.ts";
import type { Release } from "./budget.ts";
import { control } from "./control.ts";
import type { Gateway } from "./gateway.ts";
import type { MessageHandler } from "./grpc_reader.ts";
import type { Caller } from "./ticket.ts";
import type { Upload } from "./upload.ts";

const NOT_ONE_MESSAGE = refusal("invalid_request", "a unary call carries exactly one message");

export class UnaryInference implements MessageHandler {
  #upload: Upload | undefined;

  constructor(readonly gateway: Gateway, readonly caller: Caller, readonly reply: Reply) {}

  begin(length: number): Sink {
    if (this.#upload) throw new StatusError(NOT_ONE_MESSAGE);
    const upload = this.#upload = this.gateway.infer(this.caller, length, this.reply);
    return sinkInto(upload);
  }

  end(): void {
    if (!this.#upload) this.fail(NOT_ONE_MESSAGE);
  }

  fail(status: Status): void {
    (this.#upload ??= this.gateway.infer(this.caller, 0, this.reply)).refuse(status);
  }

  closed(): void {
    this.#upload?.cancel();
  }
}

/** Each request on the stream is governed by itself, and goes to the backend on a stream of its own. */
export class StreamedInference implements MessageHandler {
  readonly #uploads = new Set<Upload>();
  #ended = false;

  constructor(readonly gateway: Gateway, readonly caller: Caller, readonly reply: Reply) {}

  begin(length: number): Sink {
    const upload: Upload = this.gateway.infer({ ...this.caller, streaming: true }, length, {
      open: (metadata) => this.reply.open(metadata),
      message: (length) => this.reply.message(length),
      close: (status) => this.#finish(upload, status),
    });
    this.#uploads.add(upload);
    return sinkInto(upload);
  }

  end(): void {
    this.#ended = true;
    if (this.#uploads.size === 0) this.reply.close(OK);
  }

  fail(status: Status): void {
    this.reply.close(status);
    this.closed();
  }

  closed(): void {
    for (const upload of this.#uploads) upload.cancel();
    this.#uploads.clear();
  }

  #finish(upload: Upload, status: Status): void {
    this.#uploads.delete(upload);
    // The backend closing its stream closes the client's. A refusal by vig concerns one request.
    if (status.code !== Code.OK && !status.reason) return this.fail(status);
    if (status.reason) {
      const { id, model } = upload.envelope;
      const message = encodeResponse("ModelStreamInfer", {
        error_message: status.message,
        infer_response: { id, model_name: model, parameters: { triton_final_response: { bool_param: true } } },
      });
      this.reply.message(message.length)(message);
    }
    if (this.#ended) this.end();
  }
}

export class ControlCall implements MessageHandler {
  #release: Release | undefined;

  constructor(readonly gateway: Gateway, readonly caller: Caller, readonly reply: Reply, readonly rpc: string) {}

  begin(length: number): Sink {
    if (this.#release) throw new StatusError(NOT_ONE_MESSAGE);
    // A full budget must not keep a client from asking whether its model is ready.
    this.#release = length < 1024 ? this.gateway.budget.charge(length) : this.gateway.budget.reserve(length);
    return collect(length, async (request) => {
      const { metadata, message, status } = await control(this.gateway, this.caller, this.rpc, request);
      if (metadata) this.reply.open(metadata);
      if (message) this.reply.message(message.length)(message);
      this.reply.close(status);
    });
  }

  end(): void {
    if (!this.#release) this.fail(NOT_ONE_MESSAGE);
  }

  fail(status: Status): void {
    this.reply.close(status);
  }

  closed(): void {
    this.#release?.();
  }
}

function sinkInto(upload: Upload): Sink {
  return (piece) => {
    upload.push(piece);
    free(piece);
  };
}
