/** Real networks on each real server in turn. The server has one core, which stands in for the accelerator. */
import type { HandSize } from "../../scripts/tflite_files.ts";
import { handModel, startTflite, startTriton } from "../../tests/support/real.ts";
import type { Rig } from "./rig.ts";

export async function* handServers(
  { settings }: Rig,
  models: Record<string, HandSize>,
): AsyncGenerator<[name: string, server: { grpc: string }]> {
  if (settings.only.test("Triton")) {
    const entries = Object.entries(models).map(async ([name, size]) => [name, await handModel(size)]);
    await using triton = await startTriton({ models: Object.fromEntries(await Promise.all(entries)), oneCore: true });
    yield ["Triton", triton];
  }
  if (settings.only.test("TFLite")) {
    await using tflite = await startTflite(settings.vig, { models, oneCore: true });
    yield ["TFLite", tflite];
  }
}
