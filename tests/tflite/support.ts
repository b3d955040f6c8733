import { join } from "node:path";
import type { HandSize } from "../../scripts/tflite_files.ts";
import { Client } from "../../src/measure/client.ts";
import type { ModelInferRequest } from "../../src/oip/messages.ts";
import { handNetwork, runPython, tfliteLibrary } from "../support/real.ts";
import { runVig } from "../support/vig.ts";

export const INPUT = { name: "input_1", datatype: "FP32", shape: [1, 224, 224, 3] };

/** A request for a hand network, whose input starts with `first` and is zero after that. */
export function frame(model_name: string, ...first: number[]): Partial<ModelInferRequest> {
  const pixels = new Float32Array(224 * 224 * 3);
  pixels.set(first);
  return { model_name, inputs: [INPUT], raw_input_contents: [new Uint8Array(pixels.buffer)] };
}

export function connect(address: string) {
  const client = new Client(address);
  return Object.assign(client, { [Symbol.dispose]: () => client.close() });
}

/** For runs that end by themselves: a refused start, or `--check`. */
export async function runTflite(repository: string, ...flags: string[]) {
  const source = ["--model-repository", repository, "--library", await tfliteLibrary()];
  return await runVig(["backend", "tflite", ...source, "--listen", "127.0.0.1:0", ...flags]);
}

export async function differenceFromLitert(address: string, size: HandSize) {
  const script = join(import.meta.dirname!, "reference.py");
  return parseFloat(await runPython(script, [address, `hand_${size}`, await handNetwork(size)]));
}
