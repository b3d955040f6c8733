/** A bounded beam search over the next few runs. Nodes are grouped by time, so that like is compared with like. */
import { appraise } from "./appraisal.ts";
import { FLOW_CELLS, NEXT, Node, READY } from "./node.ts";
import { clamp } from "./numbers.ts";
import { setPrices } from "./prices.ts";
import {
  arrivalMs,
  captureMs,
  fastest,
  type Flow,
  newestItem,
  type Option,
  type Problem,
  type Step,
} from "./problem.ts";
import { NEVER } from "./state.ts";

/** A step always moves on by a group, so this also bounds a plan's length. */
const GROUPS = 14;
const MAX_WIDTH = 4;
/** The beam narrows as flows are added, so that width × flows² stays below this. */
const EFFORT = 600;
/** The horizon holds no more mean runtimes than this. */
const HORIZON_RUNS = 12;
/** A quantum may end at any of so many arrivals of a camera. */
const QUANTUM_ENDS = 4;

/** The last group holds the finished plans. */
const groups: Node[][] = Array.from({ length: GROUPS + 1 }, () => Array.from({ length: MAX_WIDTH }, () => new Node()));
const sizes = new Int32Array(GROUPS + 1);
const root = new Node();
let spare = new Node();

/** The best plan found; empty where nothing can run. */
export function search(problem: Problem): Step[] {
  return new Search(problem).run();
}

class Search {
  private readonly width: number;
  private readonly timePrice: number;
  private readonly fromMs: number;
  private readonly groupMs: number;
  private group = -1;
  private children = 0;

  constructor(private readonly problem: Problem) {
    root.begin(problem);
    sizes.fill(0);
    this.width = clamp(Math.floor(EFFORT / problem.flows.length ** 2), 1, MAX_WIDTH);
    this.timePrice = setPrices(problem);
    this.fromMs = root.progressMs;
    this.groupMs = horizonMs(problem) / GROUPS;
  }

  run(): Step[] {
    this.expand(root);
    for (this.group = 0; this.group < GROUPS; this.group++) {
      for (let i = 0; i < sizes[this.group]; i++) this.expand(groups[this.group][i]);
    }
    const steps: Step[] = [];
    for (let node = sizes[GROUPS] > 0 ? groups[GROUPS][0] : root; node.parent; node = node.parent) {
      const flow = this.problem.flows[node.flow];
      const present = node.item === 0 && flow.request !== undefined;
      if (node.option) steps.push({ flow, present, option: node.option, units: node.units, startMs: node.startMs });
    }
    return steps.reverse();
  }

  private expand(node: Node): void {
    const { flows } = this.problem;
    const idleLimitMs = this.idleLimitMs(node);
    this.children = 0;
    for (let index = 0; index < flows.length; index++) {
      const flow = flows[index];
      const readyMs = node.flows[index * FLOW_CELLS + READY];
      if (readyMs > idleLimitMs || readyMs >= NEVER) continue;
      if (flow.isCamera) this.tryCamera(node, index, idleLimitMs);
      else if (flow.quanta) this.tryQuanta(node, index, readyMs);
      else for (const option of flow.options) this.tryRun(node, index, -1, readyMs, option.medianMs, option, 0);
    }
    if (this.children === 0 && node !== root) this.conclude(node);
  }

  /** To idle for longer than this would waste a gap that some run surely fits. */
  private idleLimitMs(node: Node): number {
    const { flows } = this.problem;
    // Beside other work a run may be slowed or forbidden, so only an empty accelerator is a sure gap.
    const { emptyMs } = node;
    let limitMs = NEVER;
    for (let index = 0; index < flows.length; index++) {
      const flow = flows[index];
      if (flow.quanta) continue;
      let startMs = Math.max(node.flows[index * FLOW_CELLS + READY], emptyMs);
      if (flow.isCamera) startMs = Math.max(startMs, arrivalMs(flow, this.usefulItem(node, index, startMs)));
      limitMs = Math.min(limitMs, startMs + flow.options[0].safeMs);
    }
    return limitMs;
  }

