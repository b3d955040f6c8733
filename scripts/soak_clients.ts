/** The clients of the soak: a camera on each door, and clients that vanish. */
import { Buffer } from "node:buffer";
import http from "node:http";
import http2 from "node:http2";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "../src/measure/client.ts";
import { decodeResponse, encodeRequest, pathOf } from "../src/oip/codec.ts";
import { collect, Deframer, framed } from "../src/oip/framing.ts";
import { statusOf } from "../src/oip/status.ts";
import { toParameters } from "../src/oip/tensors.ts";

export const FRAME_BYTES = 640 * 640 * 3;
const PIXELS = new Uint8Array(FRAME_BYTES).fill(7);
const INPUT = { name: "INPUT", datatype: "UINT8", shape: [FRAME_BYTES] };

/** Sends one frame. `answered` hears "ok" or why not, and must hear it exactly once. */
export type Send = (id: string, answered: (outcome: string) => void) => void;

function message(model: string, id: string): Uint8Array {
  const parameters = toParameters({ vig_stream_id: model });
  return encodeRequest("ModelInfer", {
    model_name: model,
    id,
    parameters,
    inputs: [INPUT],
    raw_input_contents: [PIXELS],
  });
}

export function unaryCamera(address: string, model: string): Send {
  const client = new Client(address);
  return (id, answered) =>
    client.send("ModelInfer", message(model, id)).then(
      (bytes) => answered(decodeResponse("ModelInfer", bytes).id === id ? "ok" : "another's answer"),
      (error) => answered(statusOf(error).reason ?? `status ${statusOf(error).code}`),
    );
}

/** One stream for the whole soak: no fault may close it. */
export function streamCamera(address: string, model: string): Send {
  const stream = openCall(http2.connect(`http://${address}`), "ModelStreamInfer");
  const listeners = new Map<string, (outcome: string) => void>();
  const deframer = new Deframer((length) =>
    collect(length, (bytes) => {
      const { error_message: error, infer_response: response } = decodeResponse("ModelStreamInfer", bytes);
      listeners.get(response!.id!)!(error ? error.split(" ")[0] : "ok");
    })
  );
  stream.on("data", (chunk: Uint8Array) => deframer.push(chunk));
  return (id, answered) => {
    listeners.set(id, answered);
    stream.write(framed(message(model, id)));
  };
}

export function restCamera(address: string, model: string): Send {
  const agent = new http.Agent({ keepAlive: true });
  return (id, answered) =>
    openPost(address, model, id, agent).on("error", (error) => answered(error.message))
      .on("response", async (response) => {
        const body = JSON.parse(await text(response));
        answered(body.id === id ? "ok" : String(response.headers["vig-reason"] ?? body.error));
      }).end(PIXELS);
}

/** Each turn picks a door, how much of a frame is sent, and whether the client then hangs up or only falls silent. */
export async function vanish(doors: { grpc: string; http: string }, model: string, turn: number): Promise<void> {
  const pixels = PIXELS.subarray(0, turn % 3 === 0 ? FRAME_BYTES / 2 : FRAME_BYTES);
  const silent = turn % 33 === 0;
  let connection: { destroy(): unknown };
  if (turn % 2 === 0) {
    const session = connection = http2.connect(`http://${doors.grpc}`).on("error", () => {});
    const bytes = framed(message(model, "ghost"));
    const stream = openCall(session, "ModelInfer");
    await new Promise((sent) => stream.write(bytes.subarray(0, bytes.length - FRAME_BYTES + pixels.length), sent));
  } else {
    const request = connection = openPost(doors.http, model, "ghost", false).on("error", () => {});
    await new Promise((sent) => request.write(pixels, sent));
  }
  await sleep(silent ? SILENT_MS : turn % 50);
  connection.destroy();
}

/** Past the gateway's limit for a half-sent request. */
const SILENT_MS = 35_000;

function openCall(session: http2.ClientHttp2Session, rpc: "ModelInfer" | "ModelStreamInfer"): http2.ClientHttp2Stream {
  const headers = { ":method": "POST", ":path": pathOf(rpc), "content-type": "application/grpc", te: "trailers" };
  return session.request(headers).on("error", () => {});
}

/** Sends all but the pixels. */
function openPost(address: string, model: string, id: string, agent: http.Agent | false): http.ClientRequest {
  const inputs = [{ ...INPUT, parameters: { binary_data_size: FRAME_BYTES } }];
  const json = Buffer.from(JSON.stringify({ id, parameters: { vig_stream_id: model }, inputs }));
  const headers = { "content-length": json.length + FRAME_BYTES, "inference-header-content-length": json.length };
  const request = http.request(`http://${address}/v2/models/${model}/infer`, { method: "POST", headers, agent });
  request.write(json);
  return request;
}
