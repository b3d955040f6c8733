/** What the tests download: Python environments, programs from conda-forge, a language model and photographs. */
import { join } from "node:path";
import { installed, run } from "../../scripts/cache.ts";
import { handNetwork, tfliteLibrary } from "../../scripts/tflite_files.ts";

export const PYTHON_SOURCES: string = join(import.meta.dirname!, "real_python");

/** MLServer has its own environment, since it needs other versions of protobuf and numpy than Triton does. */
const ENVIRONMENTS = {
  python: [
    "tritonclient[all]==2.76.0",
    "nvidia-pytriton==0.7.0",
    "openai==3.77.0",
    "ai-edge-litert==2.4.1",
    "scikit-image==0.26.0",
    "gguf==0.19.0",
    "huggingface-hub==2.9.0",
    "safetensors==0.8.0",
    "ruff==0.17.8",
  ],
  mlserver: ["mlserver==1.7.1"],
};
const CONDA_PACKAGES = { "grpcurl": "grpcurl=1.9.3", "llama-server": "llama.cpp=9222=cpu*" };
const LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";

/** The folder of a virtual environment. uv fills it ten times as fast as pip. */
export function environment(name: keyof typeof ENVIRONMENTS): Promise<string> {
  return installed(name, ENVIRONMENTS[name], async (folder) => {
    await run("python3", ["-m", "venv", folder]);
    await run(join(folder, "bin/pip"), ["install", "--quiet", "uv"]);
    await run(join(folder, "bin/uv"), ["pip", "install", "--python", folder, ...ENVIRONMENTS[name]]);
  });
}

/** The interpreter that has `tritonclient`, `openai`, `ai_edge_litert`, numpy and Pillow. */
export async function python(): Promise<string> {
  return join(await environment("python"), "bin/python");
}

/** Runs a `.py` file, or else the given source text, and returns what it printed. A failure throws with its traceback. */
export async function runPython(script: string, args: string[] = [], options?: Deno.CommandOptions): Promise<string> {
  const program = /^[^\n]*\.py$/.test(script) ? [script] : ["-c", script];
  return await run(await python(), [...program, ...args], options);
}

export async function condaProgram(name: keyof typeof CONDA_PACKAGES): Promise<string> {
  const folder = await installed(name, CONDA_PACKAGES[name], (folder) => {
    const source = ["--override-channels", "--channel", "conda-forge"];
    return run("micromamba", ["create", "--yes", "--prefix", join(folder, "env"), ...source, CONDA_PACKAGES[name]]);
  });
  return join(folder, "env/bin", name);
}

/** SmolLM2-135M-Instruct as a GGUF file, converted from its publisher's weights. */
export async function smolLm(): Promise<string> {
  const [converter, file] = [join(PYTHON_SOURCES, "to_gguf.py"), "smollm2-135m-instruct.gguf"];
  const convert = (folder: string) => runPython(converter, [LANGUAGE_MODEL, join(folder, file)]);
  return join(await installed("smollm2", [LANGUAGE_MODEL, await Deno.readTextFile(converter)], convert), file);
}

/** A photograph from scikit-image as RGB bytes, row by row. 224 × 224 is 150 KB, 640 × 640 1.2 MB, 1920 × 1080 6.2 MB. */
export async function realImage(
  width: number,
  height: number,
  name: "astronaut" | "coffee" | "chelsea" | "rocket" = "astronaut",
): Promise<Uint8Array> {
  const draw = (folder: string) =>
    runPython(join(PYTHON_SOURCES, "photograph.py"), [name, `${width}`, `${height}`, join(folder, "rgb")]);
  return await Deno.readFile(join(await installed(`image-${name}-${width}x${height}`, name, draw), "rgb"));
}

/** The folder with the libraries and headers of TFLite's two Android archives, as `docs/tflite.md` takes them. */
export function androidArchives(): Promise<string> {
  const artifacts = ["tensorflow-lite", "tensorflow-lite-gpu"].map((name) => `org.tensorflow:${name}:2.16.1:aar`);
  return installed("tflite-android", artifacts, async (cwd) => {
    for (const artifact of artifacts) {
      await run("mvn", ["--quiet", "dependency:copy", `-Dartifact=${artifact}`, "-DoutputDirectory=."], { cwd });
    }
    await run("unzip", ["-oq", "*.aar", "jni/arm64-v8a/*", "headers/*"], { cwd });
  });
}

export async function installEverything(): Promise<void> {
  await Promise.all([
    smolLm(),
    python(),
    environment("mlserver"),
    condaProgram("grpcurl").then(() => condaProgram("llama-server")),
    tfliteLibrary(),
    androidArchives(),
    handNetwork("full"),
  ]);
}
