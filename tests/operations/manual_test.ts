import assert from "node:assert/strict";
import { existsSync, globSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Command } from "commander";
import { parse, stringify } from "yaml";
import { jsonSchema, SCHEMA_FILE } from "../../scripts/config_schema.ts";
import { program } from "../../src/cli/program.ts";
import { loadConfig, parseConfig } from "../../src/config/config.ts";
import { configSchema, modelSchema } from "../../src/config/schema.ts";

const pages = ["README.md", ...globSync("docs/**/*.md")].map((path) => ({ path, text: Deno.readTextFileSync(path) }));

Deno.test("the JSON Schema is current; if not, run: deno run -A scripts/config_schema.ts", async () => {
  assert.deepEqual(JSON.parse(await Deno.readTextFile(SCHEMA_FILE)), JSON.parse(JSON.stringify(jsonSchema())));
});

Deno.test("every config under configs/ loads", async () => {
  const paths = globSync("configs/**/*.yaml").filter((path) => !/\.(profiles|learned)\.yaml$/.test(path));
  assert.ok(paths.length > 0);
  for (const path of paths) await loadConfig(path);
});

/** A page may show only a part: some top-level keys, the keys of the backend, or those of one model. */
function completed(part: Record<string, object>) {
  const within = (schema: { shape: object }) => Object.keys(part).every((key) => key in schema.shape);
  const whole = within(configSchema.shape.backend)
    ? { backend: part }
    : within(modelSchema)
    ? { models: { part } }
    : part;
  return { version: 1, ...whole, backend: { grpc_endpoint: "127.0.0.1:8001", ...whole.backend } };
}

Deno.test("every config in the README and the docs loads", () => {
  let count = 0;
  for (const { path, text } of pages) {
    for (const [, block] of text.matchAll(/^ *```ya?ml\n(.*?)^ *```/gms)) {
      // A block that shows another file starts with a comment that names it.
      if (/^ *# (?!vig\.yaml)\S+\.ya?ml\b/.test(block)) continue;
      const part = parse(block);
      parseConfig("version" in part ? block : stringify(completed(part)), `${path} (block ${++count})`);
    }
  }
  assert.ok(count > 0);
});

Deno.test("the manual lists every command and flag", async () => {
  const manual = await Deno.readTextFile("docs/commands.md");
  const missing = (command: Command, name: string): string[] => [
    ...manual.includes(`${name}`) ? [] : [name],
    ...command.createHelp().visibleOptions(command).filter(({ long }) => !new RegExp(`${long}(?![\\w-])`).test(manual))
      .map(({ long }) => `${name} ${long}`),
    ...command.commands.flatMap((child) => missing(child, `${name} ${child.name()}`)),
  ];
  assert.deepEqual(missing(program(), "vig"), []);
});

Deno.test("every link between pages leads to a file", () => {
  const broken = pages.flatMap(({ path, text }) =>
    [...text.matchAll(/\]\((?!\w+:|#)([^)#\s]+)/g)].filter(([, to]) => !existsSync(join(dirname(path), to)))
      .map(([, to]) => `${path}: ${to}`)
  );
  assert.deepEqual(broken, []);
});
