/** A partial plan: the accelerator and the flows after some steps, and what those steps have cost. */
import { arrivalMs, captureMs, fastest, type Flow, newestItem, type Option, type Problem } from "./problem.ts";
import { NEVER } from "./state.ts";
import { AGE_WEIGHT, PROMISE_FACTOR } from "./weights.ts";

export const MAX_FLOWS = 32;
export const MAX_SLOTS = 8;

/**
 * A flow's cells: its next item, when that can start, until when its result is fresh, when the next result is due, and
 * the last item that its rate allows that to be.
 */
export const NEXT = 0, READY = 1, FRESH = 2, DUE = 3, LAST = 4, FLOW_CELLS = 5;
/** A slot's cells, as in `Slot`. */
const FREE = 0, SAFE_FREE = 1, MODEL = 2, RUN_DUE = 3, RUN_WEIGHT = 4, SLOT_CELLS = 5;

/** Beyond this many standard deviations a risk is taken as none. */
const RISK_SIGMAS = 2.5;

/** Nodes are reused from search to search. Times start as fractions, so that the engine stores them as such at once. */
export class Node {
  readonly flows = new Float64Array(MAX_FLOWS * FLOW_CELLS);
  readonly slots = new Float64Array(MAX_SLOTS * SLOT_CELLS);
  /** When the next step can start: by the medians, and if the last lower-class step takes as long as promised. */
  timeMs = 0.5;
  safeTimeMs = 0.5;
  /** When the last slot comes free. */
  emptyMs = 0.5;
  /** The mean of the times at which the slots come free. */
  progressMs = 0.5;
  variance = 0.5;
  paid = 0.5;
  /** `paid`, plus an estimate of all that is to come. */
  score = 0.5;
  /** Equal for nodes that have served the same items last. */
  signature = 0;

  parent: Node | undefined = undefined;
  flow = 0;
  item = 0;
  option: Option | undefined = undefined;
  units = 0;
  startMs = 0.5;
  finishMs = 0.5;
  safeFinishMs = 0.5;
  /** The first cell of the slot that the step took. */
  private slot = 0;

  begin({ flows, slots }: Problem): void {
    this.parent = undefined;
    this.paid = this.variance = this.signature = 0;
    slots.forEach(({ freeMs, safeFreeMs, model, dueMs, weight }, i) =>
      this.slots.set([freeMs, safeFreeMs, model, dueMs, weight], i * SLOT_CELLS)
    );
    this.settle(slots.length, 0);
    flows.forEach((flow, i) => {
      const cell = i * FLOW_CELLS;
      this.flows[cell + FRESH] = flow.freshUntilMs;
      if (flow.isCamera) this.expectFrame(flow, cell, flow.request ? 0 : 1, flow.firstDue, this.timeMs);
      else this.expectItem(flow, cell, 0, 0);
    });
  }

  /** Becomes `parent` with one more run placed on its first free slot. `alone`: it waits for the others to end. */
  place(
    problem: Problem,
    parent: Node,
    index: number,
    atMs: number,
    runMs: number,
    option: Option,
    alone: boolean,
  ): void {
    const flow = problem.flows[index];
    const slotCells = problem.slots.length * SLOT_CELLS;
    const { slots, flows } = this;
    for (let i = problem.flows.length * FLOW_CELLS - 1; i >= 0; i--) flows[i] = parent.flows[i];
    for (let i = 0; i < slotCells; i++) slots[i] = parent.slots[i];
    this.parent = parent;
    this.flow = index;
    this.option = option;
    this.units = 0;
    this.paid = parent.paid;
    this.signature = parent.signature;
    let slot = 0;
    for (let i = SLOT_CELLS; i < slotCells; i += SLOT_CELLS) if (slots[i + FREE] < slots[slot + FREE]) slot = i;
    this.slot = slot;
    this.startMs = Math.max(atMs, parent.timeMs);
    this.safeFinishMs = Math.max(this.startMs, parent.safeTimeMs);
    const scale = runMs / option.medianMs;
    const tookMs = slotCells > SLOT_CELLS ? this.share(problem, flow, runMs, alone) : runMs;
    this.finishMs = this.startMs + tookMs;
    // Margins do not add up: a plan allows for one overrun at a time.
    this.safeFinishMs += tookMs;
    if (!flow.isProtected) {
      this.safeFinishMs = Math.max(this.safeFinishMs, this.startMs + tookMs * option.safeMs / option.medianMs);
    }
    const idleMs = this.startMs - parent.timeMs;
    const inherited = idleMs > 0
      ? Math.max(parent.variance - idleMs * idleMs / 4, flow.jitterMs * flow.jitterMs)
      : parent.variance;
    this.variance = inherited + option.variance * scale * scale;
    slots[slot + FREE] = this.finishMs;
    slots[slot + SAFE_FREE] = this.safeFinishMs;
    slots[slot + MODEL] = flow.model;
    this.settle(problem.slots.length, this.startMs);
  }

