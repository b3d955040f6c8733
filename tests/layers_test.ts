import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

const SRC = new URL("../src/", import.meta.url).pathname;
const LAYERS = "cli doctor measure servers gateway generation findings sim identity backend config oip core".split(" ");
const sources = globSync("**/*.ts", { cwd: SRC }).map((file) => ({ file, text: readFileSync(SRC + file, "utf8") }));
const layerOf = (file: string) => LAYERS.indexOf(file.split("/")[0]);
const importsOf = (text: string) =>
  [...text.matchAll(/(?:\bfrom |\bimport\(|^import )\s*"([^"]+)"/gm)].map((match) => match[1]);

Deno.test("imports point down the layers", () => {
  assert.deepEqual(new Set(sources.map(({ file }) => LAYERS[layerOf(file)])), new Set(LAYERS));
  const upward = sources.flatMap(({ file, text }) =>
    importsOf(text).filter((path) => path.startsWith(".") && path.endsWith(".ts"))
      .filter((path) => layerOf(join(dirname(file), path)) < layerOf(file)).map((path) => `${file} -> ${path}`)
  );
  assert.deepEqual(upward, []);
});

Deno.test("the core imports nothing from outside, and has no clock, chance or I/O", () => {
  for (const { file, text } of sources.filter(({ file }) => file.startsWith("core/"))) {
    assert.deepEqual(
      importsOf(text).filter((path) => !join(dirname(file), path).startsWith("core/") || path[0] !== "."),
      [],
      file,
    );
    assert.doesNotMatch(text, /\b(Date|performance|Deno|console)\.|Math\.random|setTimeout/, file);
  }
});
