/** The part of TFLite's C API that vig calls, and the libraries that hold it. */
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf } from "../oip/status.ts";

const takesPointer = <Result extends Deno.NativeResultType>(result: Result) =>
  ({ parameters: ["pointer"], result }) as const;

/** Every call is synchronous: Deno's nonblocking calls move between threads, and a GL context must not. */
export const RUNTIME_SYMBOLS = {
  TfLiteVersion: { parameters: [], result: "pointer" },
  TfLiteModelCreateFromFile: { parameters: ["buffer"], result: "pointer" },
  TfLiteModelDelete: takesPointer("void"),
  TfLiteInterpreterOptionsCreate: { parameters: [], result: "pointer" },
  TfLiteInterpreterOptionsSetNumThreads: { parameters: ["pointer", "i32"], result: "void" },
  TfLiteInterpreterOptionsAddDelegate: { parameters: ["pointer", "pointer"], result: "void" },
  TfLiteInterpreterOptionsDelete: takesPointer("void"),
  TfLiteInterpreterCreate: { parameters: ["pointer", "pointer"], result: "pointer" },
  TfLiteInterpreterAllocateTensors: takesPointer("i32"),
  TfLiteInterpreterInvoke: takesPointer("i32"),
  TfLiteInterpreterDelete: takesPointer("void"),
  TfLiteInterpreterGetInputTensorCount: takesPointer("i32"),
  TfLiteInterpreterGetOutputTensorCount: takesPointer("i32"),
  TfLiteInterpreterGetInputTensor: { parameters: ["pointer", "i32"], result: "pointer" },
  TfLiteInterpreterGetOutputTensor: { parameters: ["pointer", "i32"], result: "pointer" },
  TfLiteTensorName: takesPointer("pointer"),
  TfLiteTensorType: takesPointer("i32"),
  TfLiteTensorNumDims: takesPointer("i32"),
  TfLiteTensorDim: { parameters: ["pointer", "i32"], result: "i32" },
  TfLiteTensorByteSize: takesPointer("usize"),
  TfLiteTensorCopyFromBuffer: { parameters: ["pointer", "buffer", "usize"], result: "i32" },
  TfLiteTensorCopyToBuffer: { parameters: ["pointer", "buffer", "usize"], result: "i32" },
} as const;

/** `create` takes null for the delegate's default options. */
export const DELEGATE_SYMBOLS = {
  GPU: {
    create: { name: "TfLiteGpuDelegateV2Create", ...takesPointer("pointer") },
    delete: { name: "TfLiteGpuDelegateV2Delete", ...takesPointer("void") },
  },
  XNNPACK: {
    create: { name: "TfLiteXNNPackDelegateCreate", ...takesPointer("pointer") },
    delete: { name: "TfLiteXNNPackDelegateDelete", ...takesPointer("void") },
  },
} as const;

/** What the GPU delegate's library is called in the Android archive, and in a build from source. */
const GPU_LIBRARIES = ["libtensorflowlite_gpu_jni.so", "libtensorflowlite_gpu_delegate.so"];

export type DelegateName = keyof typeof DELEGATE_SYMBOLS;
export type Runtime = Deno.DynamicLibrary<typeof RUNTIME_SYMBOLS>["symbols"];
export type DelegateApi = Deno.DynamicLibrary<typeof DELEGATE_SYMBOLS[DelegateName]>["symbols"];

export interface Libraries {
  library: string;
  /** Default: the GPU delegate's library beside `library`, else `library` itself. */
  gpuLibrary?: string;
  delegate: DelegateName;
}

export function openRuntime(library: string): Runtime {
  try {
    return Deno.dlopen(library, RUNTIME_SYMBOLS).symbols;
  } catch (cause) {
    throw new Error(`cannot load TFLite's C API from ${library}: ${messageOf(cause)}`, { cause });
  }
}

export function openDelegate({ library, gpuLibrary, delegate }: Libraries): DelegateApi {
  const beside = GPU_LIBRARIES.map((name) => join(dirname(library), name)).find((file) => existsSync(file));
  const file = delegate === "GPU" ? gpuLibrary ?? beside ?? library : library;
  try {
    return Deno.dlopen(file, DELEGATE_SYMBOLS[delegate]).symbols;
  } catch (cause) {
    const fix = delegate === "GPU"
      ? "name its library with --gpu-library, or pass --cpu to run on the CPU for comparison"
      : "use a TFLite library that was built with XNNPACK";
    throw new Error(`no ${delegate} delegate in ${file}: ${messageOf(cause)}\nFix: ${fix}.`, { cause });
  }
}

export function textAt(pointer: Deno.PointerValue): string {
  return pointer ? Deno.UnsafePointerView.getCString(pointer) : "";
}