  /** Delays the start past runs that it may not join, slows those that it does, and returns how long it takes. */
  private share({ slots: { length }, interference }: Problem, flow: Flow, runMs: number, alone: boolean): number {
    const { slots } = this;
    const { count, factors } = interference;
    const cells = length * SLOT_CELLS;
    for (let i = 0; i < cells; i += SLOT_CELLS) {
      if (i === this.slot || slots[i + MODEL] < 0) continue;
      if (!alone && factors[flow.model * count + slots[i + MODEL]] < Infinity) continue;
      this.startMs = Math.max(this.startMs, slots[i + FREE]);
      this.safeFinishMs = Math.max(this.safeFinishMs, slots[i + SAFE_FREE]);
    }
    let tookMs = runMs;
    for (let i = 0; i < cells; i += SLOT_CELLS) {
      const leftMs = slots[i + FREE] - this.startMs;
      if (i === this.slot || leftMs <= 0 || slots[i + MODEL] < 0) continue;
      const slowed = factors[flow.model * count + slots[i + MODEL]];
      const slows = factors[slots[i + MODEL] * count + flow.model];
      const togetherMs = Math.min(runMs * slowed, leftMs * slows);
      const delayMs = togetherMs * (1 - 1 / slows);
      tookMs += togetherMs * (1 - 1 / slowed);
      const overMs = slots[i + SAFE_FREE] - slots[i + RUN_DUE];
      this.paid += slots[i + RUN_WEIGHT] * (Math.max(overMs + delayMs, 0) - Math.max(overMs, 0)) + AGE_WEIGHT * delayMs;
      slots[i + FREE] += delayMs;
      slots[i + SAFE_FREE] += delayMs;
    }
    return tookMs;
  }

  private settle(slotCount: number, fromMs: number): void {
    let firstMs = NEVER, safeMs = NEVER, lastMs = 0, sumMs = 0;
    for (let i = 0; i < slotCount * SLOT_CELLS; i += SLOT_CELLS) {
      const freeMs = Math.max(this.slots[i + FREE], fromMs);
      firstMs = Math.min(firstMs, freeMs);
      safeMs = Math.min(safeMs, Math.max(this.slots[i + SAFE_FREE], fromMs));
      lastMs = Math.max(lastMs, freeMs);
      sumMs += freeMs;
    }
    this.timeMs = firstMs;
    this.safeTimeMs = safeMs;
    this.emptyMs = lastMs;
    this.progressMs = sumMs / slotCount;
  }

  /** The run just placed serves this frame of a camera. */
  serveFrame(camera: Flow, item: number): void {
    const cell = this.flow * FLOW_CELLS;
    const { flows, finishMs } = this;
    const capturedMs = captureMs(camera, item);
    const freshMs = flows[cell + FRESH];
    const dueMs = Math.min(flows[cell + DUE], capturedMs + camera.deadlineMs);
    const periods = Math.min(item + 1 - flows[cell + NEXT], camera.maxAgeMs / camera.periodMs);
    this.paid += this.harm(camera, camera.staleWeight, freshMs) + this.harm(camera, camera.lateWeight, dueMs) +
      this.option!.penalty * Math.max(periods, 1) + AGE_WEIGHT * (finishMs - capturedMs) - camera.reward;
    this.paid += camera.thinningCost * Math.max(item - flows[cell + LAST], 0);
    this.claim(camera, camera.staleWeight, Math.min(freshMs, dueMs));
    flows[cell + FRESH] = Math.max(freshMs, capturedMs + camera.maxAgeMs, finishMs);
    this.expectFrame(camera, cell, item + 1, item + camera.stride, this.startMs);
    if (camera.blocking) flows[cell + READY] = Math.max(flows[cell + READY], finishMs);
    this.sign(item);
  }