  /** The frame that a camera would run at `atMs`, or its successor where that one is of no use. */
  private usefulItem(node: Node, index: number, atMs: number): number {
    const camera = this.problem.flows[index];
    const next = node.flows[index * FLOW_CELLS + NEXT];
    if (camera.blocking && next === 0) return 0;
    const item = Math.max(newestItem(camera, atMs), next);
    const expires = item > 0 || node !== root;
    const useless = expires && captureMs(camera, item) + camera.maxAgeMs < atMs + fastest(camera).medianMs;
    return useless ? item + 1 : item;
  }

  private tryCamera(node: Node, index: number, idleLimitMs: number): void {
    const camera = this.problem.flows[index];
    const readyMs = Math.max(node.flows[index * FLOW_CELLS + READY], node.timeMs);
    const item = this.usefulItem(node, index, readyMs);
    const atMs = Math.max(arrivalMs(camera, item), readyMs);
    if (atMs > idleLimitMs) return;
    const successorMs = arrivalMs(camera, item + 1);
    const mayHold = atMs === node.timeMs && !camera.blocking && isWorthWaiting(camera, successorMs - atMs);
    for (const option of camera.options) {
      this.tryRun(node, index, item, atMs, option.medianMs, option, 0);
      if (mayHold && successorMs <= idleLimitMs) {
        this.tryRun(node, index, item + 1, successorMs, option.medianMs, option, 0);
      }
    }
  }

  /** Tries the largest quantum, and those that end just before a frame arrives. */
  private tryQuanta(node: Node, index: number, readyMs: number): void {
    const { flows } = this.problem;
    const { fixedMs, unitMs, units, leastUnits, mostUnits, triedUnits, doubtMs } = flows[index].quanta!;
    const [option] = flows[index].options;
    const atMs = Math.max(readyMs, node.timeMs);
    const left = units - node.flows[index * FLOW_CELLS + NEXT];
    const most = Math.min(left, mostUnits);
    const least = Math.min(left, leastUnits);
    const tryMost = (): void => this.tryRun(node, index, -1, atMs, fixedMs + most * unitMs, option, most);
    if (hasOwnSlot(this.problem, flows[index])) return tryMost();
    let sizesLeft = 2 * QUANTUM_ENDS;
    const tryEnding = (endMs: number): boolean => {
      let size = Math.floor((endMs - atMs - fixedMs) / unitMs);
      let runMs = fixedMs + size * unitMs;
      if (size === triedUnits && size + 1 < most && atMs + runMs + unitMs - doubtMs < endMs) {
        size++;
        runMs += unitMs - doubtMs;
      }
      if (size >= least && size < most && sizesLeft-- > 0) this.tryRun(node, index, -1, atMs, runMs, option, size);
      return size < most;
    };
    let boundMs = NEVER;
    for (let other = 0; other < flows.length; other++) {
      const flow = flows[other];
      if (other === index || flow.isCamera || !flow.isProtected || flows[index].isProtected) continue;
      if (this.problem.slots.length === 1) boundMs = Math.min(boundMs, node.flows[other * FLOW_CELLS + READY]);
    }
    if (boundMs < NEVER && tryEnding(boundMs)) return;
    tryMost();
    for (const flow of flows) {
      if (!flow.isCamera) continue;
      const first = newestItem(flow, atMs) + 1;
      const ends = flow.isProtected ? Math.min(flow.stride, QUANTUM_ENDS) : 1;
      for (let item = first; item < first + ends && tryEnding(arrivalMs(flow, item)); item++);
    }
    if (least < most) this.tryRun(node, index, -1, atMs, fixedMs + least * unitMs, option, least);
  }

