// Where a plugin's code is, and where its error is.

import type { Output } from "./types.js";

export type Plugin = Output<"ListPlugins">[number];

/** No event says that a plugin's start is taking long, or that its failure is over. */
export const BETWEEN_LOOKS_MS = 1000;

/** The `item` of the audit trail among the console's logs. No plugin can have this name. */
export const AUDIT_TRAIL = "/audit";

const SCRIPT = /\.plugin\.(py|m?[jt]s)$/i;
const LANGUAGES: Record<string, string> = { p: "Python", j: "JavaScript", t: "TypeScript" };

export function isBuiltIn({ source }: Plugin): boolean {
  return source === "built-in";
}

/** The source of a script is its file, or the folder that holds it. */
export function kindOf(plugin: Plugin): string {
  if (isBuiltIn(plugin)) return "built in";
  if (/\.(so|dylib)$/.test(plugin.source)) return "library";
  const language = LANGUAGES[SCRIPT.exec(plugin.source)?.[1]?.toLowerCase().replace("m", "").charAt(0) ?? ""];
  return language ? `${language} script` : "script folder";
}

export interface ScriptError {
  path: string;
  line: number;
  message: string;
}

/** From "… /SCRIPT: FILE:LINE: MESSAGE". That script need not be the source that is serving. */
export function scriptErrorOf({ error }: Plugin): ScriptError | undefined {
  const [, script, file, line, message] =
    /^[^/]*(\/.+?): ([^:]+\.(?:py|[cm]?[jt]s)):(\d+): (.*)/s.exec(error ?? "") ?? [];
  if (!script || !file || !message) return undefined;
  const path = file.startsWith("/") ? file : SCRIPT.test(script) ? script : `${script}/${file}`;
  return { path, line: Number(line), message };
}
