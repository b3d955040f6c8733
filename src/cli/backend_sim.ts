/** `vig backend sim`: an OIP server over a simulated accelerator. */
import { Command, InvalidArgumentError } from "commander";
import { printable } from "../findings/printable.ts";
import type { SimModel } from "../servers/sim.ts";
import { address, positiveNumber, wholeNumber } from "./flags.ts";

interface Flags {
  config?: string;
  listen?: string;
  model?: SimModel[];
  slots?: number;
  slowdown: number;
  inputBytes?: number;
  outputBytes?: number;
  seed: number;
}

const DEFAULT_LISTEN = "127.0.0.1:8001";

export const backendSim: Command = new Command("sim")
  .description("serve models on a simulated accelerator: real sockets and real waiting, no computation")
  .option("-c, --config <file>", "serve this config's models at its endpoint, as slow as their profiles")
  .option(
    "--model <name=p50[/p99][xROWS]>",
    "a model and its runtime in ms, such as detector=15/17.5; repeatable",
    model,
  )
  .option("--listen <address>", `where to listen (default: the config's endpoint, else ${DEFAULT_LISTEN})`, address)
  .option("--slots <n>", "inferences that run at once (default: the config's, else 1)", wholeNumber)
  .option("--slowdown <factor>", "how many times as long an inference takes beside another", positiveNumber, 1)
  .option("--input-bytes <n>", "the input size that the metadata gives (default: a 224 × 224 image)", wholeNumber)
  .option("--output-bytes <n>", "the size of an answer (default: 16)", wholeNumber)
  .option("--seed <n>", "of the runtimes", wholeNumber, 1)
  .action(async (flags: Flags) => {
    const { startSim } = await import("../servers/sim.ts");
    const { SAMPLE_MODELS, simModelsOf } = await import("../servers/sim_models.ts");
    const { tunedTransport } = await import("../servers/tuned_transport.ts");
    const config = flags.config ? await (await import("../config/config.ts")).loadConfig(flags.config) : undefined;
    const evidence = config && await (await import("../identity/evidence.ts")).storedEvidence(config);
    const given = [...config ? simModelsOf(config, evidence) : [], ...flags.model ?? []];
    const named = given.length ? given : SAMPLE_MODELS;
    const { inputBytes, outputBytes, seed } = flags;
    const models = [...new Map(named.map((model) => [model.name, { ...model, inputBytes, outputBytes }])).values()];
    const slots = flags.slots ?? config?.backend.slots ?? evidence?.slots ?? 1;
    const listen = flags.listen ?? config?.backend.grpc_endpoint ?? DEFAULT_LISTEN;
    const server = await startSim(models, {
      listen,
      transport: tunedTransport,
      slots,
      seed,
      slowdown: () => flags.slowdown,
    });
    for (const signal of ["SIGINT", "SIGTERM"] as const) {
      Deno.addSignalListener(signal, () => {
        server.kill();
        Deno.exit(0);
      });
    }
    for (const model of models) console.error(`  ${printable(model.name)}: ${costOf(model)}`);
    console.log(`simulated accelerator with ${slots} slot${slots > 1 ? "s" : ""} listening on ${server.address}`);
  });

function costOf({ p50Ms, p99Ms = p50Ms, rows, tokenCost }: SimModel): string {
  const ms = (value: number): string => `${Number(value.toFixed(2))} ms`;
  if (tokenCost) return `${ms(tokenCost.baseMs)} and ${ms(tokenCost.unitMs)} a token`;
  return `p50 ${ms(p50Ms)}, p99 ${ms(p99Ms)}${rows ? ` for ${rows} rows` : ""}`;
}

function model(text: string, earlier: SimModel[] = []): SimModel[] {
  const [, name, p50, p99 = p50, rows] = /^(.+)=(\d+(?:\.\d+)?)(?:\/(\d+(?:\.\d+)?))?(?:x([1-9]\d*))?$/.exec(text) ??
    [];
  if (!name) throw new InvalidArgumentError("Expected NAME=P50, NAME=P50/P99 or NAME=P50/P99xROWS, with times in ms.");
  if (Number(p99) < Number(p50)) throw new InvalidArgumentError("The p99 cannot be below the p50.");
  return [...earlier, { name, p50Ms: Number(p50), p99Ms: Number(p99), rows: rows ? Number(rows) : undefined }];
}
