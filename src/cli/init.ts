import { Command } from "commander";
import { resolve } from "node:path";
import { address, jsonFlag } from "./flags.ts";
import { printJson } from "./output.ts";

interface Flags {
  endpoint: string;
  output: string;
  model?: string[];
  modelRepository?: string;
  json?: boolean;
}

export const init: Command = new Command("init")
  .description("write a first config from what the backend serves")
  .requiredOption("--endpoint <host:port>", "the inference server's gRPC address", address)
  .option("-o, --output <file>", "the config to write, which must not exist; - prints it", "vig.yaml")
  .option("--model <name...>", "these models, instead of all that the server lists")
  .option("--model-repository <dir>", "the server's model folder, so that vig can notice swapped weights")
  .addOption(jsonFlag())
  .action(async ({ endpoint, output, model, modelRepository, json }: Flags) => {
    const { firstConfig } = await import("../doctor/init.ts");
    const { commandFor } = await import("../findings/command.ts");
    const { text, models } = await firstConfig(endpoint, model, modelRepository && resolve(modelRepository));
    if (output === "-") return json ? printJson({ models, text }) : console.log(text.trimEnd());
    await Deno.writeTextFile(output, text, { createNew: true }).catch((cause: unknown) => {
      if (!(cause instanceof Deno.errors.AlreadyExists)) throw cause;
      throw new Error(`${output} exists, and init never overwrites. Choose another file with -o.`, { cause });
    });
    const path = resolve(output);
    if (json) return printJson({ config: path, models });
    const next = (subcommand: string): string => commandFor({ path }, subcommand);
    console.log(`Wrote ${output} with ${models.length} ${models.length === 1 ? "model" : "models"}.`);
    if (models.length === 0) console.log("The server lists none: name them in the file, or with --model.");
    console.log(`Give each camera's model its contract there, then run:`);
    console.log(["profile", "doctor", "serve"].map((subcommand) => `  ${next(subcommand)}`).join("\n"));
    console.log(`Unsure of the rates? ${next("serve")} --observe passes everything through and proposes contracts.`);
  });
