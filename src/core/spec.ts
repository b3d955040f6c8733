/** What the core is told about the accelerator and its models. Plain JSON; models and variants are known by index. */

export const Class = { Protected: 0, High: 1, Normal: 2, BestEffort: 3 } as const;
export type Class = typeof Class[keyof typeof Class];

export const Policy = { Fifo: 0, Latest: 1, NeverDrop: 2 } as const;
export type Policy = typeof Policy[keyof typeof Policy];

export const Overflow = { RejectNew: 0, RejectOldest: 1, Backpressure: 2 } as const;
export type Overflow = typeof Overflow[keyof typeof Overflow];

/** 64 bits, high half first. */
export type Tag = readonly [number, number];

export interface CoreSpec {
  slots: number;
  /** Requests handed over, per slot, before the running one has answered. Absent: the core chooses. */
  pipeliningDepth?: number;
  /** The floor of the margin on planned runtimes. */
  marginPercent: number;
  inferenceTimeoutMs: number;
  /** Run everything at once and drop nothing; only learn. */
  observe: boolean;
  /** A later spec may change or append models, but never moves one. */
  models: ModelSpec[];
  noCorun: [number, number][];
  /** Measured: `model` takes `factor` times as long while `beside` runs too. */
  slowdowns: { model: number; beside: number; factor: number }[];
}

export interface ModelSpec {
  class: Class;
  policy: Policy;
  capacity: number;
  overflow: Overflow;
  periodMs?: number;
  deadlineMs?: number;
  maxAgeMs?: number;
  /** Absent: every frame if protected, else 0. */
  minRateHz?: number;
  minRuntime?: { budgetMs: number; windowMs: number };
  minQuality: number;
  dwellMs: number;
  /** The server that runs it. */
  endpoint: number;
  stateful: boolean;
  /** The approved variants. The first is the fixed fallback. */
  variants: VariantSpec[];
  /** Set where a request may run in quanta, of tokens or of rows. */
  quanta?: { minUnits: number; cost?: QuantumCost };
}

export interface VariantSpec {
  /** Higher is better. */
  quality: number;
  preprocessMs: number;
  /** From a profile. Absent: learned from traffic. */
  runtime?: { p50Ms: number; p99Ms: number };
  /** The environment contradicts the profile. */
  contradicted: boolean;
  /** The core chooses among a model's variants only if all of them carry the same tag. */
  meaning?: Tag;
}

/** A quantum takes `baseMs + context × contextMs + units × unitMs`. */
export interface QuantumCost {
  baseMs: number;
  contextMs: number;
  unitMs: number;
}
