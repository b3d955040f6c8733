import assert from "node:assert/strict";
import * as fc from "fast-check";
import { isFinal } from "../../src/generation/oip_exchange.ts";
import {
  asInputs,
  generationRequest,
  inputValues,
  outputValues,
  samplingOf,
  WANT_EXTRA_OUTPUTS,
} from "../../src/generation/vllm_contract.ts";
import { inputData, packBytes, toParameters } from "../../src/oip/tensors.ts";
import { reciter, serve } from "./support.ts";

const COOPERATIVE = { cooperative: {} };
const TEXT = "> the quick brown fox jumps over the lazy dog";
const request = (sampling: object, values = {}) =>
  generationRequest("llm", "> ", sampling, { ...WANT_EXTRA_OUTPUTS, ...values });

Deno.test("split and whole agree on text, reason and usage, for any text, stop strings, limit and quanta", async () => {
  const script = { text: "" };
  using backend = await serve(reciter(script));
  const text = (maxLength: number) =>
    fc.string({ unit: fc.constantFrom("a", "b", " ", "ü", "日", "🤖"), minLength: 1, maxLength, size: "max" });
  const cases = fc.record({
    text: text(14),
    stop: fc.array(text(4), { maxLength: 2 }),
    max_tokens: fc.integer({ min: 1, max: 40 }),
    include_stop_str_in_output: fc.boolean(),
    sizes: fc.array(fc.integer({ min: 1, max: 6 }), { minLength: 1, maxLength: 3 }),
    stream: fc.boolean(),
  });
  const property = fc.asyncProperty(cases, async ({ text, sizes, stream, ...sampling }) => {
    script.text = `> ${text}`;
    const whole = await backend.ask(COOPERATIVE, request({ ...sampling, presence_penalty: 1 }), sizes);
    assert.equal(whole.turns.length, 1);
    const { responses } = await backend.ask(COOPERATIVE, request(sampling, { stream }), sizes, stream);
    const deltas = responses.map(outputValues);
    assert.deepEqual({
      ...deltas.at(-1),
      text_output: deltas.map((delta) => delta.text_output).join(""),
      num_output_tokens: deltas.reduce((sum, delta) => sum + Number(delta.num_output_tokens), 0),
    }, outputValues(whole.responses[0]));
  });
  await fc.assert(property, { seed: 6, numRuns: 150 });
});

Deno.test("12 tokens in four quanta come in order, under the original id, with exactly one final flag", async () => {
  using backend = await serve(reciter({ text: TEXT }));
  const parameters = toParameters({ triton_enable_empty_final_response: true });
  const asked = { ...request({ max_tokens: 12 }, { stream: true }), id: "mine", parameters };
  const { responses, turns } = await backend.ask(COOPERATIVE, asked, [3], true);
  assert.deepEqual(turns, [3, 3, 3, 3]);
  assert.deepEqual(responses.map((r) => outputValues(r).text_output), ["the", " qu", "ick", " br"]);
  assert.deepEqual(responses.map((r) => outputValues(r).finish_reason), ["None", "None", "None", "length"]);
  assert.deepEqual(responses.map(isFinal), [false, false, false, true]);
  for (const { id, model_name, parameters } of responses) {
    assert.deepEqual([id, model_name, parameters.vig_variant.string_param], ["mine", "llm", "v"]);
  }
});

Deno.test("a bare request gets 16 tokens after its prompt, and no output that it did not ask for", async () => {
  using backend = await serve(reciter({ text: TEXT }));
  const { responses } = await backend.ask(COOPERATIVE, asInputs({ text_input: "> " }), [5]);
  assert.deepEqual(responses.map(outputValues), [{ text_output: TEXT.slice(0, 18) }]);
});

