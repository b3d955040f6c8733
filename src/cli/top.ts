/** `vig top`: a live view of a running governor. */
import { Command } from "commander";
import type { AdminDoor } from "../gateway/admin_client.ts";
import type { GatewayStatus } from "../gateway/status.ts";
import { adminDoor, type AdminFlags, withAdminFlags } from "./admin_flags.ts";
import { jsonFlag, positiveNumber } from "./flags.ts";
import { printJson } from "./output.ts";

interface TopFlags extends AdminFlags {
  once?: boolean;
  json?: boolean;
  interval: number;
}

export const top: Command = withAdminFlags(new Command("top"))
  .description("watch each stream of a running governor")
  .option("--once", "print one view and leave, as in a pipe")
  .option("--interval <seconds>", "between views", positiveNumber, 1)
  .addOption(jsonFlag())
  .action(async (flags: TopFlags): Promise<void> => {
    const { adminFetch } = await import("../gateway/admin_client.ts");
    const { topScreen } = await import("./top_screen.ts");
    const { showLive } = await import("./top_terminal.ts");
    let door: AdminDoor | undefined;
    const ask = async (): Promise<GatewayStatus> =>
      (await adminFetch(door = await adminDoor(flags, door), "/status")).json();
    const first = await ask();
    if (flags.json) printJson(first);
    else if (flags.once || !Deno.stdout.isTerminal()) console.log(topScreen(first, { columns: 80, rows: Infinity }));
    else await showLive(async (size) => topScreen(await ask(), size), flags.interval * 1000);
  });
