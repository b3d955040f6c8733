/** What a variant's probes carry: the operator's samples and shapes, or else something made from its metadata. */
import { resolve } from "node:path";
import type { Model } from "../config/config.ts";
import { suggestion } from "../config/yaml_file.ts";
import { type Facts, known } from "../identity/verdict.ts";
import { encodeRequest } from "../oip/codec.ts";
import type { ModelMetadata, TensorMetadata } from "../oip/messages.ts";
import { guessedInputs, readSamples, syntheticRequest } from "./inputs.ts";

export interface InputFlags {
  /** Each is `PATH` or `MODEL=PATH`. */
  input?: string[];
  /** Each is `INPUT=1,3,640,640`. */
  shape?: string[];
}

export interface ProbeInputs {
  /** Each a `ModelInferRequest` with nothing but inputs. */
  requests: Uint8Array[];
  /** For the manifest. */
  facts: Facts;
  /** Inputs whose size is a guess. */
  guessed: string[];
}

/** The flags that concern one variant, as declarations for its manifest. */
export function inputFacts({ input = [], shape = [] }: InputFlags, model: Model, { inputs }: ModelMetadata): Facts {
  const path = input.findLast((flag) => flag.startsWith(`${model.name}=`))?.slice(model.name.length + 1) ??
    input.findLast((flag) => !namesModel(flag));
  const shapes = shape.filter((flag) => inputs.some((tensor) => fits(flag, tensor)));
  return known({
    "measurement.input": path && resolve(path),
    "measurement.shapes": shapes.length ? shapes : undefined,
  });
}

/** A flag that applies to nothing is a typo, and would leave a guess in its place. */
export function checkInputFlags(
  { input = [], shape = [] }: InputFlags,
  models: Model[],
  inputs: TensorMetadata[],
): void {
  const names = models.map(({ name }) => name);
  for (const flag of input.filter(namesModel).filter((flag) => !names.some((name) => flag.startsWith(`${name}=`)))) {
    throw new Error(`--input ${flag} names no model that is measured${suggestion(flag.split("=")[0], names)}`);
  }
  for (const flag of shape.filter((flag) => !inputs.some((tensor) => fits(flag, tensor)))) {
    const all = new Set(inputs.map(({ name, shape }) => `${name} [${shape}]`));
    throw new Error(`--shape ${flag} fits no input; there are: ${[...all].join(", ")}`);
  }
}

export async function probeInputs(model: Model, metadata: ModelMetadata, declared: Facts): Promise<ProbeInputs> {
  const path = declared["measurement.input"] as string | undefined;
  const flags = (declared["measurement.shapes"] ?? []) as string[];
  const options = { rows: model.workload.rows, shapes: Object.fromEntries(flags.map(parseShape)) };
  const samples = path ? await readSamples(metadata, path, options) : [syntheticRequest(metadata, options)];
  const requests = samples.map(({ inputs, raw_input_contents }) =>
    encodeRequest("ModelInfer", { inputs, raw_input_contents })
  );
  const dimensions = metadata.inputs[0]?.shape ?? [];
  const batched = dimensions[0] === -1 && dimensions[1] !== -1;
  return {
    requests,
    facts: {
      "measurement.dataset": path ?? "synthetic",
      "measurement.batch_size": batched ? samples[0].inputs[0]?.shape[0] : 1,
      "validity.max_input_kib": Math.ceil(Math.max(...requests.map(({ length }) => length)) / 1024),
    },
    guessed: path ? [] : guessedInputs(metadata, options),
  };
}

/** `./a=b` is a path. */
function namesModel(flag: string): boolean {
  return /^[^./][^=]*=/.test(flag);
}

function parseShape(flag: string): [name: string, shape: number[]] {
  const split = flag.lastIndexOf("=");
  return [flag.slice(0, split), flag.slice(split + 1).split(",").map(Number)];
}

function fits(flag: string, { name, shape: open }: TensorMetadata): boolean {
  const [input, shape] = parseShape(flag);
  return input === name && shape.length === open.length && open.every((size, axis) => size < 0 || size === shape[axis]);
}
