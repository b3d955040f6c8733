/** Flags that tell a measurement what the protocol cannot. */
import { type Command, InvalidArgumentError, Option } from "commander";
import { wholeNumber } from "./flags.ts";

/** As long as a manifest's text may be. */
const MAX_CHARS = 1024;

export function inputFlag(): Option {
  return new Option("--input <[model=]path...>", "a real sample, or a folder of them");
}

export function shapeFlag(): Option {
  return new Option("--shape <input=dims...>", "the size of an input that the model leaves open: image=1,3,480,640")
    .argParser((text: string, earlier: string[] = []) => {
      if (/^.+=[1-9]\d*(,[1-9]\d*)*$/.test(text)) return [...earlier, text];
      throw new InvalidArgumentError("Expected such as image=1,3,480,640.");
    });
}

/** `profile` and `calibrate` record these, and `doctor` compares them. */
export function withDeclarations(command: Command): Command {
  return command
    .optionsGroup("What the protocol cannot tell (each overrules the hardware probe):")
    .option("--device <name>", "the accelerator", text)
    .option("--compute-capability <x.y>", "its CUDA compute capability", text)
    .option("--device-memory-mib <n>", "its memory", wholeNumber)
    .option("--driver <version>", "its driver", text)
    .option("--power-mode <name>", "its power mode", text)
    .option("--library-version <version>", "the inference library, such as TensorRT", text)
    .option("--partition <name>", "how it is shared, such as mps", text)
    .option("--instances <n>", "instances of each model", wholeNumber)
    .option("--rate-limiter <setting>", "the server's rate limiter", text)
    .option("--dataset <name>", "what the inputs are", text)
    .option("--no-hardware-probe", "read neither nvidia-smi nor a Jetson's files");
}

function text(value: string): string {
  if (value === "" || value.length > MAX_CHARS) {
    throw new InvalidArgumentError(`Expected 1 to ${MAX_CHARS} characters.`);
  }
  return value;
}
