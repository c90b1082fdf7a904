// Importing a plugin, and saying why that failed.

import { createHook } from "node:async_hooks";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";
import { runInThisContext } from "node:vm";

import { log } from "./link.js";
import { registry } from "./registry.js";
import { HotplateError } from "./values.js";

const OWN_FOLDER = new URL(".", import.meta.url).href;

/** What to say instead of Node's words, for the usual mistakes. @type {[RegExp, string][]} */
const ADVICE = [
  [/^Cannot use import statement outside/, 'its package.json does not make it a module; put "type": "module" there'],
  [/^require is not defined in ES module/, "a plugin is a module, so it has `import` and no `require`"],
  [/'hotplate' does not provide an export named '[A-Z]/, "`hotplate` has no such value; import a type as in `{ type Context }`"],
];

/** Without the frames that led into the plugin's code. @param {unknown} error */
export function ownStack(error) {
  const lines = inspect(error).split("\n");
  return lines.filter((line) => !/^\s+at /.test(line) || !(line.includes(OWN_FOLDER) || line.includes("node:internal"))).join("\n");
}

/** Node keeps the place of a module's syntax error to itself, until that error leaves a script. @param {Error} error */
function revealPlace(error) {
  try {
    Object.assign(globalThis, { hotplateSyntaxError: error });
    runInThisContext("throw hotplateSyntaxError");
  } catch {
    // Its stack now begins with the place.
  }
}

/** @param {unknown} error @param {string} folder */
function refusalOf(error, folder) {
  if (error instanceof HotplateError && error === registry.settingsError)
    return { code: error.code, message: error.message, path: error.path };
  if (!(error instanceof Error)) return { code: "failed", message: `it threw ${inspect(error)}` };
  const [, absent] = error.message.match(/^Cannot find (?:package|module) '([^']*)'/) ?? [];
  if (absent && /^[./]/.test(absent))
    return { code: "failed", message: `there is no file \`${absent}\`; a plugin can import only from a folder of its own` };
  if (absent) {
    const remedy = `put the plugin in a folder of its own, and run \`npm install ${absent}\` there`;
    return { code: "failed", message: `there is no package \`${absent}\`; ${remedy}` };
  }
  const placeIn = () => {
    const lines = error.stack?.split("\n") ?? [];
    const ends = lines.flatMap((line) => [pathToFileURL(folder).href, folder].map((start) => line.split(`${start}/`)[1]));
    return ends.map((end) => end?.match(/^.*?:\d+/)?.[0]).find(Boolean);
  };
  if (error instanceof SyntaxError && !placeIn()) revealPlace(error);
  if (!(error instanceof SyntaxError)) log("error", ownStack(error));
  const [, advice] = ADVICE.find(([pattern]) => pattern.test(error.message)) ?? [];
  return { code: "failed", message: [placeIn(), ...(advice ? [advice] : [error.name, error.message])].filter(Boolean).join(": ") };
}

/** Returns what tells whether a timer, socket, process or request that has been begun since is still there. */
function watchForWork() {
  // The SDK's own requests end by themselves.
  const before = process.getActiveResourcesInfo().filter((kind) => !kind.includes("Req")).length;
  /** Node does not list those that are unref'd. @type {{ _destroyed?: boolean }[]} */
  const timers = [];
  const hook = createHook({ init: (_, kind, __, timer) => void (kind === "Timeout" && timers.push(timer)) }).enable();
  return () => {
    hook.disable();
    // Node may still be closing the files that it has imported.
    const after = process.getActiveResourcesInfo().filter((kind) => kind !== "CloseReq").length;
    return after > before || timers.some((timer) => !timer._destroyed);
  };
}

/** @param {string} entry @returns {Promise<["declare" | "error", object]>} */
export async function load(entry) {
  if (/ts$/.test(entry) && !("typescript" in process.features && process.features.typescript)) {
    const remedy = "use Node 22.18 or later, which `interpreter` in the plugin's table may name, or write it as .plugin.mjs";
    return ["error", { code: "failed", message: `Node ${process.versions.node} does not run TypeScript; ${remedy}` }];
  }
  try {
    const isAtWork = watchForWork();
    const { version = "" } = await import(pathToFileURL(entry).href);
    registry.hasLoaded = true;
    const isWorking = isAtWork();
    return ["declare", { version: String(version), readsSettings: registry.readsSettings, isWorking, parts: registry.parts }];
  } catch (error) {
    return ["error", refusalOf(error, dirname(entry))];
  }
}
