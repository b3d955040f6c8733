import assert from "node:assert/strict";
import { join } from "node:path";
import { digestArtifact, listArtifact, sameFiles } from "../../src/identity/digest.ts";
import { folderWith } from "./support.ts";

const MODEL = { "1/model.plan": "weights", "1/sub/extra": "more", "config.pbtxt": "a", "PROVENANCE.txt": "a" };

async function digestOf(files: Record<string, string | Uint8Array>) {
  await using folder = await folderWith(files);
  return (await digestArtifact(await listArtifact(folder.path))).digest;
}

Deno.test("the digest follows every change inside a version folder", async () => {
  const { "1/model.plan": weights, ...rest } = MODEL;
  const digests = await Promise.all([
    MODEL,
    { ...MODEL, "1/model.plan": "Weights" },
    { ...MODEL, "1/sub/extra": "other" },
    { ...MODEL, "1/empty": "" },
    { ...MODEL, "2/model.plan": weights },
    { ...rest, "1/renamed.plan": weights },
    { ...MODEL, "1/model.plan": "weightsm", "1/sub/extra": "ore" },
  ].map(digestOf));
  assert.equal(new Set(digests).size, digests.length);
});

Deno.test("notes, config.pbtxt, other folders and Python's byte code do not move the digest", async () => {
  const edited = { "config.pbtxt": "# b", "PROVENANCE.txt": "b", "2_old/x": "x", "7": "a file", "1/__pycache__/m": "" };
  assert.equal(await digestOf({ ...MODEL, ...edited }), await digestOf(MODEL));
});

Deno.test("without version folders, everything but config.pbtxt counts", async () => {
  const flat = { "model.tflite": "weights", "config.pbtxt": "a", "notes/readme": "a" };
  assert.equal(await digestOf({ ...flat, "config.pbtxt": "b" }), await digestOf(flat));
  assert.notEqual(await digestOf({ ...flat, "notes/readme": "b" }), await digestOf(flat));
  assert.notEqual(await digestOf({ ...flat, "model.tflite": "other" }), await digestOf(flat));
});

Deno.test("links to files and folders are followed, and a loop of links ends", async () => {
  await using folder = await folderWith({ "blobs/weights": "weights", "release/sub/extra": "more", "m/notes": "" });
  await Deno.symlink("../blobs/weights", join(folder.path, "release/model.plan"));
  await Deno.symlink("..", join(folder.path, "release/sub/loop"));
  await Deno.symlink("../release", join(folder.path, "m/1"));
  const artifact = await digestArtifact(await listArtifact(join(folder.path, "m")));
  assert.deepEqual([artifact.digest, artifact.versions, artifact.bytes], [await digestOf(MODEL), ["1"], 11]);
});

Deno.test("a link that leads nowhere is an error, not a smaller model", async () => {
  await using folder = await folderWith(MODEL);
  await Deno.symlink("gone", join(folder.path, "1/link"));
  await assert.rejects(listArtifact(folder.path), Deno.errors.NotFound);
});

Deno.test("one byte counts in any piece of a large file, at any number of lanes", async () => {
  const size = 2.6 * 2 ** 20 | 0;
  const marked = (at: number) => ({ "1/m": new Uint8Array(size).fill(1, at, at + 1) });
  const digests = await Promise.all([0, 2 ** 20 - 1, 2 ** 20, size - 1].map((at) => digestOf(marked(at))));
  assert.equal(new Set(digests).size, 4);
  await using folder = await folderWith(marked(0));
  assert.equal((await digestArtifact(await listArtifact(folder.path), { gently: true })).digest, digests[0]);
});

Deno.test("the digest keeps its format, which sha256sum reproduces", async () => {
  // printf '[["1/m",3,["%s"]]]' "$(printf abc | sha256sum | cut -c-64)" | sha256sum
  assert.equal(
    await digestOf({ "1/m": "abc" }),
    "sha256:37ad0578257a56e6d1340aa8f40954a4b741a32e1acd1468740decad83a32216",
  );
});

Deno.test("a listing shows a replaced file even with the old size and time", async () => {
  await using folder = await folderWith({ ...MODEL, "new": "Weights" });
  const [weights, replacement] = ["1/model.plan", "new"].map((name) => join(folder.path, name));
  for (const path of [weights, replacement]) await Deno.utime(path, 1, 1);
  const before = await listArtifact(folder.path);
  assert(sameFiles(before, await listArtifact(folder.path)));
  await Deno.rename(replacement, weights);
  assert(!sameFiles(before, await listArtifact(folder.path)));
});
