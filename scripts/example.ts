/** `deno task example [FLAGS OF vig bench]`: runs `configs/real-models.yaml` on real networks. */
import { join } from "node:path";
import { parseDocument } from "yaml";
import { startTflite } from "../tests/support/real_tflite.ts";
import { ROOT, temporaryFolder } from "./cache.ts";
import type { HandSize } from "./tflite_files.ts";

export const EXAMPLE_MODELS: Record<string, HandSize> = {
  gripper: "lite",
  overhead: "full",
  doorway: "full",
  conveyor: "full",
  archive: "full",
};

export async function exampleConfig(endpoint: string): Promise<string> {
  const config = parseDocument(await Deno.readTextFile(join(ROOT, "configs/real-models.yaml")));
  config.setIn(["backend", "grpc_endpoint"], endpoint);
  return config.toString();
}

if (import.meta.main) {
  const vig = [Deno.execPath(), "run", "-A", join(ROOT, "main.ts")];
  await using folder = temporaryFolder();
  await using backend = await startTflite(vig, { models: EXAMPLE_MODELS, oneCore: true });
  console.log(`$ vig backend tflite --cpu\n${backend.log}`);
  await Deno.writeTextFile(join(folder.path, "vig.yaml"), await exampleConfig(backend.grpc));
  for (const command of [["profile"], ["doctor"], ["bench", "--seconds", "10", ...Deno.args]]) {
    console.log(`$ vig ${command.join(" ")}`);
    const args = [...vig.slice(1), ...command, "-c", join(folder.path, "vig.yaml")];
    const { success } = await new Deno.Command(vig[0], { args }).spawn().status;
    if (!success) Deno.exitCode = 1;
    console.log();
  }
}
