/** How a call ends: gRPC's status codes, and the reasons that vig gives for its own refusals. */

export const Code = {
  OK: 0,
  CANCELLED: 1,
  UNKNOWN: 2,
  INVALID_ARGUMENT: 3,
  DEADLINE_EXCEEDED: 4,
  NOT_FOUND: 5,
  ALREADY_EXISTS: 6,
  PERMISSION_DENIED: 7,
  RESOURCE_EXHAUSTED: 8,
  FAILED_PRECONDITION: 9,
  ABORTED: 10,
  OUT_OF_RANGE: 11,
  UNIMPLEMENTED: 12,
  INTERNAL: 13,
  UNAVAILABLE: 14,
  DATA_LOSS: 15,
  UNAUTHENTICATED: 16,
} as const;

const REASON_CODES = {
  superseded: Code.ABORTED,
  stale: Code.ABORTED,
  queue_full: Code.RESOURCE_EXHAUSTED,
  too_large: Code.RESOURCE_EXHAUSTED,
  memory_full: Code.RESOURCE_EXHAUSTED,
  backend_unavailable: Code.UNAVAILABLE,
  shutting_down: Code.UNAVAILABLE,
  backend_timeout: Code.DEADLINE_EXCEEDED,
  deadline: Code.DEADLINE_EXCEEDED,
  invalid_request: Code.INVALID_ARGUMENT,
  unauthenticated: Code.UNAUTHENTICATED,
  forbidden: Code.PERMISSION_DENIED,
  broken_chain: Code.INTERNAL,
  internal: Code.INTERNAL,
} as const;

export type Reason = keyof typeof REASON_CODES;

/** The largest message in either direction. */
export const MAX_MESSAGE_BYTES = 256 * 2 ** 20;

/** gRPC metadata or HTTP headers, with lower-case names. */
export type Metadata = Record<string, string | string[] | undefined>;

export interface Status {
  readonly code: number;
  readonly message: string;
  /** Set where vig itself ended the call. */
  readonly reason?: Reason;
  /** The backend's trailers, error details among them. */
  readonly trailers?: Metadata;
}

export const OK: Status = { code: Code.OK, message: "" };

/** The reason is the message's first word, because stock clients show only the message. */
export function refusal(reason: Reason, detail: string): Status {
  return { code: REASON_CODES[reason], message: `${reason} (${detail})`, reason };
}

/** A status that is thrown. */
export class StatusError extends Error {
  constructor(readonly status: Status, options?: ErrorOptions) {
    super(status.message, options);
  }
}

export function invalid(detail: string): StatusError {
  return new StatusError(refusal("invalid_request", detail));
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The status to answer with for anything caught. */
export function statusOf(error: unknown): Status {
  return error instanceof StatusError ? error.status : refusal("internal", messageOf(error));
}

/** What Triton answers over HTTP for an error of its own. Any other code is 400. */
const HTTP_FOR_CODE: Record<number, number> = {
  [Code.NOT_FOUND]: 404,
  [Code.INTERNAL]: 500,
  [Code.UNIMPLEMENTED]: 501,
  [Code.UNAVAILABLE]: 503,
};

const HTTP_FOR_REASON: Partial<Record<Reason, number>> = {
  unauthenticated: 401,
  forbidden: 403,
  superseded: 409,
  stale: 409,
  too_large: 413,
  queue_full: 429,
  memory_full: 429,
  backend_timeout: 504,
  deadline: 504,
};

export function httpStatusOf({ code, reason }: Status): number {
  return (reason && HTTP_FOR_REASON[reason]) ?? HTTP_FOR_CODE[code] ?? 400;
}
