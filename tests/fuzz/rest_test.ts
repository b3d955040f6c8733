import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import { decodeRequest } from "../../src/oip/codec.ts";
import { parseJson } from "../../src/oip/rest_json.ts";
import { translateRequest } from "../../src/oip/rest_request.ts";
import { translateResponse } from "../../src/oip/rest_response.ts";
import { StatusError } from "../../src/oip/status.ts";
import { elementCount, packBytes, packNumbers, parameterValue } from "../../src/oip/tensors.ts";
import { damage, damaged, int64, runs, text } from "./arbitraries.ts";

const TARGET = { name: "m", version: "3" };
const integers = (min: number, max: number) => fc.integer({ min, max }).map(BigInt);
/** JSON writers drop the sign of zero. */
const real = fc.double({ noNaN: true, noDefaultInfinity: true }).map((number) => number + 0);
const ELEMENTS: Record<string, fc.Arbitrary<unknown>> = {
  BOOL: fc.boolean(),
  UINT8: integers(0, 255),
  INT16: integers(-32768, 32767),
  UINT32: integers(0, 2 ** 32 - 1),
  INT64: fc.oneof(int64, integers(-9, 9)),
  UINT64: fc.bigInt({ min: 0n, max: 2n ** 64n - 1n }),
  FP32: fc.float({ noNaN: true, noDefaultInfinity: true }).map((number) => number + 0),
  FP64: real,
  BYTES: fc.oneof(text, fc.constantFrom("]", '",[', "\\", '\\"', "}{", "NaN", "1234567890123456789")),
};

const tensor = fc.tuple(fc.constantFrom(...Object.keys(ELEMENTS)), fc.array(fc.nat(4), { maxLength: 3 }))
  .chain(([datatype, shape]) => {
    const count = elementCount(shape);
    return fc.record({
      name: text,
      datatype: fc.constant(datatype),
      shape: fc.constant(shape),
      elements: fc.array(ELEMENTS[datatype], { minLength: count, maxLength: count }),
      form: fc.constantFrom("flat", "nested", "binary"),
    });
  });
const request = fc.record({
  id: text,
  parameters: fc.dictionary(text.filter((key) => key !== "__proto__"), fc.oneof(text, int64, real, fc.boolean())),
  inputs: fc.array(tensor, { maxLength: 3 }),
  /** Decides the order of keys and the white space. */
  dice: fc.array(fc.nat(), { minLength: 1 }),
});
type Request = typeof request extends fc.Arbitrary<infer Value> ? Value : never;

function rawOf({ datatype, elements }: { datatype: string; elements: unknown[] }): Uint8Array {
  if (datatype === "BYTES") return packBytes(elements as string[]);
  return packNumbers(
    datatype,
    datatype.endsWith("INT64") ? elements.map((e) => BigInt(e as bigint)) : elements.map(Number),
  );
}

function nest(elements: unknown[], [size, ...rest]: number[]): unknown[] {
  const step = elementCount(rest);
  if (!rest.length) return elements;
  return Array.from({ length: size }, (_, row) => nest(elements.slice(row * step, (row + 1) * step), rest));
}

function jsonOf({ id, parameters, inputs, dice }: Request): Uint8Array {
  let thrown = 0;
  const roll = () => dice[thrown++ % dice.length];
  const print = (value: unknown): string => ["", "", " ", "\n\t"][roll() % 4] + bare(value) + " ".repeat(roll() % 2);
  const bare = (value: unknown): string => {
    if (Array.isArray(value)) return `[${value.map(print)}]`;
    if (typeof value === "number") return value.toExponential();
    if (typeof value !== "object") return typeof value === "bigint" ? String(value) : JSON.stringify(value);
    const members = Object.entries(value!).map(([key, v]) => ({ rank: roll(), text: `${print(key)}:${print(v)}` }));
    return `{${members.sort((a, b) => a.rank - b.rank).map((member) => member.text)}}`;
  };
  const tensors = inputs.map(({ name, datatype, shape, elements, form }) => ({
    name,
    datatype,
    shape: shape.map(BigInt),
    ...form === "binary"
      ? { parameters: { binary_data_size: BigInt(rawOf({ datatype, elements }).length) } }
      : { data: form === "flat" ? elements : nest(elements, shape) },
  }));
  return Buffer.from(print({ id, parameters, inputs: tensors }));
}

