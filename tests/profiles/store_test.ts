import assert from "node:assert/strict";
import { join } from "node:path";
import { parseConfig } from "../../src/config/config.ts";
import { findServe, publishServe } from "../../src/config/lock.ts";
import { profileOf, readStore, setProfile, storePath, updateStore } from "../../src/config/store.ts";
import { folderWith } from "../identity/support.ts";

const SERVE = { pid: 1, grpc: "127.0.0.1:1", admin: "127.0.0.1:2", token: "secret" };
const PROFILE = { p50_us: 1, p99_us: 2 };

function inAnotherProcess(code: string, ...args: string[]) {
  const imports = ["store", "lock"].map((name) =>
    `import * as ${name} from "${import.meta.resolve(`../../src/config/${name}.ts`)}";`
  );
  return new Deno.Command(Deno.execPath(), { args: ["eval", imports.join("") + code, ...args], stdout: "piped" })
    .spawn();
}

Deno.test("the store lies beside the config and wins over it", async () => {
  assert.equal(storePath("/etc/vig/vig.yaml"), "/etc/vig/vig.profiles.yaml");
  await using folder = await folderWith();
  const { path, models: [model] } = parseConfig(
    "{version: 1, backend: {grpc_endpoint: 'a:1'}, models: {m: {variants: [{id: v, profile: {p50_us: 7, p99_us: 8}}]}}}",
    join(folder.path, "vig.yaml"),
  );
  assert.equal(profileOf(await readStore(path), model, model.variants[0])?.p50_us, 7);
  const profile = { ...PROFILE, fingerprint: "1234567890123456" };
  await updateStore(path, (store) => setProfile(store, model, model.variants[0], profile));
  assert.deepEqual(profileOf(await readStore(path), model, model.variants[0]), profile);
});

Deno.test("a damaged store, or one of another version, is refused and never overwritten", async () => {
  for (const text of ["version: 2\nmodels: {}\n", "version: 1\nmodels: {m: {v: {p50_us: 1", ""]) {
    await using folder = await folderWith({ "vig.profiles.yaml": text });
    const path = join(folder.path, "vig.yaml");
    await assert.rejects(updateStore(path, () => {}), /vig\.profiles\.yaml:\d+:/);
    assert.equal(await Deno.readTextFile(storePath(path)), text);
  }
});

Deno.test("writers in several processes lose nothing, and a reader never sees half a store", async () => {
  await using folder = await folderWith();
  const path = join(folder.path, "vig.yaml");
  const code = `for (let i = 0; i < 10; i++) await store.updateStore(Deno.args[0], (s) =>
    s.models[Deno.args[1] + i] = { main: ${JSON.stringify(PROFILE)} });`;
  let writing = true;
  const writers = Promise.all(["a", "b", "c"].map((name) => inAnotherProcess(code, path, name).output()))
    .finally(() => writing = false);
  while (writing) await readStore(path);
  assert((await writers).every(({ success }) => success));
  assert.equal(Object.keys((await readStore(path)).models).length, 30);
  assert.deepEqual([...Deno.readDirSync(folder.path)].map(({ name }) => name), ["vig.profiles.yaml"]);
});

Deno.test("a serve is found while it holds its lock, through a link too, and excludes a second", async () => {
  await using folder = await folderWith({ "vig.yaml": "" });
  const [path, link] = ["vig.yaml", "link.yaml"].map((name) => join(folder.path, name));
  await Deno.symlink(path, link);
  assert.equal(await findServe(path), undefined);
  const lock = publishServe(path, SERVE)!;
  assert.equal(publishServe(link, { ...SERVE, pid: 2 }), undefined);
  assert.deepEqual(await findServe(link), SERVE);
  assert.equal(Deno.statSync(join(folder.path, "vig.serve.lock")).mode! & 0o077, 0, "it holds a token");
  lock[Symbol.dispose]();
  assert.equal(await findServe(path), undefined);
});

Deno.test("a killed serve leaves no lock that counts", async () => {
  await using folder = await folderWith({ "vig.yaml": "" });
  const path = join(folder.path, "vig.yaml");
  const serve = inAnotherProcess(
    `globalThis.held = lock.publishServe(Deno.args[0], ${
      JSON.stringify(SERVE)
    }); console.log(); setInterval(() => {}, 1000);`,
    path,
  );
  await serve.stdout.values().next();
  assert.deepEqual(await findServe(path), SERVE);
  serve.kill("SIGKILL");
  await serve.status;
  assert.equal(await findServe(path), undefined);
  publishServe(path, SERVE)![Symbol.dispose]();
});
