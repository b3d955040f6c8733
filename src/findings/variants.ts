/** What to say about whether a model's variants may stand in for each other. */
import type { Model, Variant } from "../config/config.ts";
import type { Conflict, Interchange } from "../identity/meaning.ts";
import type { Finding } from "./finding.ts";

export function variantFinding(model: Model, interchange: Interchange): Finding {
  return { id: "variants", model: model.name, ...wording(model, interchange) };
}

function wording({ approved }: Model, interchange: Interchange): Omit<Finding, "id"> {
  const off = (why: string, fix: string): Omit<Finding, "id"> => ({
    status: "warn",
    message: `${why}\nautomatic choice is off: "${approved[0].id}" runs unless a request pins another`,
    fix,
  });
  const approveOne = `set approved_variants: [${approved[0].id}]`;
  switch (interchange.state) {
    case "single":
      return { status: "ok", message: "has one approved variant" };
    case "stateful":
      return off("is stateful, and one variant cannot continue another's sequence", approveOne);
    case "conflict":
      return off(conflictText(interchange.conflict), `make them agree, list them as separate models, or ${approveOne}`);
    case "partly_described":
      return off(
        `is only partly described: the semantics of ${named(interchange.variants)} are missing or leave outputs out`,
        "describe every output of every approved variant; kind: opaque is a description too",
      );
    case "unknown":
      return {
        status: "ok",
        message: `the signature of ${named(interchange.variants)} is not known without the backend\n` +
          `serve runs "${approved[0].id}" until it is${
            approved[0].semantics ? "" : "; then the signature alone decides"
          }`,
      };
    case "same":
      if (interchange.described) {
        return { status: "ok", message: `${named(approved)} are interchangeable: same signature, same semantics` };
      }
      return {
        status: "warn",
        message: `${named(approved)} count as interchangeable, and the signature alone decides that\n` +
          "labels in another order, or other coordinates, would be mixed unnoticed",
        fix: "give each variant its semantics",
      };
  }
}

function conflictText({ variants: [a, b], place, field, values: [first, second] }: Conflict): string {
  const head = `${named([a, b])} differ in ${place}, ${field}`;
  if (!Array.isArray(first) || !Array.isArray(second)) {
    const text = (value: typeof first): string =>
      Array.isArray(value) ? `${value.length} labels` : String(value ?? "not stated");
    return `${head}: ${text(first)} against ${text(second)}`;
  }
  if (first.length !== second.length) return `${head}: ${first.length} labels against ${second.length}`;
  const index = first.findIndex((label, index) => label !== second[index]);
  const permuted = JSON.stringify(first.toSorted()) === JSON.stringify(second.toSorted());
  return `${head}: label ${index} is "${first[index]}" against "${second[index]}"${
    permuted ? " (the same labels in another order)" : ""
  }`;
}

function named(variants: Variant[]): string {
  return variants.map(({ id }) => `"${id}"`).join(variants.length > 2 ? ", " : " and ");
}
