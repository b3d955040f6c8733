/** `vig backend tflite` in a child process, on the real TFLite library. */
import { temporaryFolder } from "../../scripts/cache.ts";
import { type HandSize, tfliteLibrary, writeHandRepository } from "../../scripts/tflite_files.ts";
import { freePort, RealServer } from "./real_process.ts";

export interface TfliteOptions {
  /** Default: `hand_full` and `hand_lite`. Their input is `input_1`, FP32 [1, 224, 224, 3]. */
  models?: Record<string, HandSize>;
  /** Default: `--cpu`. */
  flags?: string[];
  library?: string;
  oneCore?: boolean;
  env?: Record<string, string>;
}

/** `vig` is the command that runs it. */
export async function startTflite(
  [program, ...first]: string[],
  { models = { hand_full: "full", hand_lite: "lite" }, flags = ["--cpu"], library, ...launch }: TfliteOptions = {},
): Promise<RealServer & { grpc: string; repository: string }> {
  const folder = temporaryFolder();
  await writeHandRepository(folder.path, models);
  const grpc = `127.0.0.1:${freePort()}`;
  const source = ["--model-repository", folder.path, "--library", library ?? await tfliteLibrary()];
  return await RealServer.start({
    program,
    args: [...first, "backend", "tflite", ...source, "--listen", grpc, ...flags],
    ...launch,
    readyText: "listening on",
    cleanUp: async () => await folder[Symbol.asyncDispose](),
  }, { grpc, repository: folder.path });
}
