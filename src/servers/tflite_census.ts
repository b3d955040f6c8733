/**
 * Counts the nodes of a graph that no delegate has taken. TFLite tells this only to its log, but it shows its plan to
 * each delegate in turn. So the census is a delegate that looks and takes nothing.
 */

/** Byte offsets in the 64-bit structs of TFLite's `common.h`, which only ever grow at the end. */
export const OFFSETS = {
  TfLiteContext: { GetExecutionPlan: 8, GetNodeAndRegistration: 56 },
  TfLiteNode: { delegate: 64 },
  TfLiteDelegate: { Prepare: 8, flags: 40 },
} as const;
/** Over twice today's struct, so that fields of later versions read as null. */
const DELEGATE_BYTES = 128;
/** Without this flag TFLite would fix the graph's shapes for the census's sake. */
const ALLOW_DYNAMIC_TENSORS = 1n;

const GET_PLAN = { parameters: ["pointer", "buffer"], result: "i32" } as const;
const GET_NODE = { parameters: ["pointer", "i32", "buffer", "buffer"], result: "i32" } as const;

/** Must outlive the interpreter that it was added to. */
export class Census implements Disposable {
  /** Summed over the subgraphs, once the interpreter has been created. */
  nodesLeft = 0;
  readonly #struct = new DataView(new ArrayBuffer(DELEGATE_BYTES));
  readonly #prepare = new Deno.UnsafeCallback({ parameters: ["pointer", "pointer"], result: "i32" }, (context) => {
    this.nodesLeft += undelegatedNodes(context!);
    return 0;
  });

  constructor() {
    const { Prepare, flags } = OFFSETS.TfLiteDelegate;
    this.#struct.setBigUint64(Prepare, Deno.UnsafePointer.value(this.#prepare.pointer), true);
    this.#struct.setBigUint64(flags, ALLOW_DYNAMIC_TENSORS, true);
  }

  get delegate(): Deno.PointerValue {
    return Deno.UnsafePointer.of(this.#struct.buffer);
  }

  [Symbol.dispose](): void {
    this.#prepare.close();
  }
}

function undelegatedNodes(context: Deno.PointerObject): number {
  const method = <F extends Deno.ForeignFunction>(offset: number, signature: F): Deno.UnsafeFnPointer<F> =>
    new Deno.UnsafeFnPointer(
      new Deno.UnsafePointerView(context).getPointer(offset) as Deno.PointerObject<F>,
      signature,
    );
  const getPlan = method(OFFSETS.TfLiteContext.GetExecutionPlan, GET_PLAN);
  const getNode = method(OFFSETS.TfLiteContext.GetNodeAndRegistration, GET_NODE);
  const [found, unused] = [new BigUint64Array(1), new BigUint64Array(1)];
  const viewFound = (): Deno.UnsafePointerView => new Deno.UnsafePointerView(Deno.UnsafePointer.create(found[0])!);

  getPlan.call(context, found);
  // A `TfLiteIntArray`: the length, then the elements.
  const plan = viewFound();
  const nodes = Array.from({ length: plan.getInt32() }, (_, index) => plan.getInt32(4 * (index + 1)));
  return nodes.filter((node) => {
    getNode.call(context, node, found, unused);
    return viewFound().getPointer(OFFSETS.TfLiteNode.delegate) === null;
  }).length;
}
