/** Shell completion, generated from the tree of commands so that it cannot fall behind. */
import { Argument, Command, type Option } from "commander";

/** A command, with the words that lead to it. */
interface Node {
  path: string;
  commands: Command[];
  options: Option[];
  choices: string[];
}

function* nodesOf(command: Command, path: string = command.name()): Generator<Node> {
  const help = command.createHelp();
  yield {
    path,
    commands: help.visibleCommands(command),
    options: help.visibleOptions(command),
    choices: command.registeredArguments.flatMap((argument) => argument.argChoices ?? []),
  };
  for (const child of command.commands) yield* nodesOf(child, `${path} ${child.name()}`);
}

const flagsOf = (option: Option): string[] => [option.long, option.short].filter((flag) => flag !== undefined);

/** Where no word is offered, the shell completes a file name. */
function bash(nodes: Node[]): string {
  const cases = nodes.flatMap(({ path, commands, options, choices }) => [
    ...options.filter((option) => option.required).map((option) =>
      `${flagsOf(option).map((flag) => `"${path}:${flag}"`).join("|")}) offer="${option.argChoices?.join(" ") ?? ""}"`
    ),
    `"${path}:"*) offer="${[...commands.map((c) => c.name()), ...choices, ...options.map((o) => o.long)].join(" ")}"`,
  ]);
  return `_vig() {
  local at=vig offer= i
  for ((i = 1; i < COMP_CWORD; i++)); do
    case "$at \${COMP_WORDS[i]}" in
      ${nodes.slice(1).map(({ path }) => `"${path}"`).join("|")}) at="$at \${COMP_WORDS[i]}" ;;
    esac
  done
  case "$at:\${COMP_WORDS[COMP_CWORD-1]}" in
${cases.map((line) => `    ${line} ;;`).join("\n")}
  esac
  COMPREPLY=($(compgen -W "$offer" -- "\${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _vig vig`;
}

function zsh(nodes: Node[]): string {
  return `(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }
autoload -Uz bashcompinit && bashcompinit
${bash(nodes)}`;
}

function fish(nodes: Node[]): string {
  const quoted = (text: string): string => `'${text.replace(/['\\]/g, "\\$&")}'`;
  const lines = nodes.flatMap(({ path, commands, options, choices }) =>
    [
      ...commands.map((child) => `-f -a ${child.name()} -d ${quoted(child.summary() || child.description())}`),
      ...choices.map((choice) => `-f -a ${choice}`),
      ...options.map(({ long, short, required, argChoices, description }) =>
        `-l ${long!.slice(2)}${short ? ` -s ${short.slice(1)}` : ""}${required ? " -r" : ""}` +
        `${argChoices ? ` -f -a ${quoted(argChoices.join(" "))}` : ""} -d ${quoted(description)}`
      ),
    ].map((rest) => `complete -c vig -n "__vig_at ${quoted(path)}" ${rest}`)
  );
  return `function __vig_at
  set -l at vig
  for word in (commandline -opc)[2..]
    contains -- "$at $word" ${nodes.map(({ path }) => quoted(path)).join(" ")}; and set at "$at $word"
  end
  test $at = $argv[1]
end
${lines.join("\n")}`;
}

const SHELLS = { bash, zsh, fish };

export const completion: Command = new Command("completion")
  .description("print a shell's completion script")
  .addArgument(new Argument("<shell>", "the shell").choices(Object.keys(SHELLS)))
  .addHelpText("after", "\nFor this shell:  source <(vig completion bash)")
  .action((shell: keyof typeof SHELLS) => console.log(SHELLS[shell]([...nodesOf(completion.parent!)])));