  /** `item` is a camera's frame, or -1 for the next of a queue. */
  private tryRun(
    node: Node,
    index: number,
    item: number,
    atMs: number,
    runMs: number,
    option: Option,
    units: number,
  ): void {
    const { problem } = this;
    const flow = problem.flows[index];
    const present = flow.request !== undefined && item <= 0;
    if (node === root && !present && flow.rank >= problem.awaitedRank) return;
    for (let alone = false;; alone = true) {
      spare.place(problem, node, index, atMs, runMs, option, alone);
      const slowed = problem.slots.length > 1 && spare.finishMs - spare.startMs > runMs * 1.01 ||
        spare.paid > node.paid;
      if (item < 0) spare.serveItem(flow, units);
      else spare.serveFrame(flow, item);
      if (flow.quanta && !flow.isProtected) spare.skipProtectedFrames(problem);
      this.offer();
      if (alone || !slowed) return;
    }
  }

  /** A plan that has run everything is compared with the others as of the horizon. */
  private conclude(node: Node): void {
    spare.place(this.problem, node, node.flow, this.fromMs + GROUPS * this.groupMs, 0, node.option!, false);
    spare.option = undefined;
    this.offer(GROUPS);
  }

  /** Keeps `spare` if it is among the best of its group. Of two that have served the same, only the better stays. */
  private offer(least = this.group + 1): void {
    const node = spare;
    node.score = appraise(node, this.problem, this.timePrice);
    this.children++;
    const group = clamp(Math.floor((node.progressMs - this.fromMs) / this.groupMs), least, GROUPS);
    const members = groups[group];
    const size = sizes[group];
    let rival = -1;
    for (let i = 0; i < size; i++) {
      if (members[i].signature === node.signature) {
        rival = i;
        break;
      }
      if (size >= (group === GROUPS ? 1 : this.width) && (rival < 0 || members[i].score > members[rival].score)) {
        rival = i;
      }
    }
    if (rival < 0) rival = sizes[group]++;
    else if (members[rival].score <= node.score) return;
    spare = members[rival];
    members[rival] = node;
  }
}

/** Whether the next frame may be fresher by enough to pay for `waitMs` of idling. Rules out putting a run off for ever. */
function isWorthWaiting({ options, periodMs, maxAgeMs, lagMs }: Flow, waitMs: number): boolean {
  const runMs = options[0].medianMs;
  const usableMs = Math.min(maxAgeMs - lagMs - runMs, runMs + waitMs);
  return waitMs < runMs && (periodMs - waitMs) * (runMs + waitMs) > usableMs * waitMs;
}

/** Whether a queue can run all the time, slow nobody, and still leave a slot to the cameras. */
function hasOwnSlot({ flows, slots, interference: { count, factors } }: Problem, queue: Flow): boolean {
  if (slots.length === 1) return false;
  const load = flows.reduce((sum, flow) => sum + (flow.isCamera ? fastest(flow).medianMs / flow.periodMs : 1), 0);
  return load <= slots.length &&
    flows.every((flow) => flow === queue || factors[flow.model * count + queue.model] === 1);
}

/** Twice the longest max age, as far as the steps reach. */
function horizonMs({ flows, slots }: Problem): number {
  let wantedMs = 0, runs = 0, busy = 0;
  for (const flow of flows) {
    const runMs = flow.options[0].medianMs;
    const lastMs = flow.arrivalsMs[Math.min(flow.arrivalsMs.length - 1, 4)];
    wantedMs = Math.max(wantedMs, flow.isCamera ? 2 * flow.maxAgeMs : (lastMs ?? 0) + 2 * runMs);
    if (flow.quanta) continue;
    const rate = flow.isCamera ? 1 / flow.periodMs : flow.load / runMs;
    runs += rate;
    busy += rate * runMs;
  }
  const stepMs = runs > 0 ? Math.max(busy / slots.length, 1) / runs : NEVER;
  return Math.min(wantedMs, HORIZON_RUNS * stepMs);
}
