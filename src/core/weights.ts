/** The objective's exchange rates. The unit is one millisecond in which a `normal` stream holds no fresh result. */

/** By class. */
export const CLASS_WEIGHTS = [100, 5, 1, 0.2];
/** A measurement yields to everything. */
export const PROBE_WEIGHT = 0.1;
/**
 * Planned harm to a protected stream counts this many times its weight, which no gain in a lower class can match.
 * Mere risk counts once.
 */
export const PROMISE_FACTOR = 100;
/** Lateness of a camera's frame, as a share of staleness: the consumer still holds a usable result. */
export const LATE_SHARE = 0.1;
/** Waiting without a contract, as a share of staleness: it yields to its own class's contracts, not to the next's. */
export const WAIT_SHARE = 0.25;
/** A lane's waiting counts double after this long without a run, and so on, so that it cannot starve. */
export const AGEING_MS = 250;
/** Ageing stops short of what a protected stream's risk costs. */
export const MOST_WAIT_WEIGHT = 50;
/** A stream that has been stale all the time counts this much more than an equal that never was, and less than the class above. */
export const SHORTAGE_GAIN = 3;
/** Likewise for one whose frames have all been skipped. */
export const THINNED_GAIN = 3;
/** The worth of running a frame that freshness does not need, per millisecond of its runtime. */
export const FRAME_WORTH = 0.3;
/** The cost of a millisecond of age, which breaks ties. */
export const AGE_WEIGHT = 0.002;
/**
 * By class: the cost of each millisecond saved by giving up quality. It lies above what work without a contract gains
 * from that millisecond, and below what a stale stream does.
 */
export const QUALITY_WEIGHTS = [0.75, 0.75, 0.4, 0.1];
