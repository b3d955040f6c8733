/** Something that `doctor` or `serve` tells the operator. */
export interface Finding {
  /** The kind, such as `capacity`. Scripts depend on it. */
  id: string;
  status: "ok" | "warn" | "fail";
  model?: string;
  variant?: string;
  /** The camera, for a finding at run time. */
  stream?: string;
  message: string;
  fix?: string;
}

/** Findings with the same key are about the same thing. */
export function findingKey({ id, model, variant, stream }: Finding): string {
  return JSON.stringify([id, model, variant, stream]);
}
