/** The messages of `proto/` as plain objects, with the protocol's own field names. */

export type Datatype =
  | "BOOL"
  | "UINT8"
  | "UINT16"
  | "UINT32"
  | "UINT64"
  | "INT8"
  | "INT16"
  | "INT32"
  | "INT64"
  | "FP16"
  | "FP32"
  | "FP64"
  | "BF16"
  | "BYTES";

/** Exactly one member is set. */
export interface InferParameter {
  bool_param?: boolean;
  int64_param?: bigint;
  string_param?: string;
  double_param?: number;
  uint64_param?: bigint;
}

export type InferParameters = Record<string, InferParameter>;

export interface TensorContents {
  bool_contents?: boolean[];
  int_contents?: number[];
  int64_contents?: bigint[];
  uint_contents?: number[];
  uint64_contents?: bigint[];
  fp32_contents?: number[];
  fp64_contents?: number[];
  bytes_contents?: Uint8Array[];
}

export interface TensorMetadata {
  name: string;
  datatype: string;
  /** In metadata, -1 is a dimension of any size. */
  shape: number[];
}

export interface InferTensor extends TensorMetadata {
  parameters?: InferParameters;
  contents?: TensorContents | null;
}

interface InferMessage {
  model_name: string;
  model_version: string;
  id: string;
  parameters: InferParameters;
}

export interface ModelInferRequest extends InferMessage {
  inputs: InferTensor[];
  outputs: { name: string; parameters?: InferParameters }[];
  raw_input_contents: Uint8Array[];
}

export interface ModelInferResponse extends InferMessage {
  outputs: InferTensor[];
  raw_output_contents: Uint8Array[];
}

export interface ModelStreamInferResponse {
  error_message: string;
  infer_response: Partial<ModelInferResponse> | null;
}

export interface ServerMetadata {
  name: string;
  version: string;
  extensions: string[];
}

export interface ModelMetadata {
  name: string;
  versions: string[];
  platform: string;
  inputs: TensorMetadata[];
  outputs: TensorMetadata[];
}

export interface InstanceGroup {
  name: string;
  count: number;
  gpus: number[];
  kind: "KIND_AUTO" | "KIND_GPU" | "KIND_CPU" | "KIND_MODEL";
  rate_limiter: { resources: { name: string; global: boolean; count: number }[]; priority: number } | null;
  passive: boolean;
}

export interface ModelConfig {
  name: string;
  platform: string;
  backend: string;
  max_batch_size: number;
  instance_group: InstanceGroup[];
  model_transaction_policy: { decoupled: boolean } | null;
  dynamic_batching?: { max_queue_delay_microseconds: number };
  sequence_batching?: { max_sequence_idle_microseconds: number };
  ensemble_scheduling?: { step: { model_name: string; model_version: number }[] };
}

type Phase = "success" | "fail" | "queue" | "compute_input" | "compute_infer" | "compute_output";

export interface ModelStatistics {
  name: string;
  version: string;
  /** Milliseconds since the epoch. */
  last_inference: number;
  inference_count: number;
  execution_count: number;
  inference_stats: Partial<Record<Phase, { count: number; ns: number } | null>> | null;
}

type Empty = Record<never, never>;
type Named = { name: string };
type Versioned = { name: string; version: string };
type RepositoryChange = {
  model_name: string;
  parameters: Record<
    string,
    { bool_param?: boolean; int64_param?: number; string_param?: string; bytes_param?: Uint8Array }
  >;
};

/** Each call's request and response. */
export interface Rpcs {
  ServerLive: [Empty, { live: boolean }];
  ServerReady: [Empty, { ready: boolean }];
  ModelReady: [Versioned, { ready: boolean }];
  ServerMetadata: [Empty, ServerMetadata];
  ModelMetadata: [Versioned, ModelMetadata];
  ModelInfer: [ModelInferRequest, ModelInferResponse];
  ModelStreamInfer: [ModelInferRequest, ModelStreamInferResponse];
  ModelConfig: [Versioned, { config: ModelConfig | null }];
  ModelStatistics: [Versioned, { model_stats: ModelStatistics[] }];
  RepositoryIndex: [{ ready: boolean }, { models: (Versioned & { state: string; reason: string })[] }];
  RepositoryModelLoad: [RepositoryChange, Empty];
  RepositoryModelUnload: [RepositoryChange, Empty];
  SystemSharedMemoryStatus: [
    Named,
    { regions: Record<string, Named & { key: string; offset: number; byte_size: number }> },
  ];
  CudaSharedMemoryStatus: [Named, { regions: Record<string, Named & { device_id: number; byte_size: number }> }];
  SystemSharedMemoryRegister: [Named & { key: string; offset: number; byte_size: number }, Empty];
  SystemSharedMemoryUnregister: [Named, Empty];
  CudaSharedMemoryRegister: [Named & { raw_handle: Uint8Array; device_id: number; byte_size: number }, Empty];
  CudaSharedMemoryUnregister: [Named, Empty];
  Check: [{ service: string }, { status: "UNKNOWN" | "SERVING" | "NOT_SERVING" }];
}

export type Rpc = keyof Rpcs;
export type RequestOf<R extends Rpc> = Rpcs[R][0];
export type ResponseOf<R extends Rpc> = Rpcs[R][1];
