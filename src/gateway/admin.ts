/** Everything by which an operator sees a running governor: the admin routes, findings, the recorder, the watchdog. */
import type { Gateway } from "./gateway.ts";
import { type Exchange, sendJson } from "./http_door.ts";
import { Metrics } from "./metrics.ts";
import { attachRecorder } from "./recorder.ts";
import { type GatewayStatus, gatewayStatus, notReady } from "./status.ts";
import { Watch } from "./watch.ts";
import { BypassWatch } from "./watch_bypass.ts";
import { reportNotices, SilenceWatch } from "./watch_findings.ts";
import { notifySystemd } from "./watchdog.ts";

const SECOND_MS = 1000;

export async function attachOperations(gateway: Gateway): Promise<void> {
  const watch = new Watch(gateway.governor);
  const silence = new SilenceWatch(gateway, watch);
  const metrics = new Metrics(gateway);
  const observer = gateway.options.observe ? new (await import("./observe.ts")).Observer(gateway, watch) : undefined;
  new BypassWatch(gateway);
  reportNotices(gateway);
  attachRecorder(gateway);

  const timer = setInterval(() => {
    const nowMs = performance.now();
    for (const [index, { name }] of gateway.catalog.models.entries()) {
      for (const stream of watch.streamsOf(index).values()) metrics.count(name, stream.turnOver(nowMs));
    }
    observer?.sample(nowMs);
    silence.check(nowMs);
    gateway.findings.sweep();
  }, SECOND_MS);
  gateway.onClose(() => clearInterval(timer));
  gateway.once("listening", () => gateway.onClose(notifySystemd()));

  const status = (): GatewayStatus => gatewayStatus(gateway, watch, observer?.observed());
  const readyz = (exchange: Exchange): void => {
    const reasons = notReady(gateway);
    sendText(exchange, reasons.length === 0 ? 200 : 503, reasons.join("\n") || "ready");
  };
  gateway.routes.admin.push(
    { path: "/healthz", open: true, handle: (exchange) => sendText(exchange, 200, "ok") },
    { path: "/readyz", open: true, handle: readyz },
    { method: "GET", path: "/status", handle: ({ response }) => sendJson(response, status()) },
    {
      method: "GET",
      path: "/metrics",
      async handle({ response }): Promise<void> {
        const text = await metrics.text(status());
        response.writeHead(200, { "content-type": metrics.contentType }).end(text);
      },
    },
  );
}

function sendText({ response }: Exchange, statusCode: number, text: string): void {
  response.writeHead(statusCode, { "content-type": "text/plain; charset=utf-8" }).end(`${text}\n`);
}
