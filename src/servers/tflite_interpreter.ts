/** One TFLite model, loaded and run on the calling thread. */
import type { Datatype, TensorMetadata } from "../oip/messages.ts";
import { elementBytes, elementCount } from "../oip/tensors.ts";
import type { Tensor } from "./oip_service.ts";
import { type Libraries, openDelegate, openRuntime, type Runtime, textAt } from "./tflite_api.ts";
import { Census } from "./tflite_census.ts";

/** By `TfLiteType`. Strings, complex numbers and 4-bit integers have layouts that the protocol does not. */
const DATATYPES: Record<number, Datatype> = {
  1: "FP32",
  2: "INT32",
  3: "UINT8",
  4: "INT64",
  6: "BOOL",
  7: "INT16",
  9: "INT8",
  10: "FP16",
  11: "FP64",
  13: "UINT64",
  16: "UINT32",
  17: "UINT16",
};

export interface ModelFacts {
  tfliteVersion: string;
  inputs: TensorMetadata[];
  outputs: TensorMetadata[];
  nodes: number;
  delegatedNodes: number;
}

export class Interpreter implements Disposable {
  readonly facts: ModelFacts;
  readonly #api: Runtime;
  readonly #handle: Deno.PointerValue;
  readonly #owned: DisposableStack;

  /** TFLite prints the details of a failure to stderr itself. */
  constructor(file: string, libraries: Libraries) {
    const api = this.#api = openRuntime(libraries.library);
    const delegateApi = openDelegate(libraries);
    using owned = new DisposableStack();
    const own = (pointer: Deno.PointerValue, free: (pointer: Deno.PointerValue) => void, failure: string) => {
      if (!pointer) throw new Error(failure);
      return owned.adopt(pointer, free);
    };

    const path = new TextEncoder().encode(`${file}\0`);
    const model = own(api.TfLiteModelCreateFromFile(path), api.TfLiteModelDelete, `${file} is not a TFLite model`);
    const options = own(api.TfLiteInterpreterOptionsCreate(), api.TfLiteInterpreterOptionsDelete, "out of memory");
    const delegate = own(
      delegateApi.create(null),
      delegateApi.delete,
      `the ${libraries.delegate} delegate did not start`,
    );
    const [before, after] = [owned.use(new Census()), owned.use(new Census())];
    api.TfLiteInterpreterOptionsSetNumThreads(options, 1);
    for (const each of [before.delegate, delegate, after.delegate]) {
      api.TfLiteInterpreterOptionsAddDelegate(options, each);
    }

    const interpreter = api.TfLiteInterpreterCreate(model, options);
    const refuser = before.nodesLeft ? `the ${libraries.delegate} delegate` : "this TFLite library";
    this.#handle = own(interpreter, api.TfLiteInterpreterDelete, `${refuser} refuses ${file}`);
    check(api.TfLiteInterpreterAllocateTensors(interpreter), `preparing ${file}`);
    this.facts = {
      tfliteVersion: textAt(api.TfLiteVersion()),
      inputs: this.#tensors("Input").map((tensor, index) => this.#describe(tensor, `input${index}`)),
      outputs: this.#tensors("Output").map((tensor, index) => this.#describe(tensor, `output${index}`)),
      nodes: before.nodesLeft,
      delegatedNodes: before.nodesLeft - after.nodesLeft,
    };
    this.#owned = owned.move();
  }

  /** `inputs` are in the model's order, and of its sizes. */
  run(inputs: Uint8Array[]): Tensor[] {
    const api = this.#api;
    this.#tensors("Input").forEach((tensor, index) => {
      const data = inputs[index] as Uint8Array<ArrayBuffer>;
      check(api.TfLiteTensorCopyFromBuffer(tensor, data, BigInt(data.length)), "copying an input");
    });
    this.invoke();
    // An output's shape may depend on the input's values.
    return this.#tensors("Output").map((tensor, index) => {
      const data = new Uint8Array(Number(api.TfLiteTensorByteSize(tensor)));
      check(api.TfLiteTensorCopyToBuffer(tensor, data, BigInt(data.length)), "copying an output");
      return { ...this.facts.outputs[index], shape: this.#shapeOf(tensor), data };
    });
  }

  /** Runs the model on whatever its inputs hold. */
  invoke(): void {
    check(this.#api.TfLiteInterpreterInvoke(this.#handle), "running the model");
  }

  [Symbol.dispose](): void {
    this.#owned.dispose();
  }

  #tensors(side: "Input" | "Output"): Deno.PointerValue[] {
    const length = this.#api[`TfLiteInterpreterGet${side}TensorCount`](this.#handle);
    return Array.from({ length }, (_, index) => this.#api[`TfLiteInterpreterGet${side}Tensor`](this.#handle, index));
  }

  #describe(tensor: Deno.PointerValue, nameIfNone: string): TensorMetadata {
    const name = textAt(this.#api.TfLiteTensorName(tensor)) || nameIfNone;
    const type = this.#api.TfLiteTensorType(tensor);
    if (!DATATYPES[type]) {
      throw new Error(`tensor "${name}" has TFLite type ${type}; only numbers and booleans are served`);
    }
    return { name, datatype: DATATYPES[type], shape: this.#shapeOf(tensor) };
  }

  #shapeOf(tensor: Deno.PointerValue): number[] {
    const length = this.#api.TfLiteTensorNumDims(tensor);
    return Array.from({ length }, (_, index) => this.#api.TfLiteTensorDim(tensor, index));
  }
}

export function byteCount({ datatype, shape }: TensorMetadata): number {
  return elementBytes(datatype)! * elementCount(shape);
}

function check(status: number, action: string): void {
  if (status !== 0) throw new Error(`${action} failed with TFLite status ${status}`);
}
