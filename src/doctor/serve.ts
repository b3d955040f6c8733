/** What a `serve` that runs on the config has found. */
import type { Config } from "../config/config.ts";
import { findServe } from "../config/lock.ts";
import type { Finding } from "../findings/finding.ts";
import { adminFetch } from "../gateway/admin_client.ts";
import { messageOf } from "../oip/status.ts";

const TIMEOUT_MS = 2500;

export async function checkServe({ path }: Config): Promise<Finding[]> {
  try {
    const serve = await findServe(path);
    if (!serve) return [];
    const response = await adminFetch(serve, "/status", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const { findings }: { findings: Finding[] } = await response.json();
    return [
      {
        id: "serve",
        status: "ok",
        message: `vig serve is running (pid ${serve.pid})${findings.length ? "" : ", and has nothing to report"}`,
      },
      ...findings.map(({ id, status, model, variant, stream, message, fix }) => (
        { id, status, model, variant, stream, message: `serve: ${message}`, fix }
      )),
    ];
  } catch (error) {
    const message = `a vig serve seems to run on this config, but cannot be asked: ${messageOf(error)}`;
    return [{ id: "serve", status: "warn", message, fix: "see its log, and restart it if it hangs" }];
  }
}
