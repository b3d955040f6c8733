/** Reads the small fields of a `ModelInferRequest` as its bytes arrive, and steps over the tensors. */
import protobuf from "protobufjs";
import { decodeParameter } from "./codec.ts";
import type { InferParameters } from "./messages.ts";
import { invalid, messageOf, StatusError } from "./status.ts";

export interface Envelope {
  model: string;
  version: string;
  id: string;
  parameters: InferParameters;
  /** The tensors that live in the client's shared memory. */
  regions: RegionUse[];
  /** The byte ranges of the `vig_` parameters, which never reach the backend. */
  cuts: [start: number, end: number][];
}

export interface RegionUse {
  region: string;
  offset: number;
  bytes: number;
  input: boolean;
}

const LENGTH_DELIMITED = 2;
const Field = { Model: 1, Version: 2, Id: 3, Parameter: 4, Input: 5, Output: 6, RawInput: 7 } as const;
const INPUT_PARAMETER = 4;
const OUTPUT_PARAMETER = 2;
/** A tag and a length, or a tag and the longest number. */
const MAX_FIELD_HEAD_BYTES = 20;
/** Far more than any model takes; it bounds the time that one message can hold the loop. */
const MAX_FIELDS = 16_384;

export class EnvelopeReader {
  readonly envelope: Envelope = {
    model: "",
    version: "",
    id: "",
    parameters: Object.create(null),
    regions: [],
    cuts: [],
  };
  /** The tensors have begun. Stock clients have sent the whole envelope by then. */
  reachedTensors = false;
  /** An envelope field followed a tensor, so what was known at `reachedTensors` was not the last word. */
  amended = false;
  readonly #reader: protobuf.Reader;
  #fields = 0;

  /** `bytes` has the message's full length, and fills from the front. */
  constructor(bytes: Uint8Array) {
    this.#reader = protobuf.Reader.create(bytes);
  }

  /** What the start of a message gives away, for one that will not be read whole. */
  static glance(start: Uint8Array): EnvelopeReader {
    const reader = new EnvelopeReader(start);
    try {
      reader.advance(start.length);
    } catch {
      // The cut falls inside a field.
    }
    return reader;
  }

  /** Reads what it can of the first `filled` bytes. Throws a `StatusError` on a malformed message. */
  advance(filled: number): void {
    const reader = this.#reader;
    const whole = filled === reader.buf.length;
    try {
      while (reader.pos < filled && (whole || reader.pos + MAX_FIELD_HEAD_BYTES <= filled)) {
        const start = reader.pos;
        if (this.#readField(filled, whole)) continue;
        reader.pos = start;
        return;
      }
    } catch (cause) {
      throw cause instanceof StatusError ? cause : invalid(`not a ModelInferRequest: ${messageOf(cause)}`);
    }
  }

  /** False where the field needs bytes that have not come yet. */
  #readField(filled: number, whole: boolean): boolean {
    const reader = this.#reader;
    const start = reader.pos;
    const tag = reader.uint32();
    const field = tag >>> 3;
    if (field === 0) throw new Error("a field has the number 0");
    if ((tag & 7) !== LENGTH_DELIMITED || field > Field.RawInput) {
      // An unknown field may be a group, whose end shows only in its content.
      if (!whole) return false;
      this.#count();
      reader.skipType(tag & 7);
      return true;
    }
    const content = reader.pos;
    const end = this.#endOfContent(reader.len);
    if (field >= Field.Input) this.reachedTensors = true;
    if (field !== Field.RawInput && end > filled) return false;
    this.#count();
    if (field >= Field.Input) {
      if (field !== Field.RawInput) this.#readTensor(end, field === Field.Input);
    } else {
      this.amended ||= this.reachedTensors;
      if (field === Field.Parameter) {
        const key = this.#readParameter(end, this.envelope.parameters);
        if (key.startsWith("vig_")) this.envelope.cuts.push([start, end]);
      } else {
        reader.pos = content;
        this.envelope[field === Field.Model ? "model" : field === Field.Version ? "version" : "id"] = reader.string();
      }
    }
    reader.pos = end;
    return true;
  }

  #readTensor(end: number, input: boolean): void {
    const reader = this.#reader;
    const parameterTag = (input ? INPUT_PARAMETER : OUTPUT_PARAMETER) << 3 | LENGTH_DELIMITED;
    const parameters: InferParameters = Object.create(null);
    while (reader.pos < end) {
      this.#count();
      const tag = reader.uint32();
      if (tag === parameterTag) this.#readParameter(this.#endOfContent(end), parameters);
      else reader.skipType(tag & 7);
    }
    if (reader.pos > end) throw new Error("a field runs past the end of its tensor");
    const region = parameters.shared_memory_region?.string_param;
    if (region === undefined) return;
    const offset = Number(parameters.shared_memory_offset?.int64_param ?? 0);
    this.envelope.regions.push({
      region,
      offset,
      bytes: Number(parameters.shared_memory_byte_size?.int64_param ?? 0),
      input,
    });
  }

  #readParameter(end: number, into: InferParameters): string {
    const reader = this.#reader;
    const [key, value] = decodeParameter(reader.buf.subarray(reader.pos, end));
    into[key] = value;
    reader.pos = end;
    return key;
  }

  #endOfContent(limit: number): number {
    const length = this.#reader.uint32();
    const end = this.#reader.pos + length;
    if (end > limit) throw new Error("a field runs past the end of the message");
    return end;
  }

  #count(): void {
    if (++this.#fields > MAX_FIELDS) throw invalid(`more than ${MAX_FIELDS} fields outside the tensor data`);
  }
}

/** The model's name, if the message starts with it as stock clients' messages do. */
export function leadingModelName(start: Uint8Array): string | undefined {
  if (start[0] !== (Field.Model << 3 | LENGTH_DELIMITED) || !(start[1] < 128 && start[1] + 2 <= start.length)) {
    return undefined;
  }
  return protobuf.Reader.create(start).skip(1).string();
}

/** The `error_message` of a `ModelStreamInferResponse`. Servers write it first, as field 1. */
export function streamErrorIn(response: Uint8Array): string | undefined {
  if (response[0] !== (1 << 3 | LENGTH_DELIMITED)) return undefined;
  return protobuf.Reader.create(response).skip(1).string() || undefined;
}
