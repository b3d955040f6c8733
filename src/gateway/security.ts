/** Who may come in, and who may administer. */
import { createHash, createPublicKey, X509Certificate } from "node:crypto";
import type { TlsOptions } from "node:tls";
import type { Config } from "../config/config.ts";
import { ConfigError, readText } from "../config/yaml_file.ts";
import { isLoopback } from "../oip/address.ts";
import { metadataOf } from "../oip/headers.ts";
import { messageOf, refusal, StatusError } from "../oip/status.ts";
import type { Caller } from "./ticket.ts";

export interface Security {
  tls?: TlsOptions;
  /** Digests, so that the time a comparison takes tells nothing about a token. */
  tokens?: Set<string>;
  adminTokens?: Set<string>;
}

/** Decides on one call. Throws a `StatusError`. */
export type Guard = (rawHeaders: readonly string[], peer: string) => Caller;

/** Throws a `ConfigError` that names the file at fault. */
export async function loadSecurity({ backend: { security }, path }: Config): Promise<Security> {
  const { tls_cert, tls_key, client_ca, token_file, admin_token_file } = security;
  const [cert, key, ca] = await Promise.all([tls_cert, tls_key, client_ca].map((file) => file && readText(file)));
  const tls = cert === undefined
    ? undefined
    : { cert, key, ca, requestCert: ca !== undefined, rejectUnauthorized: true };
  try {
    if (tls) checkPem(tls);
  } catch (cause) {
    throw new ConfigError(`${path}: backend.security: ${messageOf(cause)}`, { cause });
  }
  return { tls, tokens: await readTokens(token_file), adminTokens: await readTokens(admin_token_file) };
}

function checkPem({ cert, key, ca }: { cert: string; key?: string; ca?: string }): void {
  const parse = <T>(name: string, read: () => T): T => {
    try {
      return read();
    } catch (cause) {
      throw new Error(`${name} is not a PEM file of the right kind`, { cause });
    }
  };
  const certificate = parse("tls_cert", () => new X509Certificate(cert));
  const publicKey = parse("tls_key", () => createPublicKey(key!));
  if (!certificate.publicKey.equals(publicKey)) throw new Error("tls_key does not belong to tls_cert");
  if (ca !== undefined) parse("client_ca", () => new X509Certificate(ca));
}

async function readTokens(file: string | undefined): Promise<Set<string> | undefined> {
  if (file === undefined) return undefined;
  const tokens = (await readText(file)).split("\n").map((line) => line.trim()).filter((line) => /^[^#]/.test(line));
  if (tokens.length === 0) throw new ConfigError(`${file}: the file holds no token`);
  return new Set(tokens.map(digest));
}

function digest(token: string): string {
  return createHash("sha256").update(token).digest("hex");
}

/** For a door that only the holder of `token` may use. */
export function onlyToken(token: string): Security {
  return { tokens: new Set([digest(token)]), adminTokens: new Set() };
}

export function authenticates({ tls, tokens }: Security): boolean {
  return tokens !== undefined || tls?.requestCert === true;
}

/** `current` is asked on each call, so that a reload changes the tokens. */
export function guard(address: string, current: () => Security): Guard {
  const loopback = isLoopback(address);
  return (rawHeaders, peer) => {
    const { tokens, adminTokens } = current();
    const metadata = metadataOf(rawHeaders);
    if (!tokens && !adminTokens) return { peer, metadata, admin: loopback };
    const shown = digest(/^bearer +(.*)$/i.exec(String(metadata.authorization))?.[1] ?? "");
    const holdsAdminToken = adminTokens?.has(shown) ?? false;
    if (tokens && !tokens.has(shown) && !holdsAdminToken) {
      throw new StatusError(refusal("unauthenticated", "send the header authorization: Bearer TOKEN"));
    }
    // vig's tokens are not the backend's business.
    if (tokens || holdsAdminToken) delete metadata.authorization;
    return { peer, metadata, admin: adminTokens ? holdsAdminToken : loopback };
  };
}
