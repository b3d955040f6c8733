/** Whether a model's approved variants mean the same, so that the planner may choose among them. */
import type { Model, Variant } from "../config/config.ts";
import type { Semantics } from "../config/semantics.ts";
import type { Tag } from "../core/spec.ts";
import type { ModelMetadata } from "../oip/messages.ts";
import { tensorText } from "./fingerprint.ts";
import { hashFields } from "./fnv.ts";

export type Signature = Pick<ModelMetadata, "inputs" | "outputs">;

/** The first thing on which two variants disagree. */
export interface Conflict {
  variants: [Variant, Variant];
  /** Such as `input` or `output 0`. */
  place: string;
  /** A key of `semantics`, or `signature`. */
  field: string;
  values: [Aspect["value"], Aspect["value"]];
}

export type Interchange =
  | { state: "single" | "stateful" }
  /** Choice is on. Without `described`, the signature alone decided. */
  | { state: "same"; described: boolean }
  | { state: "conflict"; conflict: Conflict }
  /** These variants lack a description that the others have, or have one that leaves outputs out. */
  | { state: "partly_described"; variants: Variant[] }
  /** Nothing speaks against choice, but the signatures of these are not known yet. */
  | { state: "unknown"; variants: Variant[] };

interface Aspect {
  place: string;
  field: string;
  value: string | number | string[] | undefined;
}

const INPUT_FIELDS = ["layout", "color_space", "normalization", "width", "height"] as const;
const OUTPUT_FIELDS = ["kind", "labels", "coordinates", "unit", "layout"] as const;
const OPAQUE_FIELDS = ["kind", "layout"] as const;

/** Variants that are not approved never run, and so are not compared. */
export function interchange(
  { approved, stateful }: Pick<Model, "approved" | "stateful">,
  signatureOf: (variant: Variant) => Signature | undefined,
): Interchange {
  if (approved.length < 2) return { state: "single" };
  if (stateful) return { state: "stateful" };
  const described = approved.some(isDescribed);
  const silent = described ? approved.filter((variant) => !isDescribed(variant)) : [];
  if (silent.length) return { state: "partly_described", variants: silent };

  const signed = approved.filter(signatureOf);
  const conflict = firstConflict(signed, (variant) => signatureAspects(signatureOf(variant)!)) ??
    firstConflict(approved, (variant) => semanticAspects(variant.semantics));
  if (conflict) return { state: "conflict", conflict };
  // Describing one output of two is half a description too.
  const short = signed.filter((variant) =>
    described && (variant.semantics?.outputs?.length ?? 0) < signatureOf(variant)!.outputs.length
  );
  if (short.length) return { state: "partly_described", variants: short };
  const unsigned = approved.filter((variant) => !signed.includes(variant));
  return unsigned.length ? { state: "unknown", variants: unsigned } : { state: "same", described };
}

/** All that the core learns of a variant's meaning. Interchangeable variants, and only they, carry the same tag. */
export function meaningTag({ semantics }: Variant, signature: Signature): Tag {
  const aspects = [...signatureAspects(signature), ...semanticAspects(semantics)];
  const hash = hashFields(aspects.map(({ place, field, value }) => [place, field, value]));
  return [Number(hash >> 32n), Number(BigInt.asUintN(32, hash))];
}

function isDescribed({ semantics }: Variant): boolean {
  return Boolean(semantics?.outputs?.length || Object.keys(semantics?.input ?? {}).length);
}

/** Outputs keep their order, because `semantics.outputs` and many clients go by position. */
function signatureAspects({ inputs, outputs }: Signature): Aspect[] {
  return [
    { place: "input", field: "signature", value: inputs.map(tensorText).sort().join(", ") },
    { place: "outputs", field: "count", value: outputs.length },
    ...outputs.map((output, index) => ({ place: `output ${index}`, field: "signature", value: tensorText(output) })),
  ];
}

function semanticAspects({ input = {}, outputs = [] }: Semantics = {}): Aspect[] {
  return [
    ...INPUT_FIELDS.map((field) => ({ place: "input", field, value: input[field] })),
    { place: "semantics.outputs", field: "count", value: outputs.length },
    ...outputs.flatMap((output, index) =>
      (output.kind === "opaque" ? OPAQUE_FIELDS : OUTPUT_FIELDS)
        .map((field) => ({ place: `output ${index}`, field, value: output[field] }))
    ),
  ];
}

/** Counts and kinds come before what depends on them, so two lists line up as far as their first difference. */
function firstConflict([first, ...others]: Variant[], aspectsOf: (variant: Variant) => Aspect[]): Conflict | undefined {
  for (const other of others) {
    const theirs = aspectsOf(other);
    for (const [index, { place, field, value }] of aspectsOf(first).entries()) {
      if (JSON.stringify(value) === JSON.stringify(theirs[index].value)) continue;
      return { variants: [first, other], place, field, values: [value, theirs[index].value] };
    }
  }
}
