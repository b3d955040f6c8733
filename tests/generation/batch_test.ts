import assert from "node:assert/strict";
import * as fc from "fast-check";
import type { ModelInferRequest, ModelInferResponse } from "../../src/oip/messages.ts";
import { packBytes, rawToContents, toParameters } from "../../src/oip/tensors.ts";
import type { ServedModel, Tensor } from "../../src/servers/oip_server.ts";
import { serve } from "./support.ts";

const SPLIT = { split_batch: true };

const modelWith = (respond: (inputs: Tensor[]) => Tensor[]): ServedModel => ({
  name: "main",
  platform: "test",
  inputs: [],
  outputs: [],
  infer: (inputs) => Promise.resolve(respond(inputs)),
});

const rowsOf = (rows: number): Partial<ModelInferRequest> => ({
  inputs: [{ name: "x", datatype: "UINT8", shape: [rows, 2] }],
  raw_input_contents: [new Uint8Array(rows * 2)],
});

const bytesOf = (response: ModelInferResponse) => response.raw_output_contents.map((bytes) => [...bytes]);

Deno.test("a batch in parts gives the bytes of the whole batch, raw or typed, with strings of any length", async () => {
  using backend = await serve(modelWith((inputs) => inputs));
  const row = fc.tuple(fc.uint8Array({ minLength: 12, maxLength: 12 }), fc.string(), fc.string());
  const sizes = fc.array(fc.integer({ min: 1, max: 5 }), { minLength: 1 });
  const property = fc.asyncProperty(
    fc.array(row, { minLength: 1 }),
    sizes,
    fc.boolean(),
    async (rows, sizes, typed) => {
      const data = [Uint8Array.from(rows.flatMap(([bytes]) => [...bytes])), packBytes(rows.flatMap(([, ...s]) => s))];
      const inputs = [
        { name: "x", datatype: "INT32", shape: [rows.length, 3] },
        { name: "s", datatype: "BYTES", shape: [rows.length, 2] },
      ];
      const request = typed
        ? { inputs: inputs.map((input, i) => ({ ...input, contents: rawToContents(input.datatype, data[i]) })) }
        : { inputs, raw_input_contents: data };
      const direct = await backend.endpoint.call("ModelInfer", { ...request, model_name: "main" });
      const { responses: [joined], turns } = await backend.ask(SPLIT, request, sizes);
      assert.equal(turns[0], Math.min(sizes[0], rows.length));
      assert.deepEqual(joined.outputs, direct.outputs);
      assert.deepEqual(bytesOf(joined), bytesOf(direct));
    },
  );
  await fc.assert(property, { seed: 6, numRuns: 60 });
});

Deno.test("outputs that do not have one row for each input row are an error", async () => {
  const pooled = () => [{ name: "y", datatype: "UINT8", shape: [1], data: new Uint8Array(1) }];
  const padded = (
    [{ shape: [n] }]: Tensor[],
  ) => [{ name: "y", datatype: "UINT8", shape: [n, n], data: new Uint8Array(n * n) }];
  for (const respond of [pooled, padded]) {
    using backend = await serve(modelWith(respond));
    const { responses, status } = await backend.ask(SPLIT, rowsOf(5), [2, 3]);
    assert.deepEqual([responses, status.reason], [[], "broken_chain"]);
  }
});

Deno.test("a backend's error in a later part is the client's only answer", async () => {
  let calls = 0;
  using backend = await serve(modelWith((inputs) => (assert(++calls < 2, "row is bad"), inputs)));
  const { responses, status, turns } = await backend.ask(SPLIT, rowsOf(6), [2]);
  assert.match(status.message, /row is bad/);
  assert.deepEqual([responses, turns.length], [[], 2]);
});

Deno.test("what has no common rows, lies in shared memory or belongs to a sequence is left to the relay", async () => {
  using backend = await serve(modelWith((inputs) => inputs));
  const [input] = rowsOf(4).inputs!;
  for (
    const request of [
      { inputs: [input, { name: "threshold", datatype: "UINT8", shape: [1] }] },
      { inputs: [{ ...input, parameters: toParameters({ shared_memory_region: "r" }) }] },
      { ...rowsOf(4), parameters: toParameters({ sequence_id: 7 }) },
    ]
  ) assert.equal((await backend.ask(SPLIT, request, [1])).job, undefined);
});

Deno.test("data that does not fit its shape is refused before any part runs", async () => {
  using backend = await serve(modelWith(() => assert.fail("ran")));
  await assert.rejects(
    backend.ask(SPLIT, { ...rowsOf(4), raw_input_contents: [new Uint8Array(7)] }, [1]),
    /invalid_request/,
  );
});
