/** Appended to a response, these fields override its model's name and join its parameters. */
import type { Turn } from "../backend/job.ts";
import { encodeResponse } from "../oip/codec.ts";
import { toParameters } from "../oip/tensors.ts";

/** A camera's marks are the same for frame after frame, and encoding them is on the way of each. */
const encoded = new Map<string, Uint8Array>();
const MAX_KEPT = 1024;

export function encodeMarks(
  rpc: "ModelInfer" | "ModelStreamInfer",
  model: string,
  marks: ReturnType<Turn["marks"]>,
): Uint8Array {
  const key = JSON.stringify([rpc, model, marks]);
  let bytes = encoded.get(key);
  if (bytes) return bytes;
  const response = { model_name: model, parameters: toParameters(marks) };
  bytes = encodeResponse(rpc, rpc === "ModelInfer" ? response : { infer_response: response });
  if (encoded.size >= MAX_KEPT) encoded.clear();
  encoded.set(key, bytes);
  return bytes;
}
