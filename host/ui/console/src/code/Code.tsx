import { toJsxRuntime } from "hast-util-to-jsx-runtime";
import { memo, type ReactNode } from "react";
import { Fragment, jsx, jsxs } from "react/jsx-runtime";

import { highlight } from "./grammars.js";

/** `language` is a name as in a Markdown fence, or a file's extension. */
export const Code = memo(function Code(props: { language?: string; text: string }): ReactNode {
  const { language, text } = props;
  return (
    <pre className="output">
      {toJsxRuntime(highlight(text, language), { Fragment, jsx, jsxs })}
    </pre>
  );
});
