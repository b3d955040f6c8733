/** A batch that runs some rows at a time and is joined again. */
import { Buffer } from "node:buffer";
import type { Work } from "../core/events.ts";
import type { InferTensor, ModelInferResponse } from "../oip/messages.ts";
import { MAX_MESSAGE_BYTES, refusal, type Status, StatusError } from "../oip/status.ts";
import { checkSize, elementCount, inputData, outputData, rawToContents, unpackBytes } from "../oip/tensors.ts";
import { brokenChain, type Parts, type Progress, type Quantum } from "./chain.ts";
import { finalFlag, OipExchange, type OipRequest } from "./oip_exchange.ts";

/** Undefined where the inputs do not share a first dimension. Throws where data does not fit its shape. */
export function batchParts(given: OipRequest): Parts | undefined {
  const { inputs } = given.request;
  const rows = inputs[0]?.shape[0];
  if (!(rows >= 1) || given.model.decoupled) return undefined;
  if (inputs.some(({ shape }) => shape[0] !== rows || elementCount(shape) === 0)) return undefined;
  return new Batch(given, rows);
}

class Batch implements Parts {
  readonly #given: OipRequest;
  readonly #exchange: OipExchange;
  readonly #rows: number;
  /** One for each input. */
  readonly #cutters: Cutter[];
  #doneRows = 0;
  /** The first part's response stands for all, but for its data and its number of rows. */
  #first: ModelInferResponse | undefined;
  /** For each part, each output's data. */
  readonly #answers: Uint8Array[][] = [];
  #answerBytes = 0;

  constructor(given: OipRequest, rows: number) {
    this.#given = given;
    this.#exchange = new OipExchange(given);
    this.#rows = rows;
    this.#cutters = inputData(given.request).map((data, index) => cutterOf(given.request.inputs[index], data));
  }

  get work(): Work {
    return { units: this.#rows - this.#doneRows, context: 0 };
  }

  async next(quantum: Quantum): Promise<Progress> {
    const { request, streaming } = this.#given;
    const left = this.work.units;
    const rows = Math.min(quantum.units, left);
    const data = this.#cutters.map((cut) => cut(this.#doneRows, this.#doneRows + rows));
    const [inputs, raw_input_contents] = withData(request.inputs, rows, data, request.raw_input_contents.length > 0);
    let response: ModelInferResponse | undefined;
    await this.#exchange.call("ModelInfer", { inputs, raw_input_contents }, quantum, (part) => response = part);
    if (!response) throw brokenChain(`the backend gave no response for rows from ${this.#doneRows}`);
    if (rows < this.#rows) this.#keep(response, rows);
    this.#doneRows += rows;
    if (rows < left) return { units: rows, rest: this.work };

    const whole = rows < this.#rows ? this.#joined() : response;
    this.#exchange.send({ ...whole, parameters: { ...whole.parameters, ...streaming && finalFlag(true) } }, quantum);
    this.#exchange.close();
    return { units: rows };
  }

  fail(status: Status): void {
    this.#exchange.close(status);
  }

  #keep(response: ModelInferResponse, rows: number): void {
    this.#first ??= response;
    const expected = this.#first.outputs.map((output) =>
      layoutOf({ ...output, shape: [rows, ...output.shape.slice(1)] })
    );
    const found = response.outputs.map(layoutOf);
    if (found.join() !== expected.join()) {
      throw brokenChain(
        `${rows} rows gave ${found.join(", ")} instead of ${expected.join(", ")}; split_batch does not suit this model`,
      );
    }
    const data = outputData(response);
    this.#answers.push(data);
    this.#answerBytes += data.reduce((sum, { length }) => sum + length, 0);
    if (this.#answerBytes > MAX_MESSAGE_BYTES) {
      throw new StatusError(refusal("too_large", `the joined response has over ${MAX_MESSAGE_BYTES} bytes`));
    }
  }

  #joined(): ModelInferResponse {
    const first = this.#first!;
    const data = first.outputs.map((_, index) => Buffer.concat(this.#answers.map((answer) => answer[index])));
    const [outputs, raw_output_contents] = withData(
      first.outputs,
      this.#rows,
      data,
      first.raw_output_contents.length > 0,
    );
    return { ...first, outputs, raw_output_contents };
  }
}

function layoutOf({ name, datatype, shape }: InferTensor): string {
  return `"${name}" ${datatype} [${shape}]`;
}

/** The data of the rows from `from` up to `to`. */
type Cutter = (from: number, to: number) => Uint8Array;

function cutterOf(input: InferTensor, data: Uint8Array): Cutter {
  checkSize(input, data);
  const [rows, ...rest] = input.shape;
  const elements = input.datatype === "BYTES" ? unpackBytes(data) : undefined;
  const startOf = (row: number): number => {
    if (!elements || row === 0) return data.length / rows * row;
    const before = elements[row * elementCount(rest) - 1];
    return before.byteOffset + before.length - data.byteOffset;
  };
  return (from, to) => data.subarray(startOf(from), startOf(to));
}

/** Keeps the form that the data came in, since some servers answer in the form that they were asked in. */
function withData(
  tensors: InferTensor[],
  rows: number,
  data: Uint8Array[],
  raw: boolean,
): [InferTensor[], Uint8Array[]] {
  const resized = tensors.map((tensor, index) => ({
    ...tensor,
    shape: [rows, ...tensor.shape.slice(1)],
    contents: raw ? tensor.contents : rawToContents(tensor.datatype, data[index]),
  }));
  return [resized, raw ? data : []];
}
