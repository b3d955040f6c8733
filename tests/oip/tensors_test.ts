import assert from "node:assert/strict";
import { decodeRequest, encodeRequest } from "../../src/oip/codec.ts";
import {
  checkSize,
  inputData,
  numbersOf,
  packBytes,
  packNumbers,
  parameterValue,
  rawToContents,
  toParameter,
  unpackBytes,
} from "../../src/oip/tensors.ts";

const overTheWire = (request: object) => decodeRequest("ModelInfer", encodeRequest("ModelInfer", request));

Deno.test("typed contents and raw bytes hold the same data, at each datatype's limits", () => {
  const limits = {
    BOOL: [true, false],
    UINT8: [0, 255],
    UINT16: [0, 65535],
    UINT32: [0, 2 ** 32 - 1],
    UINT64: [0n, 2n ** 64n - 1n],
    INT8: [-128, 127],
    INT16: [-32768, 32767],
    INT32: [-(2 ** 31), 2 ** 31 - 1],
    INT64: [-(2n ** 63n), 2n ** 63n - 1n],
    FP32: [-0.5, Infinity],
    FP64: [Number.MIN_VALUE, -Number.MAX_VALUE],
  };
  for (const [datatype, values] of Object.entries(limits)) {
    const raw = packNumbers(datatype, values);
    const contents = rawToContents(datatype, raw);
    assert.deepEqual(Object.values(contents), [values], datatype);
    assert.deepEqual(inputData(overTheWire({ inputs: [{ datatype, shape: [2], contents }] })), [raw], datatype);
  }
});

Deno.test("raw data is little-endian, and may lie at any offset", () => {
  assert.deepEqual([...numbersOf("FP16", new Uint8Array([9, 0x00, 0x3c]).subarray(1))], [1]);
  assert.deepEqual([...packBytes(["é", ""])], [2, 0, 0, 0, 0xc3, 0xa9, 0, 0, 0, 0]);
});

Deno.test("data that does not fit its description is refused", () => {
  assert.throws(() => unpackBytes(new Uint8Array([5, 0, 0, 0, 1])), /runs past the end/);
  assert.throws(() => unpackBytes(new Uint8Array([0, 0])), /runs past the end/);
  assert.throws(() => numbersOf("FP32", new Uint8Array(5)), /no whole number/);
  assert.throws(() => numbersOf("constructor", new Uint8Array(4)), /unknown datatype/);
  assert.throws(() => rawToContents("FP16", new Uint8Array(2)), /no typed contents/);
  assert.throws(() => checkSize({ name: "x", datatype: "UINT8", shape: [-1, -2] }, new Uint8Array(2)), /shape/);
});

Deno.test("an input in shared memory takes no raw entry", () => {
  const inputs = [{ parameters: { shared_memory_region: toParameter("r") } }, {}];
  const data = inputData(overTheWire({ inputs, raw_input_contents: [new Uint8Array([7])] }));
  assert.deepEqual(data.map((bytes) => [...bytes]), [[], [7]]);
});

Deno.test("parameters keep their value, false and zero too", () => {
  for (const value of [false, "", 0n, -5n, 2n ** 64n - 1n, 0.25]) {
    assert.equal(parameterValue(overTheWire({ parameters: { p: toParameter(value) } }).parameters.p), value);
  }
});
