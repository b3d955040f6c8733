/** The same requests sent direct and through each proxy. */
import { type Target, timeInTurns } from "./client.ts";
import { added, pair, printTable, type Spread, spread } from "./figures.ts";
import type { Rig } from "./rig.ts";

/** A camera's model, with a max age that even a slow machine meets: a refusal would end the run. */
export const CAMERA = {
  class: "protected",
  queue: { policy: "latest" },
  contract: { period_ms: 33.3, max_age_ms: 1000 },
};

/** By case and proxy. `direct` holds the latency itself, the others what they add to it. */
export type Additions = Record<string, Record<string, Spread>>;

/** `routes` holds `direct` first. */
export async function compareRoutes(
  rig: Rig,
  routes: Record<string, Omit<Target, "files">>,
  cases: Record<string, Omit<Target, "address">>,
): Promise<Additions> {
  const { only, via, seconds = 3 } = rig.settings;
  const names = Object.keys(routes).filter((name) => name === "direct" || via.test(name));
  const results: Additions = {};
  for (const [label, request] of Object.entries(cases).filter(([label]) => only.test(label))) {
    const timed = await timeInTurns(rig, names.map((name) => ({ ...routes[name], ...request })), seconds);
    const [direct, ...others] = timed.map(spread);
    const figures = [direct, ...others.map((through) => added(through, direct))];
    results[label] = Object.fromEntries(names.map((name, index) => [name, figures[index]]));
  }
  await printTable(
    `Latency direct, and what each route adds: p50 / p99 in ms, over ${Math.ceil(seconds * 2) * 15} calls at 30 Hz`,
    ["", ...names],
    Object.entries(results).map(([label, figures]) => [label, ...Object.values(figures).map(pair)]),
  );
  return results;
}
