/** A gateway in front of a simulated backend whose answers the test lets go one by one, and a client of bare HTTP/2. */
import http2 from "node:http2";
import { Client } from "../../src/measure/client.ts";
import { encodeRequest, pathOf } from "../../src/oip/codec.ts";
import { collect, Deframer, framed } from "../../src/oip/framing.ts";
import { statusIn } from "../../src/oip/headers.ts";
import { statusOf } from "../../src/oip/status.ts";
import { toParameters } from "../../src/oip/tensors.ts";
import { grpcJsTransport } from "../../src/servers/grpc_js.ts";
import { startSim } from "../../src/servers/sim.ts";
import { startInProcess, until } from "../support/vig.ts";

export function request(model, id = "", parameters = {}, bytes = 16) {
  return {
    model_name: model,
    id,
    parameters: toParameters(parameters),
    inputs: [{ name: "INPUT", datatype: "UINT8", shape: [bytes] }],
    raw_input_contents: [new Uint8Array(bytes).map((_, index) => index * 31 + id.length)],
  };
}

export const frame = (...args) => framed(encodeRequest("ModelInfer", request(...args)));

/** "ok", or the reason or code of the failure. */
export const fate = (call) => call.then(() => "ok", (error) => statusOf(error).reason ?? statusOf(error).code);

/** The backend has the models a, b, large and small. It echoes its input, at once unless the id starts with "held". */
export async function startRig(models = {}, { backend = {}, options = {} } = {}) {
  const seen = [];
  const gates = new Map();
  const gate = (id) => gates.get(id) ?? gates.set(id, Promise.withResolvers()).get(id);
  const respond = async (inputs, request) => {
    seen.push(request);
    if (request.id.startsWith("held")) await gate(request.id).promise;
    return [{ ...inputs[0], name: "OUTPUT" }];
  };
  const sockets = [];
  const transport = (service) => {
    const { accept, ...rest } = grpcJsTransport(service);
    return { ...rest, accept: (socket) => (sockets.push(socket), accept(socket)) };
  };
  const startBackend = (listen) =>
    startSim(["a", "b", "large", "small"].map((name) => ({ name, p50Ms: 0, respond })), {
      listen,
      slots: 64,
      transport,
    });
  const server = await startBackend();
  const configOf = (models) => ({ backend: { grpc_endpoint: server.address, ...backend }, models });
  const vig = await startInProcess(configOf(models), options);
  const client = new Client(vig.grpc);
  const sessions = [];
  const outcomes = [];
  const arrivals = [];
  vig.gateway.governor.on("outcome", (outcome) => outcomes.push(outcome));
  vig.gateway.governor.on("step", (event) => event.type === "arrive" && arrivals.push(event));
  const rig = {
    ...vig,
    server,
    client,
    seen,
    outcomes,
    configOf,
    ran: () => seen.map((request) => request.id),
    release: (id) => gate(id).resolve(),
    /** Resolves once the request is in its lane, to an object so that the call itself is not awaited. */
    async send(...args) {
      const before = arrivals.length;
      const call = client.infer(request(...args));
      const result = { call, fate: fate(call) };
      await until(() => arrivals.length > before);
      return result;
    },
    /** Occupies the slot until `release(id)`. */
    async hold(model = "a", id = "held") {
      const sent = await rig.send(model, id);
      await until(() => rig.ran().includes(id));
      return sent;
    },
    /** The backend goes on with its work. */
    cutConnections: () => sockets.splice(0).forEach((socket) => socket.destroy()),
    restartBackend: async () => void (rig.server = await startBackend(server.address)),
    connect(connectOptions = {}, scheme = "http") {
      const session = http2.connect(`${scheme}://${vig.grpc}`, connectOptions).on("error", () => {});
      sessions.push(session);
      return session;
    },
    open: (rpc = "ModelInfer", headers = {}, session = sessions[0] ?? rig.connect()) => openCall(session, rpc, headers),
    async [Symbol.asyncDispose]() {
      client.close();
      for (const session of sessions) session.destroy();
      for (const { resolve } of gates.values()) resolve();
      await vig[Symbol.asyncDispose]();
      rig.server.kill();
    },
  };
  return rig;
}

function openCall(session, rpc, headers) {
  const reset = new AbortController();
  const stream = session.request(
    { ":method": "POST", ":path": pathOf(rpc), "content-type": "application/grpc", te: "trailers", ...headers },
    { signal: reset.signal },
  );
  const messages = [];
  const deframer = new Deframer((length) => collect(length, (message) => messages.push(message)));
  const { promise: status, resolve } = Promise.withResolvers();
  let found;
  const note = (headers, _flags, raw) => found = statusIn(headers, raw);
  stream.on("response", (...args) => note(...args) && resolve(found)).on("trailers", note).on("error", () => {});
  stream.on("data", (chunk) => deframer.push(chunk)).on("end", () => resolve(found)).on("close", () => resolve(found));
  return {
    stream,
    messages,
    status,
    reason: status.then((s) => s?.trailers["vig-reason"] ?? s?.code),
    hangUp: () => reset.abort(),
  };
}
