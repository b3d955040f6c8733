/** Which lane a model's name leads to. A model keeps its index for as long as `serve` runs. */
import { type Config, type Model, unnamedModel } from "../config/config.ts";
import { invalid } from "../oip/status.ts";

/** Bounds the lanes, and the metrics labels, that clients can bring into being. */
const MAX_UNNAMED = 256;
const MAX_NAME_CHARS = 255;
/** The lane that unnamed models share beyond that bound. */
const SHARED_LANE = "(other)";

export interface Entry {
  readonly index: number;
  readonly model: Model;
  /** False where the config does not name the model. */
  readonly named: boolean;
  /** Set where the name is a variant's name on the backend: its index in `model.approved`, or -1. */
  readonly pinned?: number;
}

export class Catalog {
  /** By index. */
  models: Model[] = [];
  readonly #changed: () => void;
  readonly #entries = new Map<string, Entry>();
  #endpoint = "";
  #unnamed = 0;

  /** `changed` hears of each lane that a client's request adds. */
  constructor(config: Config, changed: () => void) {
    this.#changed = changed;
    this.configure(config);
  }

  /** A model that has left the config stays, as an unnamed one. */
  configure({ backend, models }: Config): void {
    this.#endpoint = backend.grpc_endpoint;
    const names = new Set([...this.models, ...models].map((model) => model.name));
    const named = new Map(models.map((model) => [model.name, model]));
    this.models = [...names].map((name) => named.get(name) ?? unnamedModel(name, this.#endpoint));
    this.#entries.clear();
    for (const [index, model] of this.models.entries()) {
      this.#entries.set(model.name, { index, model, named: named.has(model.name) });
    }
    for (const model of models) {
      const entry = this.#entries.get(model.name)!;
      for (const variant of model.variants) {
        if (this.#entries.get(variant.backend_model)?.named) continue;
        this.#entries.set(variant.backend_model, { ...entry, pinned: model.approved.indexOf(variant) });
      }
    }
  }

  find(name: string): Entry | undefined {
    return this.#entries.get(name);
  }

  /** The name under which to ask the backend about a model: for a logical one, its first approved variant's. */
  backendNameOf(name: string): string {
    const entry = this.find(name);
    return entry && entry.pinned === undefined ? entry.model.approved[0].backend_model : name;
  }

  /** Like `find`, but a name that nobody knows gets a lane, so that nothing runs unseen. */
  admit(name: string): Entry {
    const known = this.find(name);
    if (known) return known;
    if (name.length > MAX_NAME_CHARS) throw invalid(`a model's name has at most ${MAX_NAME_CHARS} characters`);
    if (this.#unnamed >= MAX_UNNAMED && name !== SHARED_LANE) {
      return { ...this.admit(SHARED_LANE), model: { ...unnamedModel(name, this.#endpoint), name: SHARED_LANE } };
    }
    this.#unnamed++;
    const model = unnamedModel(name, this.#endpoint);
    const entry = { index: this.models.push(model) - 1, model, named: false };
    this.#entries.set(name, entry);
    this.#changed();
    return entry;
  }
}
