/** The real Triton with a model of each kind: plain, versioned, stateful, decoupled and ensemble. */
import { join } from "node:path";
import { startTriton } from "../support/real.ts";

const TYPES = "BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 FP16 FP32 FP64 STRING".split(" ");

const tensor = (name: string, type: string, dims: string, more = "") =>
  `{ name: "${name}", data_type: TYPE_${type}, dims: [${dims}] ${more} }`;
const step = (from: string, to: string, version: number) =>
  `{ model_name: "scale", model_version: ${version},
     input_map { key: "x", value: "${from}" }, output_map { key: "y", value: "${to}" } }`;
const vectors = `max_batch_size: 8 input [${tensor("x", "FP32", "-1")}] output [${tensor("y", "FP32", "-1")}]`;

const CONFIGS = {
  echo: `backend: "python"
    input [${TYPES.map((type) => tensor(type.toLowerCase(), type, "-1, -1", "optional: true"))}]
    output [${TYPES.map((type) => tensor(`${type.toLowerCase()}_out`, type, "-1, -1"))}]
    output [${tensor("seen", "STRING", "1")}]`,
  scale: `backend: "python" ${vectors} version_policy { all {} }`,
  total: `backend: "python" max_batch_size: 1
    input [${tensor("x", "INT32", "1")}] output [${tensor("y", "INT32", "1")}]
    sequence_batching { max_sequence_idle_microseconds: 60000000, oldest { max_candidate_sequences: 8 } }`,
  words: `backend: "python" model_transaction_policy { decoupled: true }
    input [${tensor("text_input", "STRING", "1")}] output [${tensor("text_output", "STRING", "1")}]`,
  chain: `platform: "ensemble" ${vectors} ensemble_scheduling { step [${step("x", "half", 1)}, ${
    step("half", "y", 2)
  }] }`,
};

export type ModelName = keyof typeof CONFIGS;

export async function startTritonWith(names = Object.keys(CONFIGS) as ModelName[], args: string[] = []) {
  const folder = await Deno.makeTempDir();
  try {
    for (const name of names) {
      for (const version of name === "scale" ? ["1", "2"] : ["1"]) {
        await Deno.mkdir(join(folder, name, version), { recursive: true });
        await Deno.copyFile(new URL("triton_models.py", import.meta.url), join(folder, name, version, "model.py"));
      }
      await Deno.writeTextFile(join(folder, name, "config.pbtxt"), CONFIGS[name]);
    }
    return await startTriton({
      modelFolders: names.map((name) => join(folder, name)),
      args: [
        "--model-control-mode=explicit",
        "--load-model=*",
        "--grpc-header-forward-pattern=x-.*",
        "--http-header-forward-pattern=x-.*",
        ...args,
      ],
    });
  } finally {
    await Deno.remove(folder, { recursive: true });
  }
}
