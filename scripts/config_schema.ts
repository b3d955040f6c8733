/** Writes the config's JSON Schema, for editors: `deno run -A scripts/config_schema.ts`. */
import * as z from "zod";
import { configSchema } from "../src/config/schema.ts";

export const SCHEMA_FILE: URL = new URL("../configs/vig.schema.json", import.meta.url);

export function jsonSchema(): object {
  // Draft 7 is what the YAML language server reads.
  return { ...z.toJSONSchema(configSchema, { io: "input", target: "draft-7" }), title: "vig.yaml" };
}

if (import.meta.main) {
  await Deno.writeTextFile(SCHEMA_FILE, JSON.stringify(jsonSchema(), null, 2));
  await new Deno.Command(Deno.execPath(), { args: ["fmt", "-q", SCHEMA_FILE.pathname] }).output();
}
