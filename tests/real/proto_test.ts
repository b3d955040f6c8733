import assert from "node:assert/strict";
import { join } from "node:path";
import protobuf from "protobufjs";
import { root } from "../../src/oip/codec.ts";
import { runPython } from "../support/real.ts";

const nameOf = (item: protobuf.ReflectionObject) => item.fullName.slice(1);

function describe(field: protobuf.Field) {
  const type = field.resolvedType ? nameOf(field.resolvedType) : field.type;
  if (field instanceof protobuf.MapField) return `map<${field.keyType}, ${type}> = ${field.id}`;
  return `${field.repeated ? "repeated " : field.partOf ? "oneof " : ""}${type} = ${field.id}`;
}

/** In the words of descriptors.py. */
function* membersOf(item: protobuf.ReflectionObject): Generator<[string, string]> {
  if (item instanceof protobuf.Type) { for (const field of item.fieldsArray) yield [nameOf(field), describe(field)]; }
  if (item instanceof protobuf.Enum) {
    for (const [name, value] of Object.entries(item.values)) yield [`${nameOf(item)}.${name}`, `${value}`];
  }
  if (item instanceof protobuf.Service) {
    for (const call of item.methodsArray) {
      const side = (streams: boolean | undefined, type: protobuf.Type | null) =>
        (streams ? "stream " : "") + nameOf(type!);
      const sides = [
        side(call.requestStream, call.resolvedRequestType),
        side(call.responseStream, call.resolvedResponseType),
      ];
      yield [nameOf(call), sides.join(" to ")];
    }
  }
  if (item instanceof protobuf.Namespace || item instanceof protobuf.Type) {
    for (const nested of item.nestedArray) yield* membersOf(nested);
  }
}

const ours = Object.fromEntries(membersOf(root.lookup("inference")!));
const theirs: Record<string, string> = JSON.parse(await runPython(join(import.meta.dirname!, "descriptors.py")));

Deno.test("every call, field and enum value in proto/ is as in tritonclient's descriptors", () => {
  assert.deepEqual(ours, Object.fromEntries(Object.keys(ours).map((name) => [name, theirs[name]])));
});

Deno.test("proto/ has every field of the messages that carry an inference", () => {
  const inference = Object.keys(theirs).filter((name) =>
    /^inference\.(Model(Stream)?Infer|Infer(Parameter|Tensor))/.test(name)
  );
  assert.ok(inference.includes("inference.ModelInferRequest.InferInputTensor.shape"));
  assert.deepEqual(inference.filter((name) => !(name in ours) && !/Entry\.(key|value)$/.test(name)), []);
});
