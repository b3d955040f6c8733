/** Measuring through a running `serve`: both ends of the calls on its admin port. */
import type { RunningServe } from "../config/lock.ts";
import type { Target } from "../identity/environment.ts";
import { invalid, refusal, type Status, StatusError, statusOf } from "../oip/status.ts";
import { adminFetch } from "./admin_client.ts";
import type { Gateway } from "./gateway.ts";
import { type Exchange, type Route, sendJson } from "./http_door.ts";
import { localMeter, type Meter, seriesSchema } from "./profiles_meter.ts";
import type { Traffic } from "./profiles_traffic.ts";

const PATH = "/measure/";

export function remoteMeter(serve: RunningServe): Meter {
  async function ask<T>(
    what: keyof Meter,
    { model, variant }: Target,
    body?: Uint8Array,
    more?: object | false,
  ): Promise<T> {
    const query = new URLSearchParams({ model: model.name, variant: variant.id, as: variant.backend_model, ...more });
    // The governor ends every probe in time, and how long that is only its config knows.
    const init = { method: "POST", body: body as Uint8Array<ArrayBuffer> | undefined, signal: null };
    const { result, failure } = await (await adminFetch(serve, `${PATH}${what}?${query}`, init)).json();
    if (failure) throw new StatusError(failure as Status);
    return result as T;
  }
  return {
    live: (target, recheck) => ask("live", target, undefined, recheck && { recheck }),
    probe: (target, tensors, series) => ask("probe", target, tensors, { series: JSON.stringify(series) }),
    cost: (target, sample) => ask("cost", target, sample),
  };
}

export function meterRoute(gateway: Gateway, traffic: Traffic, recheck: () => Promise<void>): Route {
  async function answer({ url, request, response, body }: Exchange): Promise<unknown> {
    // A page in a browser can post to a loopback port, but not without saying where it is from.
    if (request.headers.origin) throw new StatusError(refusal("forbidden", "this is for vig profile alone"));
    const target = targetIn(gateway, url.searchParams);
    const gone = new AbortController();
    response.once("close", () => gone.abort());
    const meter = localMeter(gateway, traffic, gone.signal);
    if (url.searchParams.has("recheck")) await recheck();
    if (url.pathname.endsWith("live")) return await meter.live(target);
    if (url.pathname.endsWith("cost")) return await meter.cost(target, await body());
    const series = seriesSchema.parse(JSON.parse(url.searchParams.get("series") ?? "{}"));
    return await meter.probe(target, await body(), series);
  }
  return {
    method: "POST",
    path: new RegExp(`^${PATH}(live|probe|cost)$`),
    async handle(exchange): Promise<void> {
      const outcome = await answer(exchange).then((result) => ({ result }), (error) => ({ failure: statusOf(error) }));
      sendJson(exchange.response, outcome);
    },
  };
}

function targetIn({ catalog }: Gateway, query: URLSearchParams): Target {
  const model = catalog.find(query.get("model") ?? "")?.model;
  const variant = model?.approved.find(({ id }) => id === query.get("variant"));
  if (model && variant && variant.backend_model === query.get("as")) return { model, variant };
  throw invalid("the running serve has an older config without this variant; send it SIGHUP");
}
