/** Puts a server on an address. */
import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { joinAddress, splitAddress } from "./address.ts";
import { messageOf } from "./status.ts";

/** Resolves to `HOST:PORT`, with the port that was bound. */
export async function listenOn(server: Server, address: string): Promise<string> {
  const { host, port } = splitAddress(address);
  await once(server.listen(port, host), "listening").catch((cause: unknown) => {
    throw new Error(`cannot listen on ${address}: ${messageOf(cause)}`, { cause });
  });
  return joinAddress(host, (server.address() as AddressInfo).port);
}
