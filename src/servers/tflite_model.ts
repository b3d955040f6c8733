/** A TFLite model behind the protocol: checks each request, then runs them one at a time in order of arrival. */
import type { ModelInferRequest, TensorMetadata } from "../oip/messages.ts";
import { Code, invalid, StatusError } from "../oip/status.ts";
import { inSharedMemory } from "../oip/tensors.ts";
import type { ServedModel, Tensor } from "./oip_service.ts";
import type { Libraries } from "./tflite_api.ts";
import { byteCount, type ModelFacts } from "./tflite_interpreter.ts";
import type { ModelFile } from "./tflite_repository.ts";
import type { ModelThread } from "./tflite_worker.ts";

/** A governor sends one or two at a time; these bounds are for clients that call the server directly. */
export const MAX_QUEUED = 256;
const MAX_QUEUED_BYTES = 256 * 2 ** 20;

export class TfliteModel implements ServedModel {
  readonly platform = "tflite";
  readonly name: string;
  readonly version: string;
  readonly inputs: TensorMetadata[];
  readonly outputs: TensorMetadata[];
  readonly #thread: ModelThread;
  readonly #capacity: number;
  #queued = 0;
  #last: Promise<unknown> = Promise.resolve();

  private constructor({ name, version }: ModelFile, readonly facts: ModelFacts, thread: ModelThread) {
    [this.name, this.version, this.inputs, this.outputs] = [name, version, facts.inputs, facts.outputs];
    this.#thread = thread;
    const requestBytes = facts.inputs.reduce((sum, input) => sum + byteCount(input), 0);
    this.#capacity = Math.min(MAX_QUEUED, Math.ceil(MAX_QUEUED_BYTES / requestBytes));
  }

  static async load(source: ModelFile, libraries: Libraries): Promise<TfliteModel> {
    // Imported late to keep it a chunk of its own in the bundle, so that the thread loads nothing else.
    const thread = new (await import("./tflite_worker.ts")).ModelThread();
    return new TfliteModel(source, await thread.load(source.file, libraries), thread);
  }

  async infer(inputs: Tensor[], request: ModelInferRequest): Promise<Tensor[]> {
    refuseExtensions(request);
    const data = this.#inModelOrder(inputs);
    if (this.#queued >= this.#capacity) {
      const message = `model "${this.name}" already holds ${this.#capacity} requests`;
      throw new StatusError({ code: Code.RESOURCE_EXHAUSTED, message });
    }
    return await this.run(data);
  }

  /** Queues a run on inputs that are known to fit. */
  run(inputs: Uint8Array[]): Promise<Tensor[]> {
    const start = (): Promise<Tensor[]> => this.#thread.run(inputs);
    const outputs = (this.#queued++ ? this.#last.then(start) : start()).finally(() => this.#queued--);
    this.#last = outputs.catch(() => {});
    return outputs;
  }

  async close(): Promise<void> {
    await this.#last;
    await this.#thread.close();
  }

  /** The server has already checked each input's byte count against its own shape. */
  #inModelOrder(inputs: Tensor[]): Uint8Array[] {
    const mismatch = (): Error =>
      invalid(`model "${this.name}" takes ${signature(this.inputs)}, not ${signature(inputs) || "no inputs"}`);
    if (inputs.length !== this.inputs.length) throw mismatch();
    return this.inputs.map(({ name, datatype, shape }) => {
      const input = inputs.find((input) => input.name === name);
      if (input?.datatype !== datatype || `${input.shape}` !== `${shape}`) throw mismatch();
      return input.data;
    });
  }
}

/** Ignoring one of these would answer with something other than the client expects. */
function refuseExtensions({ inputs, outputs }: ModelInferRequest): void {
  if ([...inputs, ...outputs].some(inSharedMemory)) {
    throw invalid("this server has no shared memory; send tensors in the message");
  }
  if (outputs.some(({ parameters }) => parameters?.classification)) {
    throw invalid("this server has no classification extension; ask for the plain output");
  }
}

function signature(tensors: TensorMetadata[]): string {
  /** The text may go into a trailer, and a request may have any number of inputs. */
  const LIMIT_CHARS = 500;
  return tensors.map(({ name, datatype, shape }) => `${name} ${datatype} [${shape}]`).join(", ").slice(0, LIMIT_CHARS);
}
