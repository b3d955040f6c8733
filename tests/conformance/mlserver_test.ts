import { startMlserver } from "../support/real.ts";
import { answersOf, answersThroughVig, compare } from "./compare.ts";

const GROUPS = ["grpc plain", "http plain"];
/** MLServer's two doors word this differently, and vig's REST door speaks to its gRPC door. */
const REWORDED = ["http plain: error: infer on an unknown model"];

Deno.test("The core calls give the same answers through vig as on MLServer, which lacks Triton's extensions", async (t) => {
  await using server = await startMlserver();
  const backend = { grpc_endpoint: server.grpc, http_endpoint: server.http };
  const direct = await answersOf(server, GROUPS);
  await compare(t, direct, await answersThroughVig({ backend, models: { echo: {} } }, GROUPS), REWORDED);
});
