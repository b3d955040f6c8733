/**
 * The proxy that one would write first: grpc-js on both sides, with messages passed as bytes.
 * With `--serial` it is a store-and-forward governor, which sends a request once the last is answered.
 */
import * as grpc from "@grpc/grpc-js";
import { Client } from "../../src/measure/client.ts";
import { pathOf } from "../../src/oip/codec.ts";
import { asBuffer, CHANNEL_OPTIONS } from "../../src/servers/grpc_js.ts";

const [backend, grpcPort, readyPort, mode] = Deno.args;
const client = new Client(backend);
let last: Promise<unknown> = Promise.resolve();

const relay: grpc.handleUnaryCall<Uint8Array, Uint8Array> = (call, callback) => {
  const forward = () => client.send("ModelInfer", call.request).then((response) => callback(null, response), callback);
  last = mode === "--serial" ? last.then(forward) : forward();
};

const server = new grpc.Server(CHANNEL_OPTIONS);
server.register(pathOf("ModelInfer"), relay, asBuffer, asBuffer, "unary");
server.bindAsync(`127.0.0.1:${grpcPort}`, grpc.ServerCredentials.createInsecure(), (error) => {
  if (error) throw error;
  Deno.serve({ hostname: "127.0.0.1", port: Number(readyPort) }, () => new Response());
});
