/** Real clients, servers, networks and images. Each installs itself into `.cache/` on first use. */
export { run } from "../../scripts/cache.ts";
export { handNetwork, tfliteLibrary, writeHandRepository } from "../../scripts/tflite_files.ts";
export { condaProgram, installEverything, python, realImage, runPython, smolLm } from "./real_install.ts";
export { freePort, type RealServer } from "./real_process.ts";
export { startLlama, startMlserver } from "./real_servers.ts";
export { handModel, startTriton, type TritonModel } from "./real_triton.ts";
