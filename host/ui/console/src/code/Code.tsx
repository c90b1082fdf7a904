import { toJsxRuntime } from "hast-util-to-jsx-runtime";
import { memo, type ReactNode } from "react";
import { Fragment, jsx, jsxs } from "react/jsx-runtime";

import { highlight } from "./grammars.js";

/** `language` is a name as in a Markdown fence, or a file's extension. `label` names it for a screen reader. */
export const Code = memo(function Code(props: { language?: string; text: string; label?: string }): ReactNode {
  const { language, text, label } = props;
  return (
    <pre className="output" aria-label={label} role={label && "log"}>
      {toJsxRuntime(highlight(text, language), { Fragment, jsx, jsxs })}
    </pre>
  );
});
