import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { program } from "../../src/cli/program.ts";
import { startSim } from "../../src/servers/sim.ts";
import { startVig, until, writeConfig } from "../support/vig.ts";
import { tool } from "./rig.ts";

const unit = await Deno.readTextFile("configs/deploy/vig.service");

Deno.test("promtool accepts the alert rules, and each fires on its fault alone", () => {
  for (
    const args of [["check", "rules", "configs/deploy/alerts.yml"], [
      "test",
      "rules",
      "tests/operations/alerts_cases.yml",
    ]]
  ) {
    const { code, text } = tool("promtool", args);
    assert.equal(code, 0, text);
  }
});

Deno.test("systemd-analyze has no word against the unit, and rates it as well confined", async () => {
  await using file = await writeConfig("");
  const analyze = (text: string, ...args: string[]) => {
    // It insists on an executable that exists, and vig is not installed here.
    Deno.writeTextFileSync(`${file.folder}/vig.service`, text.replace("/usr/local/bin/vig", Deno.execPath()));
    return tool("systemd-analyze", [...args, `${file.folder}/vig.service`]);
  };
  assert.deepEqual(analyze(unit, "verify"), { code: 0, text: "" });
  assert.match(analyze(unit.replace("WatchdogSec", "WatchdogSek"), "verify").text, /WatchdogSek/);
  const rating = analyze(unit, "security", "--offline=true", "--threshold=30");
  assert.equal(rating.code, 0, rating.text);
});

Deno.test("the unit and the cron entry use commands and flags that exist", async () => {
  for (const text of [unit, await Deno.readTextFile("configs/deploy/vig.cron")]) {
    const [name, ...args] = /\/usr\/local\/bin\/vig (.*?)(?: 2>|$)/m.exec(text)![1].split(" ");
    const command = program().commands.find((command) => command.name() === name)!;
    assert.deepEqual(command.parseOptions(args), { operands: [], unknown: [] });
  }
});

/** Stands where systemd would, and prints each message. */
const LISTENER = `
import socket, sys
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.bind(sys.argv[1].replace("@", "\\0"))
print("bound", flush=True)
while (message := listener.recv(256).decode()) != "STOPPING=1":
    print(message, flush=True)
print(message)
`;

for (const kind of ["path", "abstract"]) {
  Deno.test(`serve says READY, feeds the watchdog and says STOPPING on a socket of the ${kind} kind`, async () => {
    const sim = await startSim([]);
    await using file = await writeConfig({ backend: { grpc_endpoint: sim.address } });
    const socket = `${kind === "abstract" ? "@" : ""}${file.folder}/notify`;
    const systemd = spawn("python3", ["-c", LISTENER, socket], { stdio: ["ignore", "pipe", "inherit"] });
    const closed = once(systemd, "close");
    let heard = "";
    systemd.stdout.on("data", (chunk) => heard += chunk);
    await until(() => heard === "bound\n");
    const env = { NOTIFY_SOCKET: socket, WATCHDOG_USEC: "150000" };
    Object.entries(env).forEach(([name, value]) => Deno.env.set(name, value));
    const starting = startVig(file.path);
    Object.keys(env).forEach((name) => Deno.env.delete(name));
    await using vig = await starting;
    await until(() => heard.split("WATCHDOG=1").length > 3);
    await vig.stop();
    await closed;
    sim.kill();
    assert.match(heard, /^bound\nREADY=1\n(WATCHDOG=1\n){3,}STOPPING=1\n$/);
  });
}
