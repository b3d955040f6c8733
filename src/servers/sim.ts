/** An OIP server over a simulated accelerator: real sockets and real waiting, but no computation. */
import type { QuantumCost } from "../core/spec.ts";
import { Alarm } from "../gateway/alarm.ts";
import type { ModelConfig, ModelInferRequest, TensorMetadata } from "../oip/messages.ts";
import { invalid } from "../oip/status.ts";
import { Accelerator } from "../sim/accelerator.ts";
import { Random } from "../sim/random.ts";
import {
  type DecoupledModel,
  type OipServer,
  type ServedModel,
  type ServerOptions,
  startOipServer,
  type Tensor,
} from "./oip_server.ts";
import { generativeModel } from "./sim_generation.ts";

export interface SimModel {
  name: string;
  /** Runtimes are log-normal. With `rows`, these are for a batch of that many. */
  p50Ms: number;
  /** Default: `p50Ms`, so no spread. */
  p99Ms?: number;
  /** The model takes batches of up to this many rows, and its runtime grows in proportion to them. */
  rows?: number;
  /** The part of a batch's runtime that does not grow with its rows. Default 0. */
  baseMs?: number;
  /** Default: one UINT8 input `INPUT`. Only metadata: any inputs are accepted. */
  inputs?: TensorMetadata[];
  /** Default: one UINT8 output `OUTPUT`, which repeats the first bytes of each row of the first input. */
  outputs?: TensorMetadata[];
  /** The size of each row of the default input. Default: a 224 × 224 image, or 1 KiB in a batch. */
  inputBytes?: number;
  /** The size of each row of the default output. Default 16. */
  outputBytes?: number;
  config?: Partial<ModelConfig>;
  /** Makes it a language model with these costs. Of the other members only the name counts then. */
  tokenCost?: QuantumCost;
  /** Replaces the drawn runtime. */
  runtimeMs?(inputs: Tensor[], request: ModelInferRequest): number;
  /** Replaces the default output. Called once the runtime has passed. */
  respond?(inputs: Tensor[], request: ModelInferRequest): Tensor[] | Promise<Tensor[]>;
}

/** Where timing counts, pass `tunedTransport`. The default, grpc-js, is the more independent peer for a test. */
export interface SimOptions extends Omit<ServerOptions, "name"> {
  /** Inferences that run at once; the rest wait in order of arrival. Default 1. */
  slots?: number;
  /** How many times as long `model` takes while `beside` runs too. Default 1. */
  slowdown?(model: string, beside: string): number;
  seed?: number;
  /** Told of each inference that ended, with times on the clock of `performance.now()`. */
  onRun?(run: SimRun): void;
}

export interface SimRun {
  model: string;
  request: ModelInferRequest;
  arrivalMs: number;
  startMs: number;
  endMs: number;
}

/** A 224 × 224 RGB image. */
const IMAGE_BYTES = 150_528;

export function startSim(models: SimModel[], options: SimOptions = {}): Promise<OipServer> {
  const { listen, extensions, transport } = options;
  const device = realTime(options);
  const random = new Random(options.seed ?? 1);
  const served = models.map((model): ServedModel | DecoupledModel => {
    if (model.tokenCost) {
      return generativeModel(model.name, model.tokenCost, (request, ms) => device.run(model.name, request, ms));
    }
    const { name, rows, inputBytes = rows ? 1024 : IMAGE_BYTES, outputBytes = 16, p50Ms, p99Ms = p50Ms, baseMs = 0 } =
      model;
    const batch = rows ? [-1] : [];
    return {
      name,
      platform: "simulated",
      inputs: model.inputs ?? [{ name: "INPUT", datatype: "UINT8", shape: [...batch, inputBytes] }],
      outputs: model.outputs ?? [{ name: "OUTPUT", datatype: "UINT8", shape: [...batch, outputBytes] }],
      config: { max_batch_size: rows ?? 0, ...model.config },
      async infer(inputs, request) {
        const count = rows ? inputs[0]?.shape[0] ?? 0 : 1;
        if (rows && !(count >= 1 && count <= rows)) {
          throw invalid(`model "${name}" takes 1 to ${rows} rows, not ${count}`);
        }
        const drawnMs = random.logNormal(p50Ms, p99Ms);
        await device.run(
          name,
          request,
          model.runtimeMs?.(inputs, request) ?? baseMs + (drawnMs - baseMs) * count / (rows ?? 1),
        );
        if (model.respond) return model.respond(inputs, request);
        const data = headsOfRows(inputs[0]?.data ?? new Uint8Array(), count, outputBytes);
        return [{ name: "OUTPUT", datatype: "UINT8", shape: rows ? [count, outputBytes] : [outputBytes], data }];
      },
    };
  });
  return startOipServer(served, { name: "vig-sim", listen, extensions, transport });
}

/** Lets a client tell which input an answer belongs to. */
function headsOfRows(input: Uint8Array, rows: number, headBytes: number): Uint8Array {
  const heads = new Uint8Array(rows * headBytes);
  const rowBytes = input.length / rows;
  for (let row = 0; row < rows; row++) {
    heads.set(input.subarray(row * rowBytes, row * rowBytes + Math.min(rowBytes, headBytes)), row * headBytes);
  }
  return heads;
}

interface Device {
  run(model: string, request: ModelInferRequest, runtimeMs: number): Promise<void>;
}

/** The accelerator keeps its own time, so a late timer delays one answer and never adds up. */
function realTime({ slots, slowdown, onRun }: SimOptions): Device {
  const accelerator = new Accelerator<{ model: string; request: ModelInferRequest; done(): void }>({
    slots,
    slowdown: slowdown && ((job, beside) => slowdown(job.model, beside.model)),
  });
  const advance = (): void => {
    for (const { job: { model, request, done }, arrivalMs, startMs, endMs } of accelerator.advance(performance.now())) {
      onRun?.({ model, request, arrivalMs, startMs, endMs });
      done();
    }
    alarm.set(accelerator.wakeAtMs);
  };
  const alarm = new Alarm(advance);
  return {
    run: (model, request, runtimeMs) =>
      new Promise((done) => {
        accelerator.submit({ model, request, done }, runtimeMs, performance.now());
        advance();
      }),
  };
}
