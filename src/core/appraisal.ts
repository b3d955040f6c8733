/** How good a partial plan is. Lower is better. */
import { DUE, expectedExcess, FLOW_CELLS, FRESH, MAX_FLOWS, type Node, READY } from "./node.ts";
import { fastest, type Problem } from "./problem.ts";
import { NEVER } from "./state.ts";
import { PROMISE_FACTOR } from "./weights.ts";

/** Scratch for `appraise`: the protected flows, the first due first. */
const promisedFlows = new Int32Array(MAX_FLOWS);
const promisedDuesMs = new Float64Array(MAX_FLOWS);

/**
 * A node's score. To what has been paid it adds the harm that can no longer be avoided, and the accelerator time that
 * each flow will need, at its price, so that nodes of different times and freshness can be compared.
 */
export function appraise(node: Node, problem: Problem, timePrice: number): number {
  const all = problem.flows;
  const { flows, timeMs } = node;
  let promised = 0;
  let score = node.paid + timePrice * node.progressMs;
  for (let i = 0, cell = 0; i < all.length; i++, cell += FLOW_CELLS) {
    const flow = all[i];
    const readyMs = flows[cell + READY];
    if (!flow.isCamera) {
      score += flow.waitWeight * Math.max(timeMs - readyMs, 0) - flow.price * node.progressMs;
      if (readyMs >= NEVER) continue;
    }
    const { medianMs, variance } = fastest(flow);
    const finishMs = Math.max(timeMs, readyMs) + medianMs;
    const spread = variance + (timeMs >= readyMs ? node.variance : flow.jitterMs * flow.jitterMs);
    const freshMs = flow.isCamera ? flows[cell + FRESH] : NEVER;
    const dueMs = flows[cell + DUE];
    score += flow.staleWeight * expectedExcess(finishMs - freshMs, spread) +
      flow.lateWeight * expectedExcess(finishMs - dueMs, spread);
    if (flow.isCamera) score -= flow.price * Math.max(freshMs, finishMs);
    if (flow.isProtected) promised = insertByDue(promised, i, Math.min(freshMs, dueMs));
  }
  return score + PROMISE_FACTOR * brokenPromises(node, problem, promised);
}

/** The least harm to the protected flows: each must wait at least for those that are due before it. */
function brokenPromises(node: Node, { flows: all, slots }: Problem, count: number): number {
  const { flows } = node;
  let harm = 0;
  let clearMs = node.safeTimeMs;
  for (let i = 0; i < count; i++) {
    const flow = all[promisedFlows[i]];
    const cell = promisedFlows[i] * FLOW_CELLS;
    const { medianMs } = fastest(flow);
    const finishMs = Math.max(clearMs, flows[cell + READY]) + medianMs;
    clearMs += medianMs / slots.length;
    harm += flow.staleWeight * Math.max(finishMs - flows[cell + FRESH], 0) +
      flow.lateWeight * Math.max(finishMs - flows[cell + DUE], 0);
  }
  return harm;
}

function insertByDue(count: number, flow: number, dueMs: number): number {
  let at = count;
  for (; at > 0 && promisedDuesMs[at - 1] > dueMs; at--) {
    promisedFlows[at] = promisedFlows[at - 1];
    promisedDuesMs[at] = promisedDuesMs[at - 1];
  }
  promisedFlows[at] = flow;
  promisedDuesMs[at] = dueMs;
  return count + 1;
}
