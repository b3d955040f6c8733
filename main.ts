import { run } from "./src/cli/program.ts";

await run(Deno.args);
