/** Android's libraries cannot be loaded here, so their exports and headers are read instead. */
import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { DELEGATE_SYMBOLS, RUNTIME_SYMBOLS } from "../../src/servers/tflite_api.ts";
import { OFFSETS } from "../../src/servers/tflite_census.ts";
import { androidArchives, run, temporaryFolder, tfliteLibrary } from "../support/real.ts";

async function missingFrom(library: string, symbols: object) {
  const table = await run("readelf", ["--wide", "--dyn-syms", join(await androidArchives(), "jni/arm64-v8a", library)]);
  const exported = new Set([...table.matchAll(/FUNC +GLOBAL +DEFAULT +\d+ (\w+)/g)].map(([, name]) => name));
  return Object.entries(symbols).map(([key, { name = key }]) => name).filter((name) => !exported.has(name));
}

Deno.test("the Android archives export every function that vig calls", async () => {
  assert.deepEqual(
    await missingFrom("libtensorflowlite_jni.so", { ...RUNTIME_SYMBOLS, ...DELEGATE_SYMBOLS.XNNPACK }),
    [],
  );
  assert.deepEqual(await missingFrom("libtensorflowlite_gpu_jni.so", DELEGATE_SYMBOLS.GPU), []);
  assert.equal((await missingFrom("libtensorflowlite_jni.so", DELEGATE_SYMBOLS.GPU)).length, 2);
});

Deno.test("the census's offsets agree with the headers of TFLite 2.9 and 2.16", async () => {
  await using folder = temporaryFolder();
  const claims = Object.entries(OFFSETS).flatMap(([type, fields]) =>
    Object.entries(fields).map(([field, at]) => `_Static_assert(offsetof(${type}, ${field}) == ${at}, "${field}");`)
  );
  const source = join(folder.path, "offsets.c");
  await Deno.writeTextFile(source, ['#include "tensorflow/lite/c/common.h"', ...claims].join("\n"));
  for (const headers of [`${dirname(await tfliteLibrary())}/../include`, `${await androidArchives()}/headers`]) {
    await assert.doesNotReject(run("gcc", ["-fsyntax-only", `-I${headers}`, source]));
  }
});
