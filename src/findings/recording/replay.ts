/** Feeds a recording's events to the core again, and compares what it decides with what was recorded. */
import type { Action } from "../../core/events.ts";
import { Scheduler } from "../../core/scheduler.ts";
import type { Step } from "./format.ts";
import type { Segment } from "./read.ts";

export interface Replay {
  segments: number;
  events: number;
  decisions: number;
  /** The first step that came out differently. The replay ends there. */
  difference?: { unixMs: number; vig: string; step: Step; replayed: Action[] };
}

export function replay(segments: Iterable<Segment>): Replay {
  const result: Replay = { segments: 0, events: 0, decisions: 0 };
  for (const segment of segments) {
    const { checkpoint, clock, vig } = segment.header;
    const scheduler = Scheduler.restore(checkpoint);
    result.segments++;
    for (const entry of segment.entries()) {
      if (!("step" in entry)) continue;
      const { step } = entry;
      const replayed = scheduler.handle(step.event, step.atMs);
      if (JSON.stringify(replayed) !== JSON.stringify(step.actions)) {
        return { ...result, difference: { unixMs: clock.unixMs + step.atMs - clock.atMs, vig, step, replayed } };
      }
      result.events++;
      result.decisions += replayed.length;
    }
  }
  return result;
}
