/** What time is worth, so that partial plans which end at different times can be compared. */
import type { Flow, Problem } from "./problem.ts";
import { FRAME_WORTH, PROMISE_FACTOR } from "./weights.ts";

/** The loads behind a price are rough, and too high a price drowns the real costs, so only this share is asked. */
const PRICE_SHARE = 0.5;
/** A protected stream that is stale for more than this share of the time is so by plan, not by bad luck. */
const PLANNED_STALE_SHARE = 0.05;

/**
 * Prices accelerator time at what it is worth to the first flow that would go short, if the most deserving were served
 * first. Returns what to charge for a millisecond, so that a plan which goes on as things have gone gains nothing by
 * being longer or shorter.
 */
export function setPrices({ flows, slots }: Problem): number {
  let room = slots.length;
  const marginal = flows.toSorted((a, b) => worth(b) - worth(a)).find((flow) => (room -= flow.load) < 0);
  const price = marginal ? worth(marginal) * PRICE_SHARE : 0;
  const spare = Math.max(1 - flows.reduce((sum, { load }) => load < 1 ? sum + load : sum, 0) / slots.length, 0);
  let timePrice = 0;
  let frameRewards = 0;
  for (const flow of flows) {
    if (flow.isCamera) {
      const planned = flow.isProtected && flow.staleShare > PLANNED_STALE_SHARE;
      flow.price = Math.min(worth(flow), price) * flow.load;
      timePrice += flow.price - flow.staleWeight * flow.staleShare * (planned ? PROMISE_FACTOR : 1);
      frameRewards += flow.reward / flow.periodMs;
    } else if (flow.load >= 1) {
      flow.price = flow.waitWeight;
      timePrice += worth(flow) * spare;
    }
  }
  return timePrice + Math.min(frameRewards, FRAME_WORTH);
}

/** What a flow gains from a millisecond of a slot. A queue gains twice: it waits less, and its work gets done. */
function worth(flow: Flow): number {
  return flow.isCamera ? flow.staleWeight * (flow.isProtected ? PROMISE_FACTOR : 1) / flow.load : 2 * flow.waitWeight;
}
