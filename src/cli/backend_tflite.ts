/** `vig backend tflite`: an OIP server over TFLite. */
import { Command, Option } from "commander";
import { printable } from "../findings/printable.ts";
import type { Libraries } from "../servers/tflite_api.ts";
import { address, jsonFlag } from "./flags.ts";
import { printJson, table } from "./output.ts";

interface Flags {
  modelRepository: string;
  library: string;
  gpuLibrary?: string;
  listen: string;
  cpu?: boolean;
  check?: boolean;
  json?: boolean;
}

export const backendTflite: Command = new Command("tflite")
  .description("Serve TFLite models on the GPU delegate")
  .requiredOption("--model-repository <folder>", "holds MODEL/VERSION/model.tflite")
  .requiredOption("--library <file>", "TFLite's C API: libtensorflowlite_c.so or libtensorflowlite_jni.so")
  .option("--gpu-library <file>", "the GPU delegate (default: the one beside --library, else --library itself)")
  .option("--listen <address>", "where to listen", address, "127.0.0.1:8001")
  .addOption(new Option("--cpu", "run on XNNPACK instead, for comparison").conflicts("gpuLibrary"))
  .option("--check", "do not serve: print each model's delegated share and runtime")
  .addOption(jsonFlag().implies({ check: true }))
  .action((flags: Flags) => {
    const { library, gpuLibrary, cpu } = flags;
    return (flags.check ? check : serve)(flags, { library, gpuLibrary, delegate: cpu ? "XNNPACK" : "GPU" });
  });

async function serve({ modelRepository, listen }: Flags, libraries: Libraries): Promise<void> {
  const { startTflite } = await import("../servers/tflite.ts");
  const server = await startTflite(modelRepository, libraries, listen);
  let stopping = false;
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    Deno.addSignalListener(signal, () => {
      // The first signal lets queued requests finish. A second one does not wait for them.
      if (stopping) Deno.exit(1);
      stopping = true;
      server.close().then(() => Deno.exit(0));
    });
  }
  for (const { name, version, facts } of server.models) {
    const share = `${facts.delegatedNodes} of ${facts.nodes} nodes on ${libraries.delegate}`;
    console.error(`  ${printable(name)} version ${version}: ${share}`);
  }
  console.log(`TFLite ${server.models[0].facts.tfliteVersion} listening on ${server.address}`);
}

async function check({ modelRepository, json }: Flags, libraries: Libraries): Promise<void> {
  const { checkModels } = await import("../servers/tflite.ts");
  const models = await checkModels(modelRepository, libraries);
  if (models.some((model) => model.refusal)) Deno.exitCode = 1;
  if (json) {
    return printJson({
      delegate: libraries.delegate,
      models: models.map(({ tfliteVersion, delegatedNodes, runMs, ...model }) => ({
        ...model,
        delegated_nodes: delegatedNodes,
        run_ms: runMs,
        tflite_version: tfliteVersion,
      })),
    });
  }
  const rows = models.map(({ name, version, nodes, delegatedNodes, runMs, refusal }) => [
    printable(name),
    version,
    nodes === undefined ? "" : `${delegatedNodes} of ${nodes}`,
    runMs?.toFixed(1) ?? "",
    refusal ? `refused: ${printable(refusal.split("\n")[0])}` : "ok",
  ]);
  const head = ["model", "version", `nodes on ${libraries.delegate}`, "run ms", "result"];
  console.log(await table(head, rows, (column) => column > 0 && column < head.length - 1));
}
