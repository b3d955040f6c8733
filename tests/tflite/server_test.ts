import assert from "node:assert/strict";
import { once } from "node:events";
import http2 from "node:http2";
import { join } from "node:path";
import { encodeRequest, pathOf } from "../../src/oip/codec.ts";
import { framed } from "../../src/oip/framing.ts";
import { Code } from "../../src/oip/status.ts";
import { numbersOf, packNumbers } from "../../src/oip/tensors.ts";
import * as tflite from "../../src/servers/tflite.ts";
import {
  handNetwork,
  runPython,
  startTflite,
  temporaryFolder,
  tfliteLibrary,
  writeHandRepository,
} from "../support/real.ts";
import { VIG } from "../support/vig.ts";
import { connect, differenceFromLitert, frame, INPUT, runTflite } from "./support.ts";

const tinyModel = (repository: string, folder: string, operation: string, type: string) =>
  runPython(join(import.meta.dirname!, "tiny_model.py"), [join(repository, folder, "model.tflite"), operation, type]);

Deno.test("the TFLite server on XNNPACK", async (t) => {
  // Freed memory is overwritten, so that any use of it is a crash.
  await using server = await startTflite(VIG, { env: { MALLOC_PERTURB_: "165" } });
  using client = connect(server.grpc);
  const successes = async () =>
    (await client.call("ModelStatistics", { name: "hand_lite" })).model_stats[0].inference_stats!.success!.count;

  await t.step("is live and ready, and describes its models", async () => {
    assert.equal((await client.call("ServerLive", {})).live, true);
    assert.equal((await client.call("ServerReady", {})).ready, true);
    assert.equal((await client.call("ModelReady", { name: "hand_full" })).ready, true);
    assert.equal((await client.call("ModelReady", { name: "other" })).ready, false);
    const { inputs, outputs } = await client.call("ModelMetadata", { name: "hand_lite" });
    assert.deepEqual(inputs, [INPUT]);
    assert.deepEqual(outputs.map(({ shape }) => shape), [[1, 63], [1, 1], [1, 1], [1, 63]]);
  });

  await t.step("matches ai-edge-litert within 1e-3 on a photograph", async () => {
    for (const size of ["full", "lite"] as const) {
      const difference = await differenceFromLitert(server.grpc, size);
      assert.ok(difference <= 1e-3, `${size} differs by ${difference}`);
    }
    assert.equal(await successes(), 1);
  });

  await t.step("refuses each wrong request as an invalid argument, and runs none of them", async () => {
    const good = frame("hand_lite");
    const [data] = good.raw_input_contents!;
    const parameters = { shared_memory_region: { string_param: "frames" } };
    const cases: [object, RegExp][] = [
      [{ inputs: [{ ...INPUT, name: "image" }] }, /takes input_1 FP32 \[1,224,224,3\], not image/],
      [{ inputs: [{ ...INPUT, datatype: "INT32" }] }, /not input_1 INT32/],
      [{ inputs: [{ ...INPUT, datatype: "FLOAT" }] }, /unknown datatype/],
      [{ inputs: [{ ...INPUT, shape: [1, 3, 224, 224] }] }, /not input_1 FP32 \[1,3,224,224\]/],
      [{ inputs: [{ ...INPUT, shape: [1] }], raw_input_contents: [data.subarray(0, 4)] }, /not input_1 FP32 \[1\]/],
      [{ raw_input_contents: [data.subarray(1)] }, /elements/],
      [{ raw_input_contents: [new Uint8Array(data.length + 4)] }, /elements/],
      [{ raw_input_contents: [] }, /elements/],
      [{ inputs: [], raw_input_contents: [] }, /not no inputs/],
      [{ inputs: [INPUT, INPUT], raw_input_contents: [data, data] }, /takes input_1/],
      [{ inputs: [{ ...INPUT, parameters }], raw_input_contents: [] }, /no shared memory/],
      [{ outputs: [{ name: "Identity", parameters }] }, /no shared memory/],
      [{ outputs: [{ name: "Identity", parameters: { classification: { int64_param: 3n } } }] }, /classification/],
      [{ outputs: [{ name: "boxes" }] }, /no output "boxes"/],
    ];
    for (const [change, message] of cases) {
      await assert.rejects(
        client.infer({ ...good, ...change }),
        (error: { status: { code: number; message: string } }) => {
          assert.match(error.status.message, message);
          return error.status.code === Code.INVALID_ARGUMENT;
        },
      );
    }
    await assert.rejects(client.call("SystemSharedMemoryRegister", { name: "frames" }), /not implement/);
    await client.infer(good);
    assert.equal(await successes(), 2);
  });

  await t.step("never runs a request that was cut off, and outlives a client that says goodbye", async () => {
    const session = http2.connect(`http://${server.grpc}`);
    const send = async (bytes: Uint8Array) => {
      const stream = session.request({ ":method": "POST", ":path": pathOf("ModelInfer") });
      const [headers] = await once(stream.end(bytes).resume(), "response");
      return Number(headers["grpc-status"]);
    };
    const whole = framed(encodeRequest("ModelInfer", frame("hand_lite")));
    for (const bytes of [whole.subarray(0, -1), new Uint8Array(), framed(Uint8Array.of(0xff))]) {
      assert.equal(await send(bytes), Code.INVALID_ARGUMENT);
    }
    await new Promise<void>((closed) => session.close(closed));
    await client.infer(frame("hand_lite"));
    assert.equal(await successes(), 3);
  });

  await t.step("answers each request of a stream, where an error leaves it open", async () => {
    const printed = await runPython(join(import.meta.dirname!, "stream.py"), [server.grpc]);
    assert.equal(printed, "[('a', False), ('b', True), ('c', False)]\n");
  });
});

