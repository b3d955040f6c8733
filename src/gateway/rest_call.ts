/** One call at the REST door, and the gRPC calls that are made on its behalf. */
import { decodeResponse, encodeRequest } from "../oip/codec.ts";
import type { ModelConfig, RequestOf, ResponseOf, Rpc } from "../oip/messages.ts";
import type { Target } from "../oip/rest_request.ts";
import { Code, type Metadata, StatusError } from "../oip/status.ts";
import { control } from "./control.ts";
import type { Gateway } from "./gateway.ts";
import type { Exchange } from "./http_door.ts";

export interface RestCall extends Exchange {
  readonly gateway: Gateway;
  /** The model or region that the path names. Empty where it names none. */
  readonly target: Target;
}

/** Under the same rules as a gRPC client's call. Throws a `StatusError`. */
export async function ask<R extends Rpc>(
  { gateway, caller }: RestCall,
  rpc: R,
  request: Partial<RequestOf<R>> = {},
): Promise<ResponseOf<R>> {
  const { status, message = new Uint8Array() } = await control(gateway, caller, rpc, encodeRequest(rpc, request));
  if (status.code !== Code.OK) throw new StatusError(status);
  return decodeResponse(rpc, message);
}

/** Undefined on a server without Triton's extension. */
export function askConfig(call: RestCall): Promise<ModelConfig | undefined> {
  return ask(call, "ModelConfig", call.target).then(({ config }) => config ?? undefined, (error: StatusError) => {
    if (error.status?.code !== Code.UNIMPLEMENTED) throw error;
    return undefined;
  });
}

/** HTTP allows headers that gRPC does not, and a server answers those by failing the call. */
export function asGrpcMetadata(headers: Metadata): Metadata {
  return Object.fromEntries(
    Object.entries(headers)
      .map(([name, value]) => [name, [value].flat().join(", ")])
      .filter(([name, value]) => /^(?!grpc-|inference-header-)[\w.-]+(?<!-bin)$/.test(name) && /^[ -~]*$/.test(value)),
  );
}
