/** The GPU path's logic, against a test delegate inside the real TFLite. No GPU runs here. */
import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { ROOT } from "../../scripts/cache.ts";
import type { ModelInferResponse } from "../../src/oip/messages.ts";
import { Code } from "../../src/oip/status.ts";
import { numbersOf } from "../../src/oip/tensors.ts";
import { MAX_QUEUED } from "../../src/servers/tflite_model.ts";
import { run, startTflite, temporaryFolder, tfliteLibrary, writeHandRepository } from "../support/real.ts";
import { until, VIG } from "../support/vig.ts";
import { connect, frame, runTflite } from "./support.ts";

const [RUN, WAIT, FAIL] = [0, 1, -1];

/** A folder with the test delegate under its name on Android, and a repository with the model `m`. */
async function testDelegate(mode: string) {
  const folder = temporaryFolder();
  const [file, gate, repository] = ["libtensorflowlite_gpu_jni.so", "gate", "models"].map((name) =>
    join(folder.path, name)
  );
  const library = await tfliteLibrary();
  const source = [join(import.meta.dirname!, "test_delegate.c"), `-DMODE=${mode}`, `-DGATE="${gate}"`];
  const tflite = [`-I${dirname(library)}/../include`, library, `-Wl,-rpath,${dirname(library)}`];
  await run("gcc", ["-shared", "-fPIC", "-o", file, ...source, ...tflite]);
  await writeHandRepository(repository, { m: "lite" });
  return { ...folder, repository, flags: ["--gpu-library", file], openGate: () => Deno.writeTextFile(gate, "") };
}

function report({ raw_output_contents }: ModelInferResponse) {
  const [thread, earlierRuns, label] = numbersOf("FP32", raw_output_contents[0]);
  return { thread, earlierRuns, label };
}

Deno.test("without a GPU delegate the server does not start, and names both ways out", async () => {
  await using repository = temporaryFolder();
  await writeHandRepository(repository.path, { m: "lite" });
  const { code, stderr } = await runTflite(repository.path);
  assert.match(stderr, /no GPU delegate in [^]*--gpu-library.*--cpu/);
  assert.equal(code, 1);
});

for (
  const [name, mode, message] of [
    ["finds no device", "NO_DEVICE", /model "m": the GPU delegate did not start/],
    ["refuses a model", "REFUSES", /model "m": the GPU delegate refuses/],
    ["leaves even one node to the CPU", "PARTIAL", /model "m": the GPU delegate takes only 166 of its 167 nodes/],
  ] as const
) {
  Deno.test(`the server does not start when the delegate ${name}`, async () => {
    await using delegate = await testDelegate(mode);
    const { code, stdout, stderr } = await runTflite(delegate.repository, ...delegate.flags);
    assert.match(stderr, message);
    assert.deepEqual([code, stdout], [1, ""]);
  });
}

Deno.test("a check reports the share of a partly delegated model, and fails", async () => {
  await using delegate = await testDelegate("PARTIAL");
  const { code, stdout } = await runTflite(delegate.repository, ...delegate.flags, "--json");
  const [model] = JSON.parse(stdout).models;
  assert.deepEqual([code, model.nodes, model.delegated_nodes], [1, 167, 166]);
});

Deno.test("the on-device script records the delegated share beside the CPU's figures", async () => {
  await using delegate = await testDelegate("WHOLE");
  const [script, out] = [join(ROOT, "scripts/measure_tflite.sh"), join(delegate.path, "results")];
  await run("sh", [script, out, delegate.repository, await tfliteLibrary(), ...delegate.flags], {
    env: { VIG: VIG.join(" ") },
  });
  for (const [file, name] of [["delegate.json", "GPU"], ["cpu.json", "XNNPACK"]]) {
    const { delegate, models: [model] } = JSON.parse(await Deno.readTextFile(join(out, file)));
    assert.deepEqual([delegate, model.delegated_nodes, model.run_ms > 0], [name, 167, true]);
  }
});

Deno.test("each model is created, run and deleted on one thread of its own", async () => {
  await using delegate = await testDelegate("WHOLE");
  // The delegate's library is found beside the runtime's.
  const library = join(delegate.path, "libtensorflowlite_jni.so");
  await Deno.symlink(await tfliteLibrary(), library);
  await using server = await startTflite(VIG, { library, flags: [] });
  using client = connect(server.grpc);
  assert.match((await client.call("ServerMetadata", {})).name, /gpu/);

  const threadsOf = async (model: string) => {
    const answers = await Promise.all(Array.from({ length: 20 }, () => client.infer(frame(model, RUN))));
    return [...new Set(answers.map((answer) => report(answer).thread))];
  };
  const threads = (await Promise.all(["hand_full", "hand_lite"].map(threadsOf))).flat();
  assert.equal(threads.length, 2);
  assert.equal(new Set([...threads, server.pid]).size, 3);

  await assert.rejects(client.infer(frame("hand_lite", FAIL)), /running the model failed/);
  assert.equal(report(await client.infer(frame("hand_lite", RUN))).earlierRuns, 20);

  client.close();
  await server.stop();
  await until(() => server.log.match(/deleted on its own thread/g)?.length === 2);
});

Deno.test("a busy model queues in order up to a bound, and holds up no other model", async () => {
  await using delegate = await testDelegate("WHOLE");
  await using server = await startTflite(VIG, { flags: delegate.flags });
  using client = connect(server.grpc);
  const answers = [];
  for (let label = 0; label < MAX_QUEUED; label++) {
    answers.push(client.infer(frame("hand_full", WAIT, label)));
    // The connection shares its bandwidth evenly, so a frame of the same size that is sent later is not ahead.
    await client.infer(frame("hand_lite", RUN));
  }
  await assert.rejects(
    client.infer(frame("hand_full", RUN)),
    (error: { status: { code: number } }) => error.status.code === Code.RESOURCE_EXHAUSTED,
  );
  await delegate.openGate();
  for (const { earlierRuns, label } of (await Promise.all(answers)).map(report)) assert.equal(earlierRuns, label);
  await client.infer(frame("hand_full", RUN));
});
