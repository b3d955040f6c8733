/** Real clients, servers, networks and images. Each installs itself into `.cache/` on first use. */
export { run, temporaryFolder } from "../../scripts/cache.ts";
export { handNetwork, tfliteLibrary, writeHandRepository } from "../../scripts/tflite_files.ts";
export {
  androidArchives,
  condaProgram,
  installEverything,
  python,
  realImage,
  runPython,
  smolLm,
} from "./real_install.ts";
export { freePort, type RealServer } from "./real_process.ts";
export { startLlama, startMlserver } from "./real_servers.ts";
export { startTflite } from "./real_tflite.ts";
export { handModel, startTriton, type TritonModel } from "./real_triton.ts";
