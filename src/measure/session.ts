/** The governor that a measurement goes through, and what the models are at its start. */
import { Endpoint } from "../backend/endpoint.ts";
import type { Config } from "../config/config.ts";
import { besideConfig, findServe, lock } from "../config/lock.ts";
import { tuneAllocator } from "../gateway/allocator.ts";
import { Gateway } from "../gateway/gateway.ts";
import { localMeter, type Meter } from "../gateway/profiles_meter.ts";
import { remoteMeter } from "../gateway/profiles_remote.ts";
import { survey } from "../gateway/profiles_survey.ts";
import type { Environment, Target } from "../identity/environment.ts";
import { messageOf } from "../oip/status.ts";

/** Longer than any measurement takes, and shorter than any sensible interval of cron. */
const TURN_WAIT_MS = 1_800_000;
const SURVEY_TIMEOUT_MS = 5000;

export interface Session extends AsyncDisposable {
  meter: Meter;
  /** It is a running `serve`, with real clients. */
  shared: boolean;
  /** Throws if a `serve` has started that the measurement would go around. */
  checkStillAlone(): Promise<void>;
  /** Records what the backend and the model files are now. */
  look(environment: Environment, targets: Target[]): Promise<void>;
}

/** Runs on one config take turns, since each would slow the other's calls. */
export async function openSession(config: Config, waiting: () => void): Promise<Session> {
  await using stack = new AsyncDisposableStack();
  stack.use(
    await lock(besideConfig(config.path, ".measure.lock"), TURN_WAIT_MS, waiting).catch((cause: unknown) => {
      throw new Error(`cannot take the lock beside ${config.path}, where the store goes: ${messageOf(cause)}`, {
        cause,
      });
    }),
  );
  const serve = await findServe(config.path);
  const checkStillAlone = async (): Promise<void> => {
    if (!serve && await findServe(config.path)) {
      throw new Error("vig serve has started on this config; run this again, and it will measure through that");
    }
  };
  const meter = serve ? remoteMeter(serve) : guarded(await privateMeter(config, stack), checkStillAlone);

  const look = async (environment: Environment, targets: Target[]): Promise<void> => {
    using endpoints = new DisposableStack();
    const endpointOf = (address: string): Endpoint => endpoints.adopt(new Endpoint(address), (end) => end.close());
    await survey(environment, targets, { endpointOf, timeoutMs: SURVEY_TIMEOUT_MS });
    const served = targets.filter((target) => !environment.sighting(target).error);
    await environment.readArtifacts(served, { gently: serve !== undefined });
  };
  const owned = stack.move();
  return {
    meter,
    shared: serve !== undefined,
    checkStillAlone,
    look,
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

/** The same relay as `serve`'s, with no doors, every variant allowed, and nothing held back. */
async function privateMeter(config: Config, stack: AsyncDisposableStack): Promise<Meter> {
  tuneAllocator();
  const models = config.models.map((model) => ({ ...model, approved: model.variants }));
  const gateway = new Gateway({ ...config, models }, { listen: "", metrics: "", observe: true, log: () => {} });
  stack.defer(() => gateway.close());
  await Promise.all(gateway.servers.map((server) => server.firstProbe));
  return localMeter(gateway);
}

function guarded(meter: Meter, check: () => Promise<void>): Meter {
  return {
    live: meter.live,
    probe: (...args) => check().then(() => meter.probe(...args)),
    cost: (...args) => check().then(() => meter.cost(...args)),
  };
}
