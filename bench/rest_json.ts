/** An image as JSON: the time to read and write it, and the longest that other streams are held up meanwhile. */
import { Buffer } from "node:buffer";
import { setImmediate } from "node:timers/promises";
import { translateRequest } from "../src/oip/rest_request.ts";
import { translateResponse } from "../src/oip/rest_response.ts";
import { packNumbers } from "../src/oip/tensors.ts";
import { printTable, quantile, timeMs } from "./rig/figures.ts";

const ELEMENTS = 640 * 640 * 3;
const REPEATS = 7;

export default async function restJson(): Promise<void> {
  const values = Float32Array.from({ length: ELEMENTS }, Math.random);
  const tensor = { name: "x", datatype: "FP32", shape: [ELEMENTS] };
  const json = Buffer.from(JSON.stringify({ inputs: [{ ...tensor, data: Array.from(values) }] }));
  const response = {
    ...{ model_name: "m", model_version: "", id: "", parameters: {}, outputs: [tensor] },
    raw_output_contents: [packNumbers("FP32", values)],
  };
  const ways: Record<string, () => unknown> = {
    "read: vig": () => translateRequest({ name: "m", version: "" }, json),
    "read: one JSON.parse": () => new Float32Array(JSON.parse(json.toString()).inputs[0].data),
    "write: vig": () => translateResponse(response, () => false),
    "write: one JSON.stringify": () => Buffer.from(JSON.stringify(Array.from(values))),
  };
  const rows: string[][] = [];
  for (const [name, work] of Object.entries(ways)) {
    const runs: number[][] = [];
    while (runs.length < REPEATS) runs.push(await timeWithStall(work));
    rows.push([name, ...[0, 1].map((figure) => quantile(runs.map((run) => run[figure]), 0.5).toFixed(1))]);
  }
  const title = `640 × 640 × 3 FP32, ${(json.length / 1e6).toFixed(0)} MB as JSON: median of ${REPEATS} runs, in ms`;
  await printTable(title, ["", "in all", "longest stall"], rows);
}

async function timeWithStall(work: () => unknown): Promise<[totalMs: number, stallMs: number]> {
  let totalMs: number | undefined;
  let stallMs = 0;
  setImmediate().then(() => timeMs(async () => await work())).then((ms) => totalMs = ms);
  while (totalMs === undefined) stallMs = Math.max(stallMs, await timeMs(() => setImmediate()));
  return [totalMs, stallMs];
}
