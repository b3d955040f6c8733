/** A hash of what the backend says about itself and a model. It cannot see weights: that is the digest's job. */
import type { ModelMetadata, ServerMetadata, TensorMetadata } from "../oip/messages.ts";
import { hashFields } from "./fnv.ts";

/** 16 hex digits. The order in which the server lists versions and tensors does not count. */
export function fingerprint(server: Pick<ServerMetadata, "name" | "version">, model: ModelMetadata): string {
  const signature = (tensors: TensorMetadata[]): string[] => tensors.map(tensorText).sort();
  return hashFields([
    server.name,
    server.version,
    model.name,
    model.versions.toSorted(),
    model.platform,
    signature(model.inputs),
    signature(model.outputs),
  ]).toString(16).padStart(16, "0");
}

/** Such as `boxes FP32 [1,300,6]`. Stored fingerprints depend on this form. */
export function tensorText({ name, datatype, shape }: TensorMetadata): string {
  return `${name} ${datatype} [${shape.join(",")}]`;
}
