/** How long the accelerator stands idle between two queued 6.2 MB requests. */
import { frame, runFlows, SIZES } from "./rig/client.ts";
import { pair, printRatio, printTable, spread } from "./rig/figures.ts";
import type { Rig } from "./rig/rig.ts";

/** Long enough for the next request to have arrived whole, even through grpc-js. */
const RUNTIME_MS = 50;
const MODEL = `hold_${RUNTIME_MS}`;
/** A client sends again this long after its answer, so that its upload does not share the cores with the hand-off. */
const PAUSE_MS = 20;
/** The first calls find the accelerator idle and the code cold. */
const UNCOUNTED_CALLS = 3;
/** The part of the gap that does not depend on the size. */
const FLOOR = "vig, with 1 KB requests instead";

export default async function handoff(rig: Rig): Promise<void> {
  const [staging, plain] = await Promise.all([rig.backend(), rig.backend("instant_server.py", "--no-staging")]);
  const vig = (backend: object) => rig.vig(rig.config(backend, { [MODEL]: {} }));
  const governors = {
    "vig": await vig({ grpc_endpoint: staging.address }),
    "vig, without staging or pipelining": await vig({ grpc_endpoint: plain.address, pipelining_depth: 0 }),
    "store-and-forward on grpc-js": await rig.grpcProxy(plain.address, "--serial"),
    [FLOOR]: await vig({ grpc_endpoint: staging.address }),
  };
  const [large, small] = [[frame(rig, MODEL, SIZES["6.2 MB"])], [frame(rig, MODEL, SIZES["1 KB"])]];
  const count = UNCOUNTED_CALLS + Math.ceil((rig.settings.seconds ?? 4) * 1000 / RUNTIME_MS / 3);
  const steps = await runFlows(
    rig,
    Object.entries(governors).map(([name, { address }]) =>
      [0, 1, 2].map((firstConnection) => ({
        address,
        files: name === FLOOR ? small : large,
        firstConnection,
        count,
        periodMs: 0,
        pauseMs: PAUSE_MS,
        parameter: "idle_us",
      }))
    ),
  );
  const gaps = steps.map((flows) => spread(flows.flatMap((figures) => figures.slice(UNCOUNTED_CALLS))));
  await printTable(
    `Idle gap between queued 6.2 MB requests of ${RUNTIME_MS} ms each`,
    ["", "p50 / p99 ms"],
    Object.keys(governors).map((name, index) => [name, pair(gaps[index])]),
  );
  printRatio("gap against the better store-and-forward", gaps[0].p50, Math.min(gaps[1].p50, gaps[2].p50), 0.33);
}
