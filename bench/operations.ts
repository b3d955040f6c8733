/** What metrics, the stream watch and the flight recorder cost a request, with no socket in the way. */
import { setImmediate } from "node:timers/promises";
import { table } from "../src/cli/output.ts";
import { attachOperations } from "../src/gateway/admin.ts";
import { adminFetch } from "../src/gateway/admin_client.ts";
import type { Attachment } from "../src/gateway/serve.ts";
import { ticketFor } from "../src/gateway/ticket.ts";
import { OK } from "../src/oip/status.ts";
import { startSim } from "../src/servers/sim.ts";
import { startInProcess } from "../tests/support/vig.ts";

const REQUESTS = 40_000;
const ROUNDS = 3;

async function run(streams: number, attachments: Attachment[]): Promise<{ costUs: number; recordedBytes: number }> {
  const sim = await startSim([]);
  await using vig = await startInProcess(
    { backend: { grpc_endpoint: sim.address }, models: { a: {} } },
    {},
    attachments,
  );
  const { catalog, governor } = vig.gateway;
  const caller = { peer: "", metadata: {}, admin: false };
  const startMs = performance.now();
  for (let request = 0; request < REQUESTS; request++) {
    const hints = { streamId: `camera-${request % streams}` };
    const ticket = ticketFor(catalog.admit("a"), caller, hints, `frame-${request}`, performance.now());
    governor.submit(ticket, { run: (turn) => turn.ended(OK), refuse() {} });
    // The recorder compresses from a timer.
    if (request % 50 === 0) await setImmediate();
  }
  const costUs = 1000 * (performance.now() - startMs) / REQUESTS;
  const recording = attachments.length > 0 ? await (await adminFetch(vig.local, "/recording")).bytes() : [];
  sim.kill();
  return { costUs, recordedBytes: recording.length / REQUESTS };
}

export default async function (): Promise<void> {
  const rows: string[][] = [];
  for (const streams of [4, 40]) {
    let [bareUs, fullUs, bytes] = [Infinity, Infinity, 0];
    for (let round = 0; round < ROUNDS; round++) {
      bareUs = Math.min(bareUs, (await run(streams, [])).costUs);
      const full = await run(streams, [attachOperations]);
      [fullUs, bytes] = [Math.min(fullUs, full.costUs), full.recordedBytes];
    }
    rows.push([streams, bareUs, fullUs, fullUs - bareUs, bytes].map((figure) => figure.toFixed(0)));
  }
  console.log(await table(["streams", "µs without", "µs with", "µs added", "bytes recorded"], rows));
}
