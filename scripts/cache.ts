/** Downloads that builds and tests need, installed once into `.cache/`. */
import { join } from "node:path";

export const ROOT: string = join(import.meta.dirname!, "..");
export const CACHE: string = join(ROOT, ".cache");

/** Runs a program to its end and returns what it printed. A failure throws, with both of its outputs. */
export async function run(program: string, args: string[], options: Deno.CommandOptions = {}): Promise<string> {
  const { success, code, stdout, stderr } = await new Deno.Command(program, { args, ...options }).output();
  const [out, err] = [stdout, stderr].map((bytes) => new TextDecoder().decode(bytes));
  if (!success) throw new Error(`${program} ${args.join(" ").slice(0, 200)} exited with ${code}:\n${out}${err}`);
  return out;
}

export function temporaryFolder(): { path: string } & AsyncDisposable {
  const path = Deno.makeTempDirSync({ prefix: "vig-" });
  return { path, [Symbol.asyncDispose]: () => Deno.remove(path, { recursive: true }) };
}

async function emptyFolder(folder: string): Promise<void> {
  await Deno.mkdir(folder, { recursive: true });
  await Deno.remove(folder, { recursive: true });
  await Deno.mkdir(folder);
}

/**
 * The folder `.cache/NAME`, filled by `install` unless it was already made from the same `recipe`. Processes that ask
 * at once wait for one of them; an install that was cut short starts again.
 */
export async function installed(
  name: string,
  recipe: unknown,
  install: (folder: string) => Promise<unknown>,
): Promise<string> {
  const folder = join(CACHE, name);
  await Deno.mkdir(CACHE, { recursive: true });
  using stamp = await Deno.open(`${folder}.lock`, { create: true, write: true });
  await stamp.lock(true);
  const wanted = JSON.stringify(recipe);
  const present = await Deno.stat(folder).then(() => true, () => false);
  if (present && await Deno.readTextFile(`${folder}.lock`) === wanted) return folder;

  console.error(`Installing .cache/${name}`);
  await stamp.truncate();
  await emptyFolder(folder);
  await install(folder);
  await Deno.writeTextFile(`${folder}.lock`, wanted);
  return folder;
}

/** The files of an npm package such as `@mediapipe/hands@0.4.1`, without its dependencies or install scripts. */
export function npmFiles(spec: string): Promise<string> {
  return installed(`npm-${spec.replace(/^@/, "").replace(/[/@]/g, "-")}`, spec, async (cwd) => {
    const archive = (await run("npm", ["pack", "--silent", spec], { cwd })).trim();
    await run("tar", ["-xzf", archive, "--strip-components=1", "--no-same-owner"], { cwd });
    await Deno.remove(join(cwd, archive));
  });
}
