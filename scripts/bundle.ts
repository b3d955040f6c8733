/** The program as minified JavaScript, split so that a command loads only its own code. */
import { join } from "node:path";
import { ROOT, run, temporaryFolder } from "./cache.ts";

interface Rewrite {
  name: string;
  from: RegExp;
  to: string;
}

/** The first mends the bundle. The others save a short command's time, much of which goes into loading modules. */
const REWRITES: Rewrite[] = [
  {
    // The bundler turns CommonJS packages into modules, but leaves these names undefined.
    name: "__filename",
    from: /\b__(filename|dirname)\b/g,
    to: "import.meta.$1",
  },
  {
    // Everything but the built-in modules is in the bundle, so `require` needs no module loader.
    name: "the bundler's require",
    from: /import\{createRequire as (\w+)\} from "node:module";var ([\w$]+)=\1\(import\.meta\.url\)/g,
    to: "var $2=id=>process.getBuiltinModule(id)",
  },
  {
    // Commander imports these for subcommands that are separate programs, and vig has none.
    name: "commander's imports",
    from: /import ([\w$]+) from"(node:(?:child_process|fs|path))"(?=[^]*commander\.executeSubCommandAsync)/g,
    to: 'const $1=new Proxy({},{get:(_,key)=>process.getBuiltinModule("$2")[key]})',
  },
  {
    // Deno reads every file that a literal `import()` names before it starts, needed or not.
    name: "the lazy imports",
    from: /\bimport\(("\.\/[^"]+")\)/g,
    to: "import(String($1))",
  },
  {
    // The YAML parser asks the environment at every token whether to print it.
    name: "the YAML parser's debugging switches",
    from: /[\w$]+\.env\.LOG_(TOKENS|STREAM)\b/g,
    to: "false",
  },
];

/** Lends `use` a temporary folder with `main.js` and its chunks. */
export async function withBundle<T>(use: (folder: string) => Promise<T>): Promise<T> {
  await using folder = temporaryFolder();
  const flags = ["--minify", "--code-splitting", "--outdir", folder.path];
  await run(Deno.execPath(), ["bundle", ...flags, "main.ts"], { cwd: ROOT });
  for (const rewrite of REWRITES) apply(rewrite, folder.path);
  return await use(folder.path);
}

function apply({ name, from, to }: Rewrite, folder: string): void {
  let applied = false;
  for (const entry of Deno.readDirSync(folder)) {
    const before = Deno.readTextFileSync(join(folder, entry.name));
    const after = before.replace(from, to);
    applied ||= after !== before;
    Deno.writeTextFileSync(join(folder, entry.name), after);
  }
  if (!applied) throw new Error(`cannot find ${name} in the bundle; update REWRITES in scripts/bundle.ts`);
}