Deno.test("each quantum carries the images and the sampling settings, digit for digit", async () => {
  const model = reciter({ text: TEXT });
  using backend = await serve(model);
  const settings = '"temperature":0.0,"seed":9007199254740993,"top_p":0.5,"lora_name":"arm"';
  const asked = asInputs({ text_input: "> ", sampling_parameters: `{${settings},"max_tokens":6}` });
  const images = packBytes(["first", "second"]);
  asked.inputs.push({ name: "image", datatype: "BYTES", shape: [2] });
  asked.raw_input_contents.push(images);
  await backend.ask(COOPERATIVE, asked, [2]);
  assert.equal(model.requests.length, 3);
  for (const sent of model.requests) {
    assert.equal(inputValues(sent).sampling_parameters, `{${settings},"max_tokens":2}`);
    assert.deepEqual(new Uint8Array(inputData(sent)[sent.inputs.findIndex(({ name }) => name === "image")]), images);
  }
});

Deno.test("sampling settings that came as request parameters stay request parameters", async () => {
  const model = reciter({ text: TEXT });
  using backend = await serve(model);
  const parameters = toParameters({ max_tokens: "5", temperature: 0.5, priority: 2 });
  const { turns } = await backend.ask(COOPERATIVE, { ...asInputs({ text_input: "> " }), parameters }, [3]);
  assert.deepEqual(turns, [3, 2]);
  assert.deepEqual(samplingOf(model.requests[1], inputValues(model.requests[1])), { max_tokens: 2, temperature: 0.5 });
  assert.equal(model.requests[1].parameters.priority.int64_param, 2n);
});

Deno.test("a request whose meaning quanta would change runs whole, and the core is told its size", async () => {
  const model = reciter({ text: TEXT });
  using backend = await serve(model);
  for (const setting of [{ n: 2 }, { seed: 1 }, { frequency_penalty: 1 }, { min_tokens: 4 }, { guided_decoding: {} }]) {
    const { job, turns } = await backend.ask(COOPERATIVE, request({ ...setting, max_tokens: 9 }), [1]);
    assert.deepEqual([job!.work!.least, turns], [9, [9]]);
    assert.equal(
      inputValues(model.requests.at(-1)!).sampling_parameters,
      JSON.stringify({ ...setting, max_tokens: 9 }),
    );
  }
});

Deno.test("max_total_tokens ends a generation with the reason length, split or whole", async () => {
  using backend = await serve(reciter({ text: TEXT }));
  for (const sampling of [{ max_tokens: 30 }, { max_tokens: null }, { max_tokens: 30, seed: 1 }]) {
    const { responses } = await backend.ask({ cooperative: { max_total_tokens: 7 } }, request(sampling), [2]);
    const { text_output, finish_reason } = outputValues(responses[0]);
    assert.deepEqual([text_output, finish_reason], ["the qui", "length"]);
  }
});

Deno.test("a backend that cannot give a finish reason gets the request whole", async () => {
  const model = reciter({ text: TEXT });
  using backend = await serve({
    ...model,
    inputs: model.inputs.filter(({ name }) => !name.startsWith("return_")),
    stream: (request, send) =>
      inputValues(request).return_finish_reason
        ? Promise.reject(new Error("no such input"))
        : model.stream(request, send),
  });
  const { responses } = await backend.ask(COOPERATIVE, generationRequest("llm", "> ", { max_tokens: 9 }), [2]);
  assert.deepEqual(responses.map(outputValues), [{ text_output: "the quick" }]);
});

Deno.test("a chain that breaks is an error, and no response claims to be final", async () => {
  const failing = { text: TEXT, before: (call: number) => assert(call < 3, "out of memory") };
  for (
    const [script, message] of [[failing, /out of memory/], [{ text: TEXT, reason: "abort" }, /^broken_chain/]] as const
  ) {
    using backend = await serve(reciter(script));
    const { responses, status } = await backend.ask(COOPERATIVE, request({}, { stream: true }), [2], true);
    assert.match(status.message, message);
    assert(!responses.some(isFinal));
  }
});

Deno.test("a backend that dies in the second quantum gives backend_unavailable and no text", async () => {
  using backend = await serve(reciter({ text: TEXT, before: (call): unknown => call === 2 && backend.kill() }));
  const { responses, status } = await backend.ask(COOPERATIVE, request({}), [2]);
  assert.deepEqual([responses, status.reason], [[], "backend_unavailable"]);
});
