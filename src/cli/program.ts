/** The `vig` command. Subcommands import their work lazily, so that `--help` starts fast. */
import { Command, CommanderError } from "commander";
import project from "../../deno.json" with { type: "json" };
import { printable } from "../findings/printable.ts";
import { messageOf } from "../oip/status.ts";
import { backend } from "./backend.ts";
import { bench } from "./bench.ts";
import { calibrate } from "./calibrate.ts";
import { completion } from "./completion.ts";
import { demo } from "./demo.ts";
import { doctor } from "./doctor.ts";
import { explain } from "./explain.ts";
import { init } from "./init.ts";
import { profile } from "./profile.ts";
import { pollOnEveryTurn } from "./self.ts";
import { serve } from "./serve.ts";
import { simulate } from "./simulate.ts";
import { top } from "./top.ts";

const EXIT_NO = 1;
const EXIT_USAGE = 2;

export function program(): Command {
  const vig = new Command("vig")
    .description("An inference governor for robots: decides what runs, waits or is dropped on a shared accelerator.")
    .version(`vig ${project.version} (${Deno.build.target}, Deno ${Deno.version.deno})`);
  for (
    const command of [demo, init, doctor, profile, calibrate, serve, simulate, bench, top, explain, backend, completion]
  ) {
    vig.addCommand(command);
  }
  for (const timed of [demo, profile, calibrate, serve, bench, backend]) timed.hook("preAction", pollOnEveryTurn);
  return vig;
}

/** A subcommand says "no" by throwing, or by setting `Deno.exitCode`. */
export async function run(args: string[]): Promise<void> {
  const throwOnUsage = (command: Command): Command => {
    command.commands.forEach(throwOnUsage);
    return command.exitOverride();
  };
  try {
    await throwOnUsage(program()).parseAsync(args, { from: "user" });
  } catch (error) {
    if (error instanceof CommanderError) Deno.exit(error.exitCode === 0 ? 0 : EXIT_USAGE);
    console.error(messageOf(error).split("\n").map(printable).join("\n"));
    Deno.exit(EXIT_NO);
  }
}
