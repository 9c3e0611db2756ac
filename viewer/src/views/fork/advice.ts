const CONTROLS: Record<string, string> = {
  "--set tools=JSON": "setting tools under “Model or parameter”",
  "--set": "“Model or parameter”",
  "--model": "“Model or parameter”",
  "--system": "inserting a system message",
  "--base-url": "a “Base URL”",
  "--provider": "a “Provider”",
  "--max-steps": "“Most live steps”",
  "--allow-masks": "“Send masks”",
  "--direct": "“Ask the model directly”",
};

/** The library names flags. Here they are controls, or else flags of the command that has them. */
export function forThisPage(text: string): string {
  return text.replace(
    /(?<= |^)--(?:set tools=JSON|[a-z-]+(?: MODULE)?)/g,
    (flag) => CONTROLS[flag] ?? `\`timemachine fork ${flag}\``,
  );
}