  /** The run just placed serves the next item of a queue, or `units` of its head. */
  serveItem(queue: Flow, units: number): void {
    const cell = this.flow * FLOW_CELLS;
    const { flows } = this;
    const item = flows[cell + NEXT];
    const dueMs = flows[cell + DUE];
    const reward = queue.quanta ? queue.waitWeight * units * queue.quanta.unitMs : queue.reward;
    this.units = units;
    this.paid += queue.waitWeight * Math.max(this.startMs - flows[cell + FRESH], 0) + this.option!.penalty +
      (queue.quanta ? 0 : this.harm(queue, queue.lateWeight, dueMs)) - reward;
    this.claim(queue, queue.lateWeight, dueMs);
    this.expectItem(queue, cell, item + Math.max(units, 1), queue.serial ? this.finishMs : this.timeMs);
    this.sign(item);
  }

  /** A quantum never delays a protected frame: one that has arrived before the quantum ends is skipped, at its price. */
  skipProtectedFrames({ flows: all }: Problem): void {
    for (let i = 0, cell = 0; i < all.length; i++, cell += FLOW_CELLS) {
      const camera = all[i];
      if (!camera.isCamera || !camera.isProtected || this.flows[cell + READY] >= this.timeMs) continue;
      const next = Math.max(newestItem(camera, this.timeMs), this.flows[cell + NEXT]) + 1;
      this.paid += camera.thinningCost * Math.max(next - this.flows[cell + LAST], 0);
      this.expectFrame(camera, cell, next, Math.max(this.flows[cell + LAST], next), this.timeMs);
    }
  }

  private expectFrame(camera: Flow, cell: number, next: number, last: number, fromMs: number): void {
    this.flows[cell + NEXT] = next;
    this.flows[cell + READY] = arrivalMs(camera, next);
    this.flows[cell + LAST] = last;
    if (last >= NEVER) return void (this.flows[cell + DUE] = NEVER);
    const runMs = fastest(camera).medianMs;
    const dueMs = Math.min(captureMs(camera, last) + camera.deadlineMs, arrivalMs(camera, last + 1) + runMs);
    this.flows[cell + DUE] = Math.max(dueMs, fromMs + runMs);
  }

  /** A queue keeps in its FRESH cell since when it has waited. Only lateness that a plan can avoid is counted. */
  private expectItem(queue: Flow, cell: number, next: number, fromMs: number): void {
    const item = queue.quanta ? next < queue.quanta.units ? 0 : 1 : next;
    const readyMs = item < queue.arrivalsMs.length ? Math.max(queue.arrivalsMs[item], fromMs) : NEVER;
    this.flows[cell + NEXT] = next;
    this.flows[cell + READY] = this.flows[cell + FRESH] = readyMs;
    this.flows[cell + DUE] = readyMs < NEVER && !queue.quanta
      ? Math.max(queue.duesMs[item], readyMs + fastest(queue).medianMs)
      : NEVER;
  }

  /** What it costs that the run just placed may end after `dueMs`. */
  private harm(flow: Flow, weight: number, dueMs: number): number {
    const risk = expectedExcess(this.finishMs - dueMs, this.variance);
    return weight * (flow.isProtected ? risk + PROMISE_FACTOR * Math.max(this.safeFinishMs - dueMs, 0) : risk);
  }

  private claim(flow: Flow, weight: number, dueMs: number): void {
    this.slots[this.slot + RUN_DUE] = dueMs;
    this.slots[this.slot + RUN_WEIGHT] = flow.isProtected ? weight * PROMISE_FACTOR : weight;
  }

  private sign(item: number): void {
    const before = this.parent!.flows[this.flow * FLOW_CELLS + NEXT];
    const after = this.flows[this.flow * FLOW_CELLS + NEXT];
    this.item = item;
    this.signature = this.signature + Math.imul(after - before, Math.imul(this.flow + 1, 0x9e3779b1) >>> 7 ^ 0x5bd1e9) |
      0;
  }
}

/** The mean of max(x, 0) for a normal x, by a cubic that is within 0.02 standard deviations of it. */
export function expectedExcess(mean: number, variance: number): number {
  const squaredWidth = RISK_SIGMAS * RISK_SIGMAS * variance;
  if (mean * mean >= squaredWidth) return mean > 0 ? mean : 0;
  const inside = Math.sqrt(squaredWidth) - Math.abs(mean);
  return (mean > 0 ? mean : 0) + inside * inside * inside / (6 * squaredWidth);
}
