/** A model's own thread. The GPU delegate must be created, run and deleted on one thread, and this is it. */
import { messageOf } from "../oip/status.ts";
import type { Tensor } from "./oip_server.ts";
import type { Libraries } from "./tflite_api.ts";
import { Interpreter, type ModelFacts } from "./tflite_interpreter.ts";

const WORKER_NAME = "tflite";

let interpreter: Interpreter | undefined;

const CALLS = {
  load(file: string, libraries: Libraries): ModelFacts {
    interpreter = new Interpreter(file, libraries);
    return interpreter.facts;
  },
  run: (inputs: Uint8Array[]): Tensor[] => interpreter!.run(inputs),
  close: (): void => interpreter?.[Symbol.dispose](),
};

type Calls = typeof CALLS;
type Order = { call: keyof Calls; args: unknown[] };
type Answer = { result?: unknown; error?: string };

export class ModelThread {
  // A worker started from this module's own URL is found from source, in the bundle and in a compiled executable.
  readonly #worker = new Worker(import.meta.url, { type: "module", name: WORKER_NAME });
  readonly #waiting: PromiseWithResolvers<unknown>[] = [];

  constructor() {
    this.#worker.onmessage = ({ data: { result, error } }: MessageEvent<Answer>) => {
      const { resolve, reject } = this.#waiting.shift()!;
      if (error === undefined) resolve(result);
      else reject(new Error(error));
    };
  }

  call<Name extends keyof Calls>(call: Name, ...args: Parameters<Calls[Name]>): Promise<ReturnType<Calls[Name]>> {
    const answer = Promise.withResolvers<unknown>();
    this.#waiting.push(answer);
    this.#worker.postMessage({ call, args } satisfies Order);
    return answer.promise as Promise<ReturnType<Calls[Name]>>;
  }

  async close(): Promise<void> {
    await this.call("close");
    this.#worker.terminate();
  }
}

if (self.name === WORKER_NAME) {
  const parent = self as unknown as MessagePort;
  parent.onmessage = ({ data: { call, args } }: MessageEvent<Order>) => {
    try {
      parent.postMessage({ result: Reflect.apply(CALLS[call], undefined, args) } satisfies Answer);
    } catch (error) {
      parent.postMessage({ error: messageOf(error) } satisfies Answer);
    }
  };
}
