/** Whole messages to and from bytes. The relay reads envelopes instead, and leaves tensors alone. */
import protobuf from "protobufjs";
import health from "../../proto/health.proto" with { type: "text" };
import inference from "../../proto/inference.proto" with { type: "text" };
import type { InferParameter, InferTensor, RequestOf, ResponseOf, Rpc } from "./messages.ts";

export const root: protobuf.Root = new protobuf.Root();
for (const source of [inference, health]) protobuf.parse(source, root, { keepCase: true });
root.resolveAll();

/** What precedes a call's name in its HTTP/2 path. */
export const SERVICE_PATH = "/inference.GRPCInferenceService/";

export function pathOf(rpc: Rpc): string {
  return rpc === "Check" ? "/grpc.health.v1.Health/Check" : SERVICE_PATH + rpc;
}

const methods: Record<string, protobuf.Method> = {
  ...root.lookupService("inference.GRPCInferenceService").methods,
  ...root.lookupService("grpc.health.v1.Health").methods,
};

export function encodeRequest<R extends Rpc>(rpc: R, request: Partial<RequestOf<R>>): Uint8Array {
  return encode(methods[rpc].resolvedRequestType!, request);
}

export function encodeResponse<R extends Rpc>(rpc: R, response: Partial<ResponseOf<R>>): Uint8Array {
  return encode(methods[rpc].resolvedResponseType!, response);
}

/** Raw tensors in the result are views of `bytes`. Throws on a malformed message. */
export function decodeRequest<R extends Rpc>(rpc: R, bytes: Uint8Array): RequestOf<R> {
  return decode(rpc, methods[rpc].resolvedRequestType!, bytes) as RequestOf<R>;
}

/** Raw tensors in the result are views of `bytes`. Throws on a malformed message. */
export function decodeResponse<R extends Rpc>(rpc: R, bytes: Uint8Array): ResponseOf<R> {
  return decode(rpc, methods[rpc].resolvedResponseType!, bytes) as ResponseOf<R>;
}

const parameterEntry = new protobuf.Type("ParameterEntry")
  .add(new protobuf.Field("key", 1, "string"))
  .add(new protobuf.Field("value", 2, "inference.InferParameter"));
root.add(parameterEntry);

/** One entry of a `parameters` map. */
export function decodeParameter(bytes: Uint8Array): [key: string, value: InferParameter] {
  const { key = "", value = {} } = parameterEntry.toObject(parameterEntry.decode(bytes), { longs: BigInt });
  return [key, value];
}

function encode(type: protobuf.Type, message: object): Uint8Array {
  return type.encode(type.fromObject(message)).finish();
}

function decode(rpc: Rpc, type: protobuf.Type, bytes: Uint8Array): unknown {
  // Parameters and tensor contents need all 64 bits. Shapes and counters do not.
  const exact = rpc === "ModelInfer" || rpc === "ModelStreamInfer";
  const message = type.toObject(type.decode(bytes), { longs: exact ? BigInt : Number, enums: String, defaults: true });
  if (exact) {
    const tensors: InferTensor[] = message.inputs ?? (message.infer_response ?? message).outputs ?? [];
    for (const tensor of tensors) tensor.shape = tensor.shape.map(Number);
  }
  return message;
}
