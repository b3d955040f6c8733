/** What `vig backend tflite` adds to TFLite's own invoke, with XNNPACK, at a camera's cadence. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { syntheticRequest } from "../src/measure/inputs.ts";
import { encodeRequest } from "../src/oip/codec.ts";
import { Interpreter } from "../src/servers/tflite_interpreter.ts";
import { startTflite, tfliteLibrary } from "../tests/support/real.ts";
import { CAMERA_PERIOD_MS, frame, runFlows, timeInTurns } from "./rig/client.ts";
import { printTable, printTarget, quantile, timeMs } from "./rig/figures.ts";
import type { Rig } from "./rig/rig.ts";

const REQUEST_BYTES = 224 * 224 * 3 * 4;
const WARM_UP_CALLS = 100;
const CALLS_IN_A_TURN = 30;

export default async function tflite(rig: Rig): Promise<void> {
  await using server = await startTflite(rig.settings.vig);
  const libraries = { library: await tfliteLibrary(), delegate: "XNNPACK" } as const;
  const results: [name: string, bareMs: number, servedMs: number][] = [];
  for (const name of ["hand_lite", "hand_full"].filter((name) => rig.settings.only.test(name))) {
    using bare = new Interpreter(join(server.repository, name, "1/model.tflite"), libraries);
    const request = syntheticRequest({ name, inputs: bare.facts.inputs });
    const flow = { address: server.grpc, files: [rig.file(encodeRequest("ModelInfer", request))] };
    bare.run(request.raw_input_contents!);
    await runFlows(rig, [[{ ...flow, count: WARM_UP_CALLS, periodMs: 0 }]]);

    const [bareMs, servedMs]: number[][] = [[], []];
    // In turns, so that the machine's drift falls on both alike.
    for (let turn = 0; turn < (rig.settings.seconds ?? 4); turn++) {
      servedMs.push(
        ...(await runFlows(rig, [[{ ...flow, count: CALLS_IN_A_TURN, periodMs: CAMERA_PERIOD_MS }]])).flat(2),
      );
      for (let call = 0; call < CALLS_IN_A_TURN; call++) {
        bareMs.push(await timeMs(() => Promise.resolve(bare.invoke())));
        await sleep(Math.max(0, CAMERA_PERIOD_MS - bareMs.at(-1)!));
      }
    }
    results.push([name, quantile(bareMs, 0.5), quantile(servedMs, 0.5)]);
  }
  await printTable(
    "A 602 KB request from Python's gRPC, p50 in ms",
    ["", "bare invoke", "through the server"],
    results.map(([name, ...timesMs]) => [name, ...timesMs.map((ms) => ms.toFixed(2))]),
  );
  const files = [frame(rig, "any", REQUEST_BYTES)];
  const [instantMs] = await timeInTurns(rig, [{ address: (await rig.backend()).address, files }], 1);
  console.log(`The same request to a Python server that computes nothing: ${quantile(instantMs, 0.5).toFixed(2)} ms`);
  for (const [name, bareMs, servedMs] of results) {
    printTarget(`${name} against 1.15 × bare + 1 ms`, servedMs, Number((1.15 * bareMs + 1).toFixed(2)), "ms");
  }
}
