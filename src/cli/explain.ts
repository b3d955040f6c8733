/** `vig explain`: why a request, or a moment, went as it did. */
import { Command, Option } from "commander";
import { type AdminFlags, withAdminFlags } from "./admin_flags.ts";
import { jsonFlag } from "./flags.ts";

export interface ExplainFlags extends AdminFlags {
  from?: string;
  save?: string;
  replay?: boolean;
  proposal?: boolean;
  json?: boolean;
}

export const explain: Command = withAdminFlags(new Command("explain"))
  .description("say why a request or a moment went as it did")
  .argument("[what]", "a request's number or its client's id, or a time such as 14:03 (default: the last minute)")
  .addOption(
    new Option("--from <path>", "read a saved recording, or the folder of serve --record").conflicts("metrics"),
  )
  .option("--save <file>", "save the recording, which holds no tensors or prompts")
  .addOption(new Option("--replay", "check that the recording replays to the same decisions").conflicts("save"))
  .addOption(
    new Option("--proposal", "the contracts that serve --observe proposes so far").conflicts([
      "from",
      "save",
      "replay",
    ]),
  )
  .addOption(jsonFlag())
  .action(async (what: string | undefined, flags: ExplainFlags): Promise<void> => {
    if (what !== undefined && (flags.save || flags.replay || flags.proposal)) {
      explain.error("error: --save, --replay and --proposal take no request or time");
    }
    const { runExplain } = await import("./explain_run.ts");
    await runExplain(what, flags);
  });
