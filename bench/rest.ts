/** The REST front door, with JSON and with binary tensors, against the same tensor sent direct over gRPC. */
import { Buffer } from "node:buffer";
import { syntheticRequest } from "../src/measure/inputs.ts";
import { encodeRequest } from "../src/oip/codec.ts";
import { numbersOf } from "../src/oip/tensors.ts";
import { timeInTurns } from "./rig/client.ts";
import { added, pair, printTable, spread } from "./rig/figures.ts";
import { CAMERA } from "./rig/proxies.ts";
import type { Rig } from "./rig/rig.ts";

const ELEMENTS = { "FP32, 1 KB": 256, "FP32, 600 KB": 150_000, "FP32, 6 MB": 1_500_000 };
const PATH = "/v2/models/camera/infer";

export default async function rest(rig: Rig): Promise<void> {
  const { address: backend } = await rig.backend();
  const { http } = await rig.vig(rig.config({ grpc_endpoint: backend }, { camera: CAMERA }), { rest: true });
  const rows: string[][] = [];
  for (const [label, count] of Object.entries(ELEMENTS).filter(([label]) => rig.settings.only.test(label))) {
    const input = { name: "INPUT", datatype: "FP32", shape: [count] };
    const request = syntheticRequest({ name: "camera", inputs: [input] });
    const [raw] = request.raw_input_contents;
    const head = JSON.stringify({ inputs: [{ ...input, parameters: { binary_data_size: raw.length } }] });
    const json = JSON.stringify({ inputs: [{ ...input, data: Array.from(numbersOf("FP32", raw)) }] });
    const timed = await timeInTurns(rig, [
      { address: backend, files: [rig.file(encodeRequest("ModelInfer", request))] },
      {
        address: http,
        files: [rig.file(Buffer.concat([Buffer.from(head), raw]))],
        rest: { path: PATH, headers: { "inference-header-content-length": `${head.length}` } },
      },
      { address: http, files: [rig.file(json)], rest: { path: PATH, headers: { "content-type": "application/json" } } },
    ], rig.settings.seconds ?? 2);
    const [direct, ...doors] = timed.map(spread);
    const size = `${(json.length / 1e6).toFixed(2)} MB`;
    rows.push([label, pair(direct), ...doors.map((door) => pair(added(door, direct))), size]);
  }
  const head = ["", "direct gRPC", "REST, binary", "REST, JSON", "size as JSON"];
  await printTable("Latency direct, and what REST through vig adds: p50 / p99 in ms", head, rows);
}
