/** One OpenAI-style server, and the further calls that it has if it is llama.cpp. */
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { Code, messageOf, refusal, type Status, StatusError } from "../oip/status.ts";
import { brokenChain, LostCall } from "./chain.ts";
import { ReadingSpeed } from "./reading_speed.ts";

/** A server's own error, which reaches the client unchanged. */
export interface HttpStatus extends Status {
  readonly http?: { status: number; body: string };
}

export class HttpError extends StatusError {
  constructor(httpStatus: number, body: string) {
    const code = httpStatus === 503 ? Code.UNAVAILABLE : httpStatus < 500 ? Code.INVALID_ARGUMENT : Code.INTERNAL;
    const message = `HTTP ${httpStatus}: ${body.slice(0, 500)}`;
    super({ code, message, http: { status: httpStatus, body } } as HttpStatus);
  }
}

export interface CallOptions {
  /** The client's, where the server is to see them. */
  headers?: Record<string, string>;
  /** Default: a few seconds, as befits a call that needs no accelerator. */
  signal?: AbortSignal;
}

const propertiesSchema = z.object({
  default_generation_settings: z.object({ n_ctx: z.number(), params: z.record(z.string(), z.unknown()) }),
  chat_template: z.string().default(""),
  build_info: z.string().default(""),
  endpoint_slots: z.boolean().default(false),
  model_path: z.string().optional(),
});

export type LlamaProperties = z.output<typeof propertiesSchema>;

const CONTROL_TIMEOUT_MS = 5000;
const IDLE_POLL_MS = 20;

export class OpenAiServer {
  readonly reading: ReadingSpeed = new ReadingSpeed();
  /** The tokens of the last quantum, which llama.cpp need not read again. */
  cached: readonly number[] = [];

  /** `url` is `http://HOST:PORT`. */
  constructor(readonly url: string) {}

  /** Throws a `StatusError` where the server is away. */
  async describe(
    options?: CallOptions,
  ): Promise<{ name: string; version: string; models: string[]; modelPath?: string }> {
    const schema = z.object({ data: z.array(z.object({ id: z.string() })) });
    const { data } = await this.json("/v1/models", undefined, schema, options);
    const llama = await this.properties(undefined, options);
    const models = data.map(({ id }) => id);
    return {
      name: llama ? "llama.cpp" : "openai",
      version: llama?.build_info ?? "",
      models,
      modelPath: llama?.model_path,
    };
  }

  /** Undefined where the server is not llama.cpp. */
  async properties(model?: string, options?: CallOptions): Promise<LlamaProperties | undefined> {
    try {
      return await this.json(`/props?${new URLSearchParams(model && { model })}`, undefined, propertiesSchema, options);
    } catch (error) {
      if (error instanceof StatusError && error.status.code !== Code.UNAVAILABLE) return undefined;
      throw error;
    }
  }

  /** Throws an `HttpError` unless the answer is a success, and a `LostCall` where none came. */
  async send(path: string, body: string | undefined, options: CallOptions = {}): Promise<Response> {
    const response = await this.reached(
      fetch(this.url + path, {
        method: body === undefined ? "GET" : "POST",
        headers: { ...options.headers, "content-type": "application/json" },
        body,
        redirect: "manual",
        signal: options.signal ?? AbortSignal.timeout(CONTROL_TIMEOUT_MS),
      }),
      options,
    );
    if (!response.ok) throw new HttpError(response.status, await this.reached(response.text(), options));
    return response;
  }

  async json<T>(path: string, body: object | undefined, schema: z.ZodType<T>, options: CallOptions = {}): Promise<T> {
    const text = await this.reached((await this.send(path, body && JSON.stringify(body), options)).text(), options);
    try {
      return schema.parse(JSON.parse(text));
    } catch {
      throw brokenChain(`${this.url}${path} gave an unexpected answer: ${text.slice(0, 200)}`);
    }
  }

  /** Turns a failure of the connection into a `LostCall`. */
  async reached<T>(transfer: Promise<T>, options: CallOptions): Promise<T> {
    try {
      return await transfer;
    } catch (error) {
      const why = messageOf((error as Error).cause ?? error);
      throw new LostCall(refusal("backend_unavailable", `${this.url}: ${why}`), () => this.idle(options));
    }
  }

  /** Resolves once the server has no work, is gone, or has no way to say. */
  async idle({ headers, signal }: CallOptions): Promise<void> {
    const schema = z.array(z.object({ is_processing: z.boolean() }));
    const busy = async (): Promise<boolean> =>
      (await this.json("/slots", undefined, schema, { headers, signal })).some((slot) => slot.is_processing);
    while (await busy().catch(() => false)) await sleep(IDLE_POLL_MS);
  }
}
