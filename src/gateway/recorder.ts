/** Connects the flight recorder to a gateway, and serves it as `/recording`. */
import type { RecordedModel } from "../findings/recording/format.ts";
import { Recorder } from "../findings/recording/recorder.ts";
import { FolderRing, MemoryRing } from "../findings/recording/ring.ts";
import { messageOf } from "../oip/status.ts";
import type { Gateway } from "./gateway.ts";
import { outcomeName } from "./outcome_name.ts";

const MEMORY_BYTES = 8 * 2 ** 20;
const FOLDER_BYTES = 128 * 2 ** 20;
/** A crash costs the folder at most this much. */
const FLUSH_MS = 2000;
/** Clients choose ids and stream names. This much tells them apart, and keeps a line short. */
const MAX_NAME_CHARS = 64;

export function attachRecorder(gateway: Gateway): void {
  const { governor, catalog, options } = gateway;
  const clock = () => ({ atMs: performance.now(), unixMs: Date.now() });
  const models = (): RecordedModel[] =>
    catalog.models.map((model) => ({
      name: model.name,
      class: model.class,
      variants: model.approved.map((variant) => variant.id),
      capacity: model.queue.capacity,
      maxAgeMs: model.contract.max_age_ms,
    }));
  const memory = new MemoryRing(MEMORY_BYTES);
  const folder = options.record ? [folderRing(gateway, options.record)] : [];
  const state = () => ({ models: models(), checkpoint: governor.scheduler.save() });
  const recorder = new Recorder({ clock, state }, [memory, ...folder]);

  governor.on("step", (event, atMs, actions) => {
    if (event.type === "configure") recorder.add({ models: models() });
    recorder.add({ step: { atMs, event, actions } });
  });
  governor.on("outcome", (outcome) => {
    const { atMs, id, model, ticket, status } = outcome;
    recorder.add({
      ending: {
        atMs,
        id,
        clientId: ticket?.requestId.slice(0, MAX_NAME_CHARS) || undefined,
        model,
        stream: ticket?.stream.slice(0, MAX_NAME_CHARS),
        outcome: outcomeName(outcome),
        // The first two say it all by their name. A malformed request's complaint may quote what the client sent.
        detail: /^(superseded|stale|invalid_request|internal)$/.test(status.reason ?? "stale")
          ? undefined
          : status.message,
      },
    });
  });
  gateway.findings.listeners.push((finding) => recorder.add({ finding, atMs: performance.now() }));

  gateway.routes.admin.push({
    method: "GET",
    path: "/recording",
    handle({ response }): void {
      recorder.add({ clock: clock() });
      recorder.flush();
      response.writeHead(200, { "content-type": "application/gzip" }).end(memory.bytes());
    },
  });
  const timer = setInterval(() => recorder.flush(), FLUSH_MS);
  gateway.onClose(() => {
    clearInterval(timer);
    recorder.flush();
    return folder[0]?.settled();
  });
}

function folderRing(gateway: Gateway, folder: string): FolderRing {
  return new FolderRing(folder, FOLDER_BYTES, (error) =>
    gateway.report(
      error === undefined ? { id: "recording", status: "ok", message: `${folder} can be written again` } : {
        id: "recording",
        status: "warn",
        message: `the recording is kept in memory only: ${messageOf(error)}`,
        fix: `make room in ${folder}, or let vig's user write there`,
      },
    ));
}
