/** The Debian packages that tests and benchmarks run. */
import { existsSync } from "node:fs";
import { run } from "./cache.ts";

/** Each with a file that shows it is there. */
const PACKAGES: Record<string, string> = {
  "nginx-light": "/usr/sbin/nginx",
  "prometheus": "/usr/bin/promtool",
  "systemd": "/usr/bin/systemd-analyze",
  "zsh": "/usr/bin/zsh",
  "fish": "/usr/bin/fish",
  "openssl": "/usr/bin/openssl",
  "iproute2": "/usr/bin/ip",
  "procps": "/usr/bin/pgrep",
  "gcc": "/usr/bin/gcc",
  "binutils": "/usr/bin/readelf",
  "unzip": "/usr/bin/unzip",
  "maven": "/usr/bin/mvn",
  "qemu-user-static": "/usr/bin/qemu-aarch64-static",
  "libstdc++6-arm64-cross": "/usr/aarch64-linux-gnu/lib/libstdc++.so.6",
};

/**
 * Installs what is missing, but only as root in a container or the like. On a machine that systemd runs, that would
 * start nginx and Prometheus as services, so there it prints the command.
 */
export async function installDebianPackages(): Promise<void> {
  const missing = Object.keys(PACKAGES).filter((name) => !existsSync(PACKAGES[name]));
  if (missing.length === 0) return;
  const install = ["install", "--yes", "--no-install-recommends", ...missing];
  if (Deno.uid() !== 0 || existsSync("/run/systemd/system")) {
    console.error(`Some tests will fail until you run: sudo apt-get ${install.join(" ")}`);
    return;
  }
  console.error(`Installing Debian's ${missing.join(", ")}`);
  await run("apt-get", ["update"]);
  await run("apt-get", install, { env: { DEBIAN_FRONTEND: "noninteractive" } });
}
