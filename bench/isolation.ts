/** What a client that streams large frames costs a protected stream of small ones. */
import { CAMERA_PERIOD_MS, frame, runFlows, SIZES, WARM_UP_CALLS } from "./rig/client.ts";
import { added, pair, printTable, printTarget, type Spread, spread } from "./rig/figures.ts";
import { CAMERA } from "./rig/proxies.ts";
import type { Rig } from "./rig/rig.ts";

/** The large frames come a little slower, so that the small ones meet them at every phase. */
const BULK_PERIOD_MS = CAMERA_PERIOD_MS + 0.5;
/** Covers the two clients starting at different times. */
const OVERHANG_CALLS = 30;

export default async function isolation(rig: Rig): Promise<void> {
  const { address: backend } = await rig.backend();
  const models = { small: CAMERA, bulk: { ...CAMERA, class: "normal" } };
  const routes = {
    direct: backend,
    vig: (await rig.vig(rig.config({ grpc_endpoint: backend }, models))).address,
    "vig, two slots": (await rig.vig(rig.config({ grpc_endpoint: backend, slots: 2 }, models))).address,
    nginx: (await rig.nginx(backend)).address,
  };
  const [small, bulk] = [[frame(rig, "small", SIZES["1 KB"])], [frame(rig, "bulk", SIZES["6.2 MB"])]];
  const count = Math.ceil((rig.settings.seconds ?? 5) * 30);
  const rows: string[][] = [];
  const gains: Record<string, Spread> = {};
  for (const [name, address] of Object.entries(routes).filter(([name]) => rig.settings.via.test(name))) {
    const camera = { address, files: small, count: count + OVERHANG_CALLS, periodMs: CAMERA_PERIOD_MS };
    const [, [alone]] = await runFlows(rig, [[{ ...camera, count: WARM_UP_CALLS, periodMs: 0 }], [camera]]);
    const [[[beside]]] = await Promise.all([
      runFlows(rig, [[camera]]),
      runFlows(rig, [[{ address, files: bulk, count: count + 2 * OVERHANG_CALLS, periodMs: BULK_PERIOD_MS }]]),
    ]);
    const [before, after] = [alone, beside].map((figures) => spread(figures.slice(OVERHANG_CALLS)));
    gains[name] = added(after, before);
    rows.push([name, ...[before, after, gains[name]].map(pair)]);
  }
  await printTable("A 1 KB stream at 30 Hz: p50 / p99 in ms", ["", "alone", "beside 6.2 MB at 30 Hz", "gain"], rows);
  if (gains.vig) printTarget("gain at p99", gains.vig.p99, 2, "ms");
}
