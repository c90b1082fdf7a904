import { toJson } from "hotplate-client";
import { memo, type ReactNode } from "react";

import { Code } from "./Code.js";

/** In characters. */
const LONGEST_SHOWN = 200_000;

export const Json = memo(function Json({ value }: { value: unknown }): ReactNode {
  const text = toJson(value, 2);
  const shown = text.length > LONGEST_SHOWN ? `${text.slice(0, LONGEST_SHOWN)}\n… and more` : text;
  return <Code language="json" text={shown} />;
});
