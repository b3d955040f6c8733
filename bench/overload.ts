/** `configs/real-models.yaml` on a real server that is kept on one core: keep-newest clients, then vig. */
import { EXAMPLE_MODELS, exampleConfig } from "../scripts/example.ts";
import { Client } from "../src/measure/client.ts";
import type { StreamFigures } from "../src/sim/freshness.ts";
import { printTable, printTarget } from "./rig/figures.ts";
import { handServers } from "./rig/hand_servers.ts";
import type { Rig } from "./rig/rig.ts";
import { outcomeOf } from "./rig/scenario.ts";

export default async function overload(rig: Rig): Promise<void> {
  for await (const [name, backend] of handServers(rig, EXAMPLE_MODELS)) {
    const config = rig.file(await exampleConfig(backend.grpc), "yaml");
    await rig.runVig("profile", "-c", config);
    const aloneMs = await meanRuntimesMs(backend.grpc);
    const { policies: [direct, governed] } = await outcomeOf(rig, "bench", config, rig.settings.seconds ?? 15);

    const cells = ({ stalePermille, resultsPerS }: StreamFigures): string =>
      `${stalePermille?.toFixed(0) ?? "-"} / ${resultsPerS.toFixed(1)}`;
    const runMs = ({ stream }: StreamFigures): number => aloneMs[stream];
    await printTable(
      `${name}: stale ‰ / results a second`,
      ["", "class", "ms alone", "keep-newest", "vig"],
      direct.streams.map((
        each,
        i,
      ) => [each.stream, each.class, runMs(each).toFixed(1), cells(each), cells(governed.streams[i])]),
    );
    const [guarded, ...lower] = governed.streams.map((stream) => stream.resultsPerS * runMs(stream));
    const unusedPercent = 100 - 100 * lower.reduce((sum, ms) => sum + ms) / (1000 - guarded);
    const [before, after] = [direct, governed].map(({ streams }) => streams[0].stalePermille!);
    printTarget("the protected stream's stale time against keep-newest's", after / before, 0.2, "×");
    printTarget("of the time that it leaves, not used by lower classes", unusedPercent, 20, "%");
    console.log();
  }
}

/** By the server's own statistics, so that transport and hand-offs do not count as time that a class got. */
async function meanRuntimesMs(address: string): Promise<Record<string, number>> {
  const client = new Client(address);
  const { model_stats } = await client.call("ModelStatistics", {}).finally(() => client.close());
  return Object.fromEntries(model_stats.map(({ name, inference_stats }) => {
    const { ns, count } = inference_stats!.success!;
    return [name, ns / count / 1e6];
  }));
}