Deno.test("the highest version is served, with inputs matched by name, raw or typed", async () => {
  await using repository = temporaryFolder();
  await tinyModel(repository.path, "m/9", "ADD", "INT32");
  await tinyModel(repository.path, "m/10", "SUB", "INT32");
  const server = await tflite.startTflite(repository.path, { library: await tfliteLibrary(), delegate: "XNNPACK" });
  await using _ = { [Symbol.asyncDispose]: server.close };
  using client = connect(server.address);
  const input = (name: string) => ({ name, datatype: "INT32", shape: [2] });
  const values = { b: [1, 2], a: [30, 50] };
  const raw = {
    inputs: Object.keys(values).map(input),
    raw_input_contents: Object.values(values).map((numbers) => packNumbers("INT32", numbers)),
  };
  const typed = {
    inputs: Object.entries(values).map(([name, int_contents]) => ({ ...input(name), contents: { int_contents } })),
  };
  for (const request of [raw, typed]) {
    const answer = await client.infer({ model_name: "m", model_version: "10", ...request });
    assert.deepEqual([...numbersOf("INT32", answer.raw_output_contents[0])], [29, 48]);
    assert.equal(answer.model_version, "10");
  }
  await assert.rejects(client.infer({ model_name: "m", model_version: "9", ...raw }), /unknown model/);
});

Deno.test("what cannot be served is a clear error at start", async (t) => {
  const writeModel = async (repository: string, bytes: Uint8Array) => {
    await Deno.mkdir(join(repository, "m/1"), { recursive: true });
    await Deno.writeFile(join(repository, "m/1/model.tflite"), bytes);
  };
  const network = await Deno.readFile(await handNetwork("lite"));
  const notAModel = /cannot serve model "m": .*model\.tflite is not a TFLite model/;
  const cases: [string, (repository: string) => unknown, RegExp, string[]?][] = [
    ["an empty repository", () => {}, /no models in/],
    ["no repository", () => {}, /is not a folder/, ["--model-repository", "/nowhere"]],
    ["no version folder", (at) => Deno.mkdir(join(at, "m")), /model "m" has no version folder/],
    ["no model file", (at) => Deno.mkdir(join(at, "m/1"), { recursive: true }), /model\.tflite is missing/],
    ["an empty file", (at) => writeModel(at, new Uint8Array()), notAModel],
    ["a text file", (at) => writeModel(at, new TextEncoder().encode("version https://git-lfs/spec/v1\n")), notAModel],
    ["half a model", (at) => writeModel(at, network.subarray(0, network.length / 2)), notAModel],
    ["a custom operation", (at) => tinyModel(at, "m/1", "CUSTOM", "FLOAT32"), /Unheard[^]*cannot serve model "m"/],
    ["a string tensor", (at) => tinyModel(at, "m/1", "EQUAL", "STRING"), /tensor "a" has TFLite type 5/],
    ["no library", (at) => writeHandRepository(at, { m: "lite" }), /cannot load TFLite's C API/, [
      "--library",
      "/no.so",
    ]],
    ["another library", (at) => writeHandRepository(at, { m: "lite" }), /undefined symbol/, ["--library", "libm.so.6"]],
  ];
  for (const [name, prepare, message, flags = []] of cases) {
    await t.step(name, async () => {
      await using repository = temporaryFolder();
      await prepare(repository.path);
      const { code, stdout, stderr } = await runTflite(repository.path, "--cpu", ...flags);
      assert.match(stderr, message);
      assert.deepEqual([code, stdout], [1, ""]);
    });
  }
});
