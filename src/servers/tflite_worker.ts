/** A model's own thread. The GPU delegate must be created, run and deleted on one thread, and this is it. */
import { messageOf } from "../oip/status.ts";
import type { Tensor } from "./oip_service.ts";
import type { Libraries } from "./tflite_api.ts";
import { byteCount, Interpreter, type ModelFacts } from "./tflite_interpreter.ts";

const WORKER_NAME = "tflite";
/** What the doorbell holds. The thread sleeps on it, which wakes it sooner than a message would. */
const [IDLE, RUN, CLOSE] = [0, 1, 2];

interface Start {
  file: string;
  libraries: Libraries;
  doorbell: Int32Array;
}

interface Loaded {
  facts: ModelFacts;
  /** Shared memory for the inputs of the next run. */
  inputs: Uint8Array[];
}

type Answer = { result?: unknown; error?: string };

/** For one caller at a time. */
export class ModelThread {
  // A worker started from this module's own URL is found from source, in the bundle and in a compiled executable.
  readonly #worker = new Worker(import.meta.url, { type: "module", name: WORKER_NAME });
  readonly #doorbell = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  #inputs: Uint8Array[] = [];

  /** After a failure there is nothing to close. */
  async load(file: string, libraries: Libraries): Promise<ModelFacts> {
    this.#worker.postMessage({ file, libraries, doorbell: this.#doorbell } satisfies Start);
    const { facts, inputs } = await this.#answer<Loaded>();
    this.#inputs = inputs;
    return facts;
  }

  /** Inputs that are left out stay as they were, at first zero. */
  run(inputs: Uint8Array[]): Promise<Tensor[]> {
    inputs.forEach((data, index) => this.#inputs[index].set(data));
    return this.#ring(RUN);
  }

  close(): Promise<void> {
    return this.#ring(CLOSE);
  }

  #ring<Result>(order: number): Promise<Result> {
    Atomics.store(this.#doorbell, 0, order);
    Atomics.notify(this.#doorbell, 0);
    return this.#answer();
  }

  #answer<Result>(): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#worker.onmessage = ({ data: { result, error } }: MessageEvent<Answer>) =>
        error === undefined ? resolve(result as Result) : reject(new Error(error));
    });
  }
}

function answerWith(work: () => unknown): void {
  const parent = self as unknown as MessagePort;
  try {
    parent.postMessage({ result: work() } satisfies Answer);
  } catch (error) {
    parent.postMessage({ error: messageOf(error) } satisfies Answer);
  }
}

/** Returns once the model is closed and deleted. */
function serve({ file, libraries, doorbell }: Start): void {
  using interpreter = new Interpreter(file, libraries);
  const { facts } = interpreter;
  const inputs = facts.inputs.map((input) => new Uint8Array(new SharedArrayBuffer(byteCount(input))));
  answerWith((): Loaded => ({ facts, inputs }));
  for (let order = IDLE; order !== CLOSE;) {
    Atomics.wait(doorbell, 0, IDLE);
    order = Atomics.exchange(doorbell, 0, IDLE);
    if (order === RUN) answerWith(() => interpreter.run(inputs));
  }
}

if (self.name === WORKER_NAME) {
  (self as unknown as MessagePort).onmessage = ({ data }: MessageEvent<Start>) => {
    answerWith(() => serve(data));
    self.close();
  };
}
