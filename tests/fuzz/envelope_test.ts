import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import protobuf from "protobufjs";
import { decodeRequest, encodeRequest } from "../../src/oip/codec.ts";
import { EnvelopeReader, leadingModelName } from "../../src/oip/envelope.ts";
import { collect, Deframer, framed } from "../../src/oip/framing.ts";
import { StatusError } from "../../src/oip/status.ts";
import { damage, damaged, int64, runs, text } from "./arbitraries.ts";

const write = () => protobuf.Writer.create();
const delimited = (field: number, bytes: Uint8Array) => write().uint32(field << 3 | 2).bytes(bytes).finish();
const string = (field: number) => text.map((value) => delimited(field, Buffer.from(value)));
/** Concatenated fields are a message, so any order and any repetition is a valid one. */
const message = (...fields: fc.Arbitrary<Uint8Array>[]) =>
  fc.array(fc.oneof(...fields), { maxLength: 8 }).map((parts) => new Uint8Array(Buffer.concat(parts)));

const unknown = fc.tuple(fc.integer({ min: 8, max: 2 ** 28 }), int64, fc.uint8Array()).chain(([field, number, bytes]) =>
  fc.constantFrom(
    write().uint32(field * 8).int64(number.toString()).finish(),
    write().uint32(field * 8 + 1).double(1).finish(),
    write().uint32(field * 8 + 2).bytes(bytes).finish(),
    write().uint32(field * 8 + 3).uint32(8).uint32(1).uint32(field * 8 + 4).finish(),
    write().uint32(field * 8 + 5).float(1).finish(),
  )
);

const value = fc.oneof(
  fc.record({ bool_param: fc.boolean() }),
  fc.record({ int64_param: int64 }),
  fc.record({ uint64_param: fc.bigInt({ min: 0n, max: 2n ** 64n - 1n }) }),
  fc.record({ double_param: fc.double() }),
  fc.record({ string_param: text }),
);
const key = fc.oneof(text, fc.constantFrom("vig_age_us", "vig_stream_id", "vig_", "vig", "sequence_id", "toString"));
const sharing = fc.oneof(
  fc.tuple(fc.constant("shared_memory_region"), fc.record({ string_param: text })),
  fc.tuple(
    fc.constantFrom("shared_memory_offset", "shared_memory_byte_size"),
    fc.record({ int64_param: fc.nat().map(BigInt) }),
  ),
);
const parameter = (field: number, entry: fc.Arbitrary<[string, object]>) =>
  entry.map(([key, value]) => {
    const bytes = Uint8Array.from(encodeRequest("ModelInfer", { parameters: { [key]: value } }));
    if (bytes.length) bytes[0] = field << 3 | 2;
    return bytes;
  });
const ordinary = fc.tuple(key, value);
const contents = fc.uint8Array({ maxLength: 200, size: "max" });

const request = message(
  string(1),
  string(2),
  string(3),
  parameter(4, ordinary),
  parameter(4, ordinary),
  message(
    string(1),
    string(2),
    fc.nat().map((size) => write().uint32(3 << 3).uint32(size).finish()),
    parameter(4, ordinary),
    parameter(4, sharing),
    contents.map((bytes) => delimited(5, delimited(8, bytes))),
    unknown,
  ).map((tensor) => delimited(5, tensor)),
  message(string(1), parameter(2, sharing), unknown).map((tensor) => delimited(6, tensor)),
  contents.map((bytes) => delimited(7, bytes)),
  unknown,
);
const chunkSizes = fc.array(fc.integer({ min: 1, max: 64 }), { minLength: 1 });

function* chunksOf(bytes: Uint8Array, sizes: number[]) {
  for (let at = 0, turn = 0; at < bytes.length; at += sizes[turn++ % sizes.length]) {
    yield bytes.subarray(at, at + sizes[turn % sizes.length]);
  }
}

/** As in the gateway, the bytes that have not come yet are an earlier message's. */
function readEnvelope(bytes: Uint8Array, sizes: number[], leftover: number) {
  const buffer = new Uint8Array(bytes.length).fill(leftover);
  const reader = new EnvelopeReader(buffer);
  let filled = 0;
  for (const chunk of chunksOf(bytes, sizes)) {
    buffer.set(chunk, filled);
    reader.advance(filled += chunk.length);
  }
  return reader.envelope;
}

function assertAgrees(bytes: Uint8Array, envelope: EnvelopeReader["envelope"]) {
  const full = decodeRequest("ModelInfer", bytes);
  const { model, version, id, parameters, regions, cuts } = envelope;
  assert.deepEqual([model, version, id], [full.model_name, full.model_version, full.id]);
  assert.deepEqual({ ...parameters }, { ...full.parameters });

  for (const [input, tensors] of [[true, full.inputs], [false, full.outputs]] as const) {
    const expected = tensors.map((tensor) => tensor.parameters!)
      .filter((shared) => shared.shared_memory_region?.string_param !== undefined)
      .map((shared) => ({
        region: shared.shared_memory_region.string_param,
        offset: Number(shared.shared_memory_offset?.int64_param ?? 0),
        bytes: Number(shared.shared_memory_byte_size?.int64_param ?? 0),
        input,
      }));
    assert.deepEqual(regions.filter((use) => use.input === input), expected);
  }

  const forwarded = bytes.filter((_, at) => !cuts.some(([start, end]) => at >= start && at < end));
  const others = Object.fromEntries(Object.entries(full.parameters).filter(([key]) => !key.startsWith("vig_")));
  assert.deepEqual(decodeRequest("ModelInfer", forwarded), { ...full, parameters: others });
}

Deno.test("The envelope agrees with a full decode, whatever the field order and chunk boundaries", () => {
  fc.assert(
    fc.property(request, chunkSizes, fc.nat(255), (bytes, sizes, leftover) => {
      assertAgrees(bytes, readEnvelope(bytes, sizes, leftover));
    }),
    runs(1500),
  );
});

Deno.test("A damaged message is refused or read as a full decode reads it, the same at any chunk size", () => {
  const seen = { refused: 0, agreed: 0 };
  const attempt = (...args: Parameters<typeof readEnvelope>) => {
    try {
      return readEnvelope(...args);
    } catch (error) {
      assert(error instanceof StatusError && error.status.reason === "invalid_request", error as Error);
    }
  };
  fc.assert(
    fc.property(request, damage(fc.nat(255)), chunkSizes, fc.nat(255), (sound, edits, sizes, leftover) => {
      const bytes = damaged(sound, edits);
      leadingModelName(bytes);
      const envelope = attempt(bytes, sizes, leftover);
      assert.deepEqual(envelope, attempt(bytes, [bytes.length + 1], 0));
      if (!envelope) return void seen.refused++;
      try {
        decodeRequest("ModelInfer", bytes);
      } catch {
        // Damage inside a tensor is for the backend to refuse.
        return;
      }
      assertAgrees(bytes, envelope);
      seen.agreed++;
    }),
    runs(3000),
  );
  assert(seen.refused > 300 && seen.agreed > 300, JSON.stringify(seen));
});

Deno.test("Framed messages come out whole and in order, whatever the chunk boundaries", () => {
  fc.assert(
    fc.property(fc.array(contents), chunkSizes, (messages, sizes) => {
      const received: Uint8Array[] = [];
      const deframer = new Deframer((length) => collect(length, (whole) => received.push(new Uint8Array(whole))));
      for (const chunk of chunksOf(Buffer.concat(messages.map(framed)), sizes)) deframer.push(chunk);
      assert.deepEqual(received, messages);
      assert(!deframer.midMessage);
    }),
    runs(300),
  );
});
