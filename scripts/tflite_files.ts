/** A real TFLite library and two real networks, for the tests and the example. Both come from Google, through npm. */
import { join } from "node:path";
import { npmFiles } from "./cache.ts";

export type HandSize = "full" | "lite";

/** TFLite 2.9 with XNNPACK and no GPU delegate, from the TensorFlow.js project. */
export async function tfliteLibrary(arch: typeof Deno.build.arch = Deno.build.arch): Promise<string> {
  const platform = arch === "aarch64" ? "linux_arm64" : "linux_amd64";
  return join(await npmFiles("tfjs-tflite-node@0.0.2"), "cc_deps", platform, "libtensorflowlite_c.so");
}

/** A MediaPipe hand-landmark network. Both sizes take FP32 [1, 224, 224, 3] and give the same four outputs. */
export async function handNetwork(size: HandSize): Promise<string> {
  return join(await npmFiles("@mediapipe/hands@0.4.1675469240"), `hand_landmark_${size}.tflite`);
}

/** Writes a Triton-style repository that holds a hand-landmark network under each given name. */
export async function writeHandRepository(folder: string, models: Record<string, HandSize>): Promise<void> {
  for (const [name, size] of Object.entries(models)) {
    await Deno.mkdir(join(folder, name, "1"), { recursive: true });
    await Deno.writeFile(join(folder, name, "1", "model.tflite"), await Deno.readFile(await handNetwork(size)));
  }
}
