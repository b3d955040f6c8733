/** Something that `doctor` or `serve` tells the operator. */
export interface Finding {
  /** The kind, such as `capacity`. Scripts depend on it. */
  id: string;
  status: "ok" | "warn" | "fail";
  model?: string;
  variant?: string;
  message: string;
  fix?: string;
}
