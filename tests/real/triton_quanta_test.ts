/** Quanta on the real Triton. vLLM needs a GPU, so a decoupled Python model stands in for it. */
import assert from "node:assert/strict";
import { Client } from "../../src/measure/client.ts";
import { packNumbers } from "../../src/oip/tensors.ts";
import { limitQuanta } from "../generation/support.ts";
import { runPython, startTriton } from "../support/real.ts";
import { startInProcess } from "../support/vig.ts";

const beside = (name: string) => new URL(`generation/${name}`, import.meta.url).pathname;
const tensors = (type: string, names: string[], rest: string) =>
  names.map((name) => `{ name: "${name}", data_type: TYPE_${type}, ${rest} }`);
const FLAGS = [
  "stream",
  "exclude_input_in_output",
  "return_finish_reason",
  "return_num_input_tokens",
  "return_num_output_tokens",
];

const MODELS = {
  llm: {
    config: `model_transaction_policy { decoupled: true }
      input [${tensors("STRING", ["text_input", "sampling_parameters", "image"], "dims: [1], optional: true")},
        ${tensors("BOOL", FLAGS, "dims: [1], optional: true")}]
      output [${tensors("STRING", ["text_output", "finish_reason"], "dims: [-1]")},
        ${tensors("UINT32", ["num_input_tokens", "num_output_tokens"], "dims: [-1]")}]`,
    code: await Deno.readTextFile(beside("vllm_model.py")),
  },
  rows: {
    config: `max_batch_size: 48 input [${tensors("FP32", ["x"], "dims: [3]")}]
      output [${tensors("FP32", ["sums"], "dims: [3]")}, ${tensors("STRING", ["words"], "dims: [1]")}]`,
    code: await Deno.readTextFile(beside("rows_model.py")),
  },
};

Deno.test("on the real Triton", async (test) => {
  await using triton = await startTriton({ models: MODELS });
  const models = { llm: { cooperative: {} }, rows: { split_batch: true } };
  await using vig = await startInProcess({ backend: { grpc_endpoint: triton.grpc }, models });
  const quanta = limitQuanta(vig.gateway, [3, 1, 2]);
  const ask = async (address: string, requests: object[]) =>
    JSON.parse(await runPython(beside("ask_triton.py"), [address, JSON.stringify(requests)]));

  await test.step("tritonclient hears the same generation in quanta as directly, with one final flag at the end", async () => {
    const requests = [
      { sampling: { max_tokens: 12 }, stream: true },
      { sampling: { max_tokens: 99 }, stream: true },
      { sampling: { max_tokens: 99, stop: "🤖, and" } },
      { sampling: {}, parameters: { max_tokens: 14, temperature: 0 } },
      { sampling: { max_tokens: 9, seed: 1 }, stream: true },
      { sampling: { colour: "red" } },
    ];
    const governed = await ask(vig.grpc, requests);
    assert.deepEqual(governed, await ask(triton.grpc, requests));
    assert.deepEqual(governed[2], {
      text: "Say: Grüße an 日本 ",
      reason: "stop",
      usage: [5, 27],
      ids: ["mine"],
      finals: [-1],
    });
    assert(quanta.length > 30);
  });

  await test.step("a unary call works too, and vig's parameters do not become sampling settings", async () => {
    const [{ text }] = await ask(vig.grpc, [{
      sampling: {},
      unary: true,
      parameters: { max_tokens: 7, vig_age_us: 1 },
    }]);
    assert.equal(text, "Say: Grüße");
  });

  await test.step("a batch of 48 in parts has the bytes of the whole batch", async () => {
    const request = {
      model_name: "rows",
      inputs: [{ name: "x", datatype: "FP32", shape: [48, 3] }],
      raw_input_contents: [packNumbers("FP32", Array.from({ length: 144 }, (_, index) => index / 7))],
    };
    const before = quanta.length;
    const clients = [new Client(vig.grpc), new Client(triton.grpc)];
    const [split, whole] = await Promise.all(clients.map((client) => client.infer(request)));
    assert.deepEqual({ ...split, parameters: {} }, whole);
    assert(quanta.length - before >= 16);
    for (const client of clients) client.close();
  });
});
