/** Lock files beside the config. They rest on `flock`, so a lock dies with its process and is never left stale. */
import { format, parse } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";

const LOCK_VERSION = 1;
/** Between taking the lock and writing into it, a `serve` does one truncation and one write. */
const READ_ATTEMPTS = 20;
const RETRY_MS = 25;

const runningServeSchema = z.object({
  pid: z.int(),
  grpc: z.string(),
  admin: z.string(),
  token: z.string().optional(),
});

/** The plain doors of a running `serve`, each as `HOST:PORT`, and the bearer token that they need, if any. */
export type RunningServe = z.output<typeof runningServeSchema>;

export type Lock = Disposable;

/** `vig.yaml` and `.profiles.yaml` give `vig.profiles.yaml`. */
export function besideConfig(configPath: string, ending: string): string {
  const { dir, name } = parse(configPath);
  return format({ dir, name, ext: ending });
}

/** Takes the lock at `path` and writes `content` into it. Undefined while another holds it. */
function tryLock(path: string, content = "", mode = 0o644): Lock | undefined {
  const file = Deno.openSync(path, { write: true, create: true, mode });
  // A holder removes the file as it leaves, and a lock on a removed file would exclude nobody.
  if (!file.tryLockSync(true) || file.statSync().ino !== inodeOf(path)) return void file.close();
  const inode = file.statSync().ino;
  if (file.statSync().mode! & 0o777 & ~mode) Deno.chmodSync(path, mode);
  file.truncateSync();
  file.writeSync(new TextEncoder().encode(content));
  return {
    [Symbol.dispose](): void {
      if (inodeOf(path) === inode) Deno.removeSync(path);
      file.close();
    },
  };
}

/** Waits for the lock at `path`, and calls `waiting` once if it has to. */
export async function lock(path: string, limitMs: number, waiting?: () => void): Promise<Lock> {
  const giveUpMs = performance.now() + limitMs;
  for (let attempt = 0; performance.now() < giveUpMs; attempt++) {
    const held = tryLock(path);
    if (held) return held;
    if (attempt === 0) waiting?.();
    await sleep(RETRY_MS);
  }
  throw new Error(`another vig has held ${path} for ${limitMs / 1000} s`);
}

/** Undefined while another `serve` is published for this config. */
export function publishServe(configPath: string, serve: RunningServe): Lock | undefined {
  const content = `${JSON.stringify({ version: LOCK_VERSION, ...serve })}\n`;
  return tryLock(serveLockPath(configPath), content, serve.token ? 0o600 : 0o644);
}

/** The `serve` that runs on this config now, if any. Throws where one may run but its lock cannot be read. */
export async function findServe(configPath: string): Promise<RunningServe | undefined> {
  for (let attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
    const text = await heldText(configPath);
    if (text === undefined) return undefined;
    if (text.endsWith("\n")) {
      const found = runningServeSchema.extend({ version: z.literal(LOCK_VERSION) }).safeParse(JSON.parse(text));
      if (found.success) return runningServeSchema.parse(found.data);
      break;
    }
    await sleep(RETRY_MS);
  }
  throw new Error(`${serveLockPath(configPath)} is held by a vig serve of another version; restart that one`);
}

async function heldText(configPath: string): Promise<string | undefined> {
  try {
    const path = serveLockPath(configPath);
    using file = await Deno.open(path);
    return await file.tryLock(false) ? undefined : await Deno.readTextFile(path);
  } catch (error) {
    if (error instanceof Deno.errors.NotFound) return undefined;
    if (!(error instanceof Deno.errors.PermissionDenied)) throw error;
    throw new Error(`${serveLockPath(configPath)} belongs to another user; run this as the user of vig serve`);
  }
}

/** By the config's real path, so that a `serve` is found through any link to it. */
function serveLockPath(configPath: string): string {
  return besideConfig(Deno.realPathSync(configPath), ".serve.lock");
}

function inodeOf(path: string): number | null | undefined {
  try {
    return Deno.statSync(path).ino;
  } catch {
    return undefined;
  }
}