/** The full protobuf decode of what the parser makes of a body. */
async function decoded(json: Uint8Array, sliceBytes: number, binary: (size: number) => Uint8Array) {
  const { length, parts } = await translateRequest(TARGET, json, sliceBytes);
  const bytes = Buffer.concat(parts.map((part) => typeof part === "number" ? binary(part) : part));
  assert.equal(bytes.length, length);
  return decodeRequest("ModelInfer", new Uint8Array(bytes));
}

const sliceSizes = fc.oneof(fc.integer({ min: 3, max: 40 }), fc.constant(1 << 16));

Deno.test("A REST request decodes to what was sent, whatever the key order, nesting and slice boundaries", async () => {
  await fc.assert(
    fc.asyncProperty(request, sliceSizes, async (sent, sliceBytes) => {
      const binary = sent.inputs.filter((input) => input.form === "binary").map(rawOf);
      const full = await decoded(jsonOf(sent), sliceBytes, () => binary.shift()!);
      assert.deepEqual([full.model_name, full.model_version, full.id], ["m", "3", sent.id]);
      const values = Object.entries(full.parameters).map(([key, parameter]) => [key, parameterValue(parameter)]);
      assert.deepEqual(Object.fromEntries(values), { ...sent.parameters });
      assert.deepEqual(
        full.inputs.map(({ name, datatype, shape, parameters }) => [name, datatype, shape, parameters]),
        sent.inputs.map(({ name, datatype, shape }) => [name, datatype, shape, {}]),
      );
      assert.deepEqual(full.raw_input_contents.map((raw) => new Uint8Array(raw)), sent.inputs.map(rawOf));
    }),
    runs(500),
  );
});

Deno.test("A damaged REST request is refused, or its tensors are what JSON.parse finds", async () => {
  const seen = { refused: 0, agreed: 0 };
  const byte = fc.oneof(fc.constantFrom(...Buffer.from('[]{}",:\\-.e0123456789 ')), fc.nat(255));
  await fc.assert(
    fc.asyncProperty(request, damage(byte), sliceSizes, async (sent, edits, sliceBytes) => {
      const inputs = sent.inputs.filter((input) => input.form !== "binary");
      const json = damaged(jsonOf({ ...sent, inputs }), edits);
      const attempt = (sliceBytes: number) =>
        decoded(json, sliceBytes, (size) => new Uint8Array(size)).catch((error) => {
          assert(error instanceof StatusError && error.status.reason === "invalid_request", error);
        });
      const full = await attempt(sliceBytes);
      assert.deepEqual(full, await attempt(1 << 16));
      if (!full) return void seen.refused++;
      const reference = parseJson(json) as { inputs: { datatype: string; data: unknown }[] };
      assert.deepEqual(
        full.raw_input_contents.map((raw) => new Uint8Array(raw)),
        reference.inputs.map(({ datatype, data }) => rawOf({ datatype, elements: [data].flat(Infinity) })),
      );
      seen.agreed++;
    }),
    runs(2000),
  );
  assert(seen.refused > 100 && seen.agreed > 100, JSON.stringify(seen));
});

Deno.test("A response as JSON or binary holds exactly the backend's tensors", async () => {
  await fc.assert(
    fc.asyncProperty(fc.uniqueArray(tensor, { selector: (t) => t.name }), text, async (outputs, id) => {
      const raw_output_contents = outputs.map(rawOf);
      const response = { model_name: "m", model_version: "", id, parameters: {}, outputs, raw_output_contents };
      const wantsBinary = (name: string) => outputs.some((output) => output.name === name && output.form === "binary");
      const { json, binary = [] } = await translateResponse(response, wantsBinary);
      const body = parseJson(Buffer.concat(json)) as { outputs: { name: string; datatype: string; data?: [] }[] };
      assert.deepEqual(body.outputs.map(({ name }) => name), outputs.map(({ name }) => name));
      assert.deepEqual(
        body.outputs.map(({ datatype, data }) => data ? rawOf({ datatype, elements: data }) : binary.shift()),
        raw_output_contents,
      );
    }),
    runs(300),
  );
});
