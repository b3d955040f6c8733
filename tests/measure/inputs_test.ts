import assert from "node:assert/strict";
import { guessedInputs, readSamples, syntheticRequest } from "../../src/measure/inputs.ts";
import { encodeRequest } from "../../src/oip/codec.ts";
import { checkSize, numbersOf } from "../../src/oip/tensors.ts";

const model = (shape: number[], datatype = "UINT8") => ({ name: "m", inputs: [{ name: "x", datatype, shape }] });

Deno.test("open dimensions are guessed by the layout, and the guess is owned up to", () => {
  const cases = [
    [[-1, 3, 8, 8], [1, 3, 8, 8], false],
    [[-1, 3, -1, -1], [1, 3, 224, 224], true],
    [[-1, -1, -1, 3], [1, 224, 224, 3], true],
    [[-1, -1, -1, -1], [1, 3, 224, 224], true],
    [[-1, -1, 3], [224, 224, 3], true],
    [[3, -1, -1], [3, 224, 224], true],
    [[-1, -1], [1, 16], true],
  ] as [number[], number[], boolean][];
  for (const [shape, concrete, guessed] of cases) {
    assert.deepEqual(syntheticRequest(model(shape)).inputs[0].shape, concrete);
    assert.equal(guessedInputs(model(shape)).length, Number(guessed));
  }
  assert.deepEqual(syntheticRequest(model([-1, 5]), { rows: 7 }).inputs[0].shape, [7, 5]);
  assert.deepEqual(guessedInputs(model([-1, -1]), { shapes: { x: [2, 2] } }), []);
});

Deno.test("made-up data fits its shape in every datatype, and floats are noise in the unit range", () => {
  for (const datatype of ["BOOL", "UINT8", "INT16", "INT32", "UINT64", "FP16", "BF16", "FP32", "FP64", "BYTES"]) {
    const { inputs, raw_input_contents } = syntheticRequest(model([3, 700], datatype));
    checkSize(inputs[0], raw_input_contents[0]);
  }
  const values = [...numbersOf("FP32", syntheticRequest(model([500], "FP32")).raw_input_contents[0])];
  assert.ok(values.every((value) => value >= 0 && value <= 1) && new Set(values).size > 100);
  assert.throws(() => syntheticRequest(model([1e6, 1e6])), /larger than a message/);
});

Deno.test("samples are raw tensors or whole requests, and one that does not fit is named", async () => {
  const folder = await Deno.makeTempDir();
  try {
    await Deno.writeFile(`${folder}/a.raw`, new Uint8Array(12));
    await Deno.writeFile(`${folder}/b.pb`, encodeRequest("ModelInfer", syntheticRequest(model([5, 3]))));
    const samples = await readSamples(model([-1, 3]), folder);
    assert.deepEqual(samples.map(({ inputs }) => inputs[0].shape), [[4, 3], [5, 3]]);
    await assert.rejects(readSamples(model([-1, 5]), folder), /a\.raw is no sample/);
  } finally {
    await Deno.remove(folder, { recursive: true });
  }
});
