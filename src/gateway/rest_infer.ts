/** The REST routes that run a model. Each becomes a `ModelInferRequest` in the same lanes as a gRPC call. */
import { Buffer } from "node:buffer";
import { decodeResponse } from "../oip/codec.ts";
import { bytesIn, collect, type Sink } from "../oip/framing.ts";
import type { ModelInferResponse, ModelStreamInferResponse } from "../oip/messages.ts";
import { generatedJson, translateGenerate } from "../oip/rest_generate.ts";
import { type Translated, translateRaw, translateRequest } from "../oip/rest_request.ts";
import { translateResponse } from "../oip/rest_response.ts";
import { Code, invalid, type Metadata, type Status, StatusError, statusOf } from "../oip/status.ts";
import { CANCELLED } from "./governor.ts";
import { RequestBody } from "./http_request.ts";
import { sendBody, writeInTime } from "./http_response.ts";
import { ask, askConfig, type RestCall } from "./rest_call.ts";

const JSON_LENGTH = "inference-header-content-length";

export async function infer(call: RestCall): Promise<void> {
  const { gateway, response } = call;
  let message: Uint8Array = new Uint8Array();
  const { translated, closed } = await submit(call, (body) => readInfer(call, body), (whole) => message = whole);
  const headers = await closed;
  const { json, binary } = await translateResponse(decodeResponse("ModelInfer", message), translated.wantsBinary);
  const form = binary
    ? { "content-type": "application/octet-stream", [JSON_LENGTH]: bytesIn(json) }
    : { "content-type": "application/json" };
  await sendBody(response, gateway.budget, { ...headers, ...form }, [...json, ...binary ?? []]);
}

export async function generate(call: RestCall): Promise<void> {
  let answer: ModelInferResponse | undefined;
  let count = 0;
  await runGenerate(call, (response) => {
    answer = response;
    count++;
  });
  if (!answer || count > 1) {
    throw new StatusError({
      code: Code.INTERNAL,
      message: `generate needs exactly one response, and the model gave ${count}; use generate_stream`,
    });
  }
  const headers = { "content-type": "application/json" };
  await sendBody(call.response, call.gateway.budget, headers, await generatedJson(answer));
}

export async function generateStream(call: RestCall): Promise<void> {
  const { gateway, response } = call;
  const begin = (): unknown =>
    response.headersSent || response.writeHead(200, { "content-type": "text/event-stream; charset=utf-8" });
  const send = (json: Uint8Array[]): void => {
    begin();
    writeInTime(response, gateway.budget, [Buffer.concat([Buffer.from("data: "), ...json, Buffer.from("\n\n")])]);
  };
  try {
    await runGenerate(call, async (part) => send(await generatedJson(part)));
  } catch (error) {
    if (!response.headersSent) throw error;
    send([Buffer.from(JSON.stringify({ error: statusOf(error).message }))]);
  }
  begin();
  response.end();
}

/** `take` gets each response in order, until one is an error. */
async function runGenerate(call: RestCall, take: (response: ModelInferResponse) => unknown): Promise<void> {
  const [{ inputs }, config] = await Promise.all([ask(call, "ModelMetadata", call.target), askConfig(call)]);
  const streaming = config?.model_transaction_policy?.decoupled ?? false;
  let taken: Promise<unknown> = Promise.resolve();
  const { closed } = await submit(
    { ...call, caller: { ...call.caller, streaming } },
    async (body) => translateGenerate(call.target, inputs, await body.readAll()),
    (message) => {
      taken = taken.then(() => {
        const response = streaming
          ? unwrap(decodeResponse("ModelStreamInfer", message))
          : decodeResponse("ModelInfer", message);
        // The flag that ends a generation may come in a response of its own.
        return response.outputs.length > 0 && take(response);
      });
      taken.catch(() => {});
    },
  );
  await closed.finally(() => taken);
}

function unwrap({ error_message: message, infer_response: response }: ModelStreamInferResponse): ModelInferResponse {
  if (!message && response) return response as ModelInferResponse;
  // A stream's errors have no code. Only those that the model raised carry the flag.
  const code = response?.parameters?.triton_final_response ? Code.INTERNAL : Code.INVALID_ARGUMENT;
  throw new StatusError({ code, message });
}

async function readInfer(call: RestCall, body: RequestBody): Promise<Translated> {
  const header = call.request.headers[JSON_LENGTH];
  if (header === undefined) return await translateRequest(call.target, await body.readAll());
  const jsonLength = /^\d{1,15}$/.test(String(header)) ? Number(header) : NaN;
  if (!(jsonLength <= (body.length ?? Infinity))) {
    throw invalid("Inference-Header-Content-Length must be a number of bytes within the body");
  }
  if (jsonLength > 0) return await translateRequest(call.target, await body.read(jsonLength));
  const [{ inputs }, config] = await Promise.all([ask(call, "ModelMetadata", call.target), askConfig(call)]);
  return translateRaw(call.target, inputs, Boolean(config?.max_batch_size), await body.readAll());
}

/**
 * Reads the request into a lane. Binary tensors go on while they arrive, so a stale frame is refused before its pixels.
 * `closed` gives the backend's metadata, or throws a `StatusError`.
 */
async function submit<Message extends Pick<Translated, "length" | "parts">>(
  { gateway, caller, request, response, target }: RestCall,
  translate: (body: RequestBody) => Promise<Message>,
  take: (message: Uint8Array) => void,
): Promise<{ translated: Omit<Message, "parts">; closed: Promise<Metadata> }> {
  const model = gateway.catalog.find(target.name)?.model;
  const arrivalMs = performance.now();
  const turnAway = (error: unknown): never => {
    gateway.governor.turnedAway(statusOf(error), model?.name);
    throw error;
  };
  using body = new RequestBody(request, gateway.budget, model);
  const { parts, ...translated } = await translate(body).catch(turnAway);

  const { promise: closed, resolve, reject } = Promise.withResolvers<Metadata>();
  closed.catch(() => {});
  let metadata: Metadata = {};
  const close = (status: Status): void => status.code === Code.OK ? resolve(metadata) : reject(new StatusError(status));
  const upload = gateway.infer({ ...caller, arrivalMs }, translated.length, {
    open: (sent) => metadata = sent,
    message: (length) => collect(length, take),
    close,
  });
  const hangUp = (): void => {
    upload.cancel();
    close(CANCELLED);
  };
  if (response.destroyed) hangUp();
  else response.once("close", hangUp);
  const feeding = feed(body, parts, translated.length, (piece) => upload.push(piece));
  await Promise.race([feeding.catch((error) => upload.refuse(statusOf(error))), closed]);
  return { translated, closed };
}

/** The piece that completes the message waits until the body is known to end there. */
async function feed(body: RequestBody, parts: Translated["parts"], length: number, push: Sink): Promise<void> {
  let last: Uint8Array | undefined;
  const sink: Sink = (piece) => {
    length -= piece.length;
    if (length > 0) push(piece);
    else last ??= piece;
  };
  for (const part of parts) {
    if (typeof part === "number") await body.pass(part, sink);
    else sink(part);
  }
  if (await body.hasMore()) throw invalid("the body is longer than its JSON says");
  push(last!);
}
