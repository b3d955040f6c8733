/** A server in a child process, which a test can stop, kill and start again on the same ports. */
import { spawnSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";

/** Only a broken server takes this long, even on a loaded machine. */
const START_LIMIT_MS = 120_000;
const STOP_LIMIT_MS = 5_000;
const POLL_MS = 50;
const LOG_LIMIT_CHARS = 1 << 20;

/** Below the ports that the kernel hands out by itself, so that no socket takes one before its server has started. */
const PORTS = { first: 12_000, count: 20_000 };
let portsTaken = Math.floor(Math.random() * PORTS.count);

export function freePort(): number {
  for (;;) {
    const port = PORTS.first + portsTaken++ % PORTS.count;
    try {
      Deno.listen({ hostname: "127.0.0.1", port }).close();
      return port;
    } catch (error) {
      if (!(error instanceof Deno.errors.AddrInUse)) throw error;
    }
  }
}

export interface Launch {
  program: string;
  args: string[];
  env?: Record<string, string>;
  cwd?: string;
  /** Answers 200 once the server can be used. */
  readyUrl?: string;
  /** For a server without HTTP: what it prints once it can be used. */
  readyText?: string;
  /** Keeps the server on one core, so that its models compete as they would for one accelerator. */
  oneCore?: boolean;
  /** Runs after the last stop. */
  cleanUp?: () => Promise<unknown>;
}

export class RealServer implements AsyncDisposable {
  /** The end of what the server printed, since its last start. */
  log = "";
  #child?: Deno.ChildProcess;
  #launch: Launch;
  #killAtExit = (): void => this.#child && killFamily(this.#child.pid);

  private constructor(launch: Launch) {
    this.#launch = launch;
  }

  /** Resolves once the server is ready, with `details` (its addresses, say) as further properties. */
  static async start<Details extends object>(launch: Launch, details: Details): Promise<RealServer & Details> {
    const server = Object.assign(new RealServer(launch), details);
    addEventListener("unload", server.#killAtExit);
    try {
      await server.restart();
    } catch (error) {
      await server.stop();
      throw error;
    }
    return server;
  }

  get pid(): number {
    return this.#child!.pid;
  }

  /** A crash: SIGKILL, and no goodbye on any connection. */
  async kill(): Promise<void> {
    const child = this.#child;
    if (child) killFamily(child.pid);
    await child?.status;
  }

  /** Kills the server if it runs, starts it on the same ports, and waits until it is ready. */
  async restart(): Promise<void> {
    await this.kill();
    const { program, args, env, cwd, readyUrl, readyText, oneCore } = this.#launch;
    const [first, ...rest] = [...oneCore ? ["taskset", "--cpu-list", lastAllowedCore()] : [], program, ...args];
    const child = new Deno.Command(first, { args: rest, env, cwd, stdin: "null", stdout: "piped", stderr: "piped" })
      .spawn();
    [this.#child, this.log] = [child, ""];
    child.status.then(() => this.#child = undefined);
    for (const output of [child.stdout, child.stderr]) this.#record(output);

    const limit = AbortSignal.timeout(START_LIMIT_MS);
    while (!(readyUrl ? await answers(readyUrl, limit) : this.log.includes(readyText!))) {
      await sleep(POLL_MS);
      if (!this.#child || limit.aborted) throw new Error(`${program} did not start:\n${this.log.slice(-4000)}`);
    }
  }

  /** Ends the server for good and removes its files. */
  async stop(): Promise<void> {
    const child = this.#child;
    child?.kill("SIGTERM");
    const impatience = setTimeout(() => this.kill(), STOP_LIMIT_MS);
    await child?.status;
    clearTimeout(impatience);
    removeEventListener("unload", this.#killAtExit);
    await this.#launch.cleanUp?.();
    this.#launch.cleanUp = undefined;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  async #record(output: ReadableStream<Uint8Array<ArrayBuffer>>): Promise<void> {
    for await (const text of output.pipeThrough(new TextDecoderStream())) {
      this.log = (this.log + text).slice(-LOG_LIMIT_CHARS);
    }
  }
}

/** Triton's model processes can outlive it. */
function killFamily(pid: number): void {
  const { stdout } = spawnSync("pgrep", ["--parent", `${pid}`], { encoding: "utf8" });
  // A process that has ended meanwhile is no error.
  spawnSync("kill", ["-KILL", `${pid}`, ...stdout.match(/\d+/g) ?? []]);
}

function lastAllowedCore(): string {
  return /^Cpus_allowed_list:.*?(\d+)$/m.exec(Deno.readTextFileSync("/proc/self/status"))![1];
}

async function answers(url: string, signal: AbortSignal): Promise<boolean> {
  try {
    const response = await fetch(url, { signal });
    await response.body?.cancel();
    return response.ok;
  } catch {
    return false;
  }
}
