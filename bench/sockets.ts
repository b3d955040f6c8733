/** Whether the simulation tells the truth: the same scenarios over real sockets, in real time. */
import { printTable, printTarget } from "./rig/figures.ts";
import type { Rig } from "./rig/rig.ts";
import { outcomeOf, serveScenario } from "./rig/scenario.ts";

export default async function sockets(rig: Rig): Promise<void> {
  const { only, seconds = 15 } = rig.settings;
  for (const name of ["four-cameras", "roomy"].filter((name) => only.test(name))) {
    using scenario = await serveScenario(rig, name);
    const simulated = await outcomeOf(rig, "simulate", scenario.config, seconds);
    const real = await outcomeOf(rig, "bench", scenario.config, seconds);
    const columns = ["keep-newest", "vig"].flatMap((policy) =>
      [simulated, real].map(({ policies }) => policies.find((figures) => figures.policy === policy)!.streams)
    );
    const stale = columns[0].map((_, stream) => columns.map((streams) => streams[stream].stalePermille!));
    await printTable(
      `${name}: stale ‰ over ${seconds} s`,
      ["", "keep-newest, simulated", "over sockets", "vig, simulated", "over sockets"],
      stale.map((figures, stream) => [columns[0][stream].stream, ...figures.map((value) => value.toFixed(0))]),
    );
    printTarget("vig's largest difference", Math.max(...stale.map(([, , a, b]) => Math.abs(a - b))), 20, "‰");
    console.log();
  }
}
