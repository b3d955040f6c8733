/** What many models and connections do to a call, and to a scrape. */
import { MAX_CONNECTIONS } from "../src/gateway/limits.ts";
import { frame, runFlows, WARM_UP_CALLS } from "./rig/client.ts";
import { added, pair, printTable, quantile, spread, timeMs } from "./rig/figures.ts";
import type { Rig } from "./rig/rig.ts";

const CASES = [[1, 1], [64, 256], [640, Math.min(2560, MAX_CONNECTIONS)]];
const CALLS = 500;
const SCRAPES = 11;

export default async function scale(rig: Rig): Promise<void> {
  const { address: backend } = await rig.backend();
  const rows: string[][] = [];
  for (const [models, connections] of CASES) {
    const label = `${models} models, ${connections} connections`;
    if (!rig.settings.only.test(label)) continue;
    const names = Array.from({ length: models }, (_, index) => `m${index}`);
    const config = rig.config({ grpc_endpoint: backend }, Object.fromEntries(names.map((name) => [name, {}])));
    await using vig = await rig.vig(config);
    const flow = { files: names.map((name) => frame(rig, name, 1024)), connections, count: CALLS, periodMs: 4 };
    const timed = await runFlows(
      rig,
      [backend, vig.address].flatMap((address) => [
        [{ ...flow, address, count: WARM_UP_CALLS, periodMs: 0 }],
        [{ ...flow, address }],
      ]),
    );
    const [direct, through] = [timed[1][0], timed[3][0]].map(spread);

    let text = "";
    const scrapes: number[] = [];
    while (scrapes.length < SCRAPES) {
      scrapes.push(await timeMs(async () => text = await (await fetch(`http://${vig.admin}/metrics`)).text()));
    }
    const scrape = [quantile(scrapes, 0.5).toFixed(1), (text.length / 1000).toFixed(0)];
    rows.push([label, pair(direct), pair(added(through, direct)), ...scrape]);
  }
  await printTable(
    "1 KB calls at 250 Hz that go round the models and connections: p50 / p99 in ms",
    ["", "direct", "vig adds", "scrape ms", "scrape KB"],
    rows,
  );
}
