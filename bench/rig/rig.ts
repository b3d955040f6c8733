/** The processes of one benchmark section. Disposing of the rig ends them and removes their files. */
import { join } from "node:path";
import { stringify } from "yaml";
import { ROOT, run } from "../../scripts/cache.ts";
import { freePort, type Launch, RealServer } from "../../tests/support/real_process.ts";
import { until } from "../../tests/support/vig.ts";

export interface Settings {
  /** The command that runs `vig`. */
  vig: string[];
  /** An interpreter that has `tritonclient`. */
  python: string;
  /** How long each thing is timed. Each section has its own default. */
  seconds?: number;
  /** Picks a section's cases by name. */
  only: RegExp;
  /** Picks the proxies to compare. */
  via: RegExp;
}

export type Started = RealServer & { address: string };

export interface Tls {
  certificate: string;
  key: string;
}

export const PYTHON_FOLDER: string = join(ROOT, "bench/python");
const NGINX_BUFFERS = "client_body_buffer_size 1m; grpc_buffer_size 1m; http2_body_preread_size 1m;";
/** Keeps the client and the backend from faulting in fresh pages for each frame, which would drown what a proxy adds. */
export const PYTHON_ENV = { MALLOC_MMAP_THRESHOLD_: `${32 * 2 ** 20}`, MALLOC_TRIM_THRESHOLD_: `${256 * 2 ** 20}` };
const START_LIMIT_MS = 20_000;
const local = (port: number): string => `127.0.0.1:${port}`;

export class Rig implements AsyncDisposable {
  readonly folder = Deno.makeTempDirSync({ prefix: "vig-bench-" });
  readonly #servers: RealServer[] = [];
  #files = 0;

  constructor(readonly settings: Settings) {}

  /** Writes a new file, and returns its path. */
  file(content: string | Uint8Array, extension = "bin"): string {
    const path = join(this.folder, `${this.#files++}.${extension}`);
    Deno.writeFileSync(path, typeof content === "string" ? new TextEncoder().encode(content) : content);
    return path;
  }

  config(backend: object, models: object): string {
    return this.file(stringify({ version: 1, backend, models }), "yaml");
  }

  /** Runs a command of `vig` to its end. */
  runVig(...args: string[]): Promise<string> {
    const [program, ...first] = this.settings.vig;
    return run(program, [...first, ...args]);
  }

  backend(script = "instant_server.py", ...flags: string[]): Promise<Started> {
    return this.#startOwn(this.settings.python, ["-B", join(PYTHON_FOLDER, script)], flags, PYTHON_ENV);
  }

  grpcProxy(backend: string, ...flags: string[]): Promise<Started> {
    return this.#startOwn(Deno.execPath(), ["run", "-A", join(import.meta.dirname!, "grpc_proxy.ts"), backend], flags);
  }

  async vig(config: string, { rest = false } = {}): Promise<Started & { admin: string; http: string }> {
    const [program, ...first] = this.settings.vig;
    const [address, admin, http] = [freePort(), freePort(), freePort()].map(local);
    const args = [
      ...first,
      "serve",
      "-c",
      config,
      "--listen",
      address,
      "--metrics",
      admin,
      ...rest ? ["--http", http] : [],
    ];
    // With TLS the admin port has no plain URL to poll, so the log tells when the doors are open.
    const vig = await this.#start({ program, args, readyUrl: "data:," }, { address, admin, http });
    await until(() => vig.log.includes("vig is serving"), "vig serve", START_LIMIT_MS).catch(() => {
      throw new Error(`vig serve did not start:
${vig.log}`);
    });
    return vig;
  }

  /** Connections to the backend stay open, and nothing is logged. Large buffers halve its cost for large frames. */
  nginx(backend: string, { tls, largeBuffers = true }: { tls?: Tls; largeBuffers?: boolean } = {}): Promise<Started> {
    const [address, ready] = [freePort(), freePort()].map(local);
    const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((use) => `${use}_temp_path ${this.folder};`);
    const ssl = tls ? `ssl; ssl_certificate ${tls.certificate}; ssl_certificate_key ${tls.key}` : "";
    const config = this.file(`
      daemon off; master_process off; pid ${this.file("")}; error_log stderr;
      worker_rlimit_nofile 16384; events { worker_connections 8192; }
      http {
        access_log off; client_max_body_size 0; keepalive_requests 1000000; ${paths.join(" ")}
        ${largeBuffers ? NGINX_BUFFERS : ""}
        upstream backend { server ${backend}; keepalive 16; keepalive_requests 1000000; }
        server {
          listen ${address} http2 backlog=4096 ${ssl};
          location / { grpc_pass grpc://backend; }
        }
        server { listen ${ready}; return 200; }
      }`);
    return this.#start({ program: "nginx", args: ["-e", "stderr", "-c", config], readyUrl: `http://${ready}` }, {
      address,
    });
  }

  async tls(): Promise<Tls> {
    const [certificate, key] = [this.file(""), this.file("")];
    const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=vig -addext subjectAltName=IP:127.0.0.1";
    await run("openssl", [...request.split(" "), "-out", certificate, "-keyout", key]);
    return { certificate, key };
  }

  /** The benchmark's own servers take a port for gRPC, and one that answers HTTP once they are ready. */
  #startOwn(program: string, before: string[], after: string[], env?: Launch["env"]): Promise<Started> {
    const [port, ready] = [freePort(), freePort()];
    const args = [...before, `${port}`, `${ready}`, ...after];
    return this.#start({ program, args, env, readyUrl: `http://${local(ready)}` }, { address: local(port) });
  }

  async #start<Details extends object>(launch: Launch, details: Details): Promise<RealServer & Details> {
    const server = await RealServer.start(launch, details);
    this.#servers.push(server);
    return server;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#servers.map((server) => server.stop()));
    await Deno.remove(this.folder, { recursive: true });
  }
}
