/** A model repository laid out as Triton's: `MODEL/VERSION/model.tflite`. */
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";

export interface ModelFile {
  name: string;
  version: string;
  file: string;
}

/** The highest version of each model, by name. As in Triton, a model that cannot be served is an error. */
export function findModels(repository: string): ModelFile[] {
  const layout = `expected ${join(repository, "MODEL/VERSION/model.tflite")}`;
  if (!isFolder(repository)) throw new Error(`the model repository ${repository} is not a folder; ${layout}`);
  const models = foldersIn(repository).map((name): ModelFile => {
    const versions = foldersIn(join(repository, name)).filter((version) => /^[1-9]\d*$/.test(version));
    const [version] = versions.sort((a, b) => Number(b) - Number(a));
    if (!version) throw new Error(`model "${name}" has no version folder; ${layout}`);
    const file = join(repository, name, version, "model.tflite");
    if (!statSync(file, { throwIfNoEntry: false })?.isFile()) throw new Error(`${file} is missing`);
    return { name, version, file };
  });
  if (models.length === 0) throw new Error(`no models in ${repository}; ${layout}`);
  return models;
}

function isFolder(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
}

function foldersIn(folder: string): string[] {
  return readdirSync(folder).filter((name) => !name.startsWith(".") && isFolder(join(folder, name))).sort();
}
