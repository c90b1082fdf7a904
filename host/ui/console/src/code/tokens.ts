// Highlights a patch's lines, and marks the words that changed within them.

import { markEdits, tokenize, type ChangeData, type HunkData, type HunkTokens } from "react-diff-view";

import { highlight, isQuick } from "./grammars.js";

const refractor = { highlight: (text: string, language: string) => highlight(text, language).children };

/** As if it were the whole file. Otherwise a comment that one hunk leaves open would colour the next. */
function alone(hunk: HunkData): HunkData {
  const [oldBefore, newBefore] = [hunk.oldStart - 1, hunk.newStart - 1];
  const moved = (change: ChangeData): ChangeData =>
    change.type === "normal"
      ? { ...change, oldLineNumber: change.oldLineNumber - oldBefore, newLineNumber: change.newLineNumber - newBefore }
      : { ...change, lineNumber: change.lineNumber - (change.type === "delete" ? oldBefore : newBefore) };
  return { ...hunk, oldStart: 1, newStart: 1, changes: hunk.changes.map(moved) };
}

/** `undefined` if `patch`, the text of the hunks, is too long. */
export function tokensOf(patch: string, hunks: HunkData[], language: string): HunkTokens | undefined {
  if (!isQuick(patch)) return undefined;
  const tokens: HunkTokens = { old: [], new: [] };
  for (const hunk of hunks) {
    const one = [alone(hunk)];
    const lines = tokenize(one, { highlight: true, refractor, language, enhancers: [markEdits(one, { type: "line" })] });
    lines.old.forEach((line, at) => (tokens.old[hunk.oldStart - 1 + at] = line));
    lines.new.forEach((line, at) => (tokens.new[hunk.newStart - 1 + at] = line));
  }
  return tokens;
}
