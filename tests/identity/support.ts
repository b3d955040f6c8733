import { dirname, join } from "node:path";

/** A temporary folder with these files, which `await using` removes. */
export async function folderWith(files: Record<string, string | Uint8Array> = {}) {
  const path = await Deno.makeTempDir();
  const write = async (name: string, content: string | Uint8Array, options?: Deno.WriteFileOptions) => {
    await Deno.mkdir(dirname(join(path, name)), { recursive: true });
    const bytes = typeof content === "string" ? new TextEncoder().encode(content) : content;
    await Deno.writeFile(join(path, name), bytes, options);
    return join(path, name);
  };
  for (const [name, content] of Object.entries(files)) await write(name, content);
  return { path, write, [Symbol.asyncDispose]: () => Deno.remove(path, { recursive: true }) };
}
