import { Fragment, useMemo, useState, type ReactNode } from "react";
import { Decoration, Diff, Hunk, parseDiff } from "react-diff-view";

import type { Output } from "../../../shared/types.js";
import { Contained, Empty } from "../parts.js";
import { languageOf } from "./grammars.js";
import { tokensOf } from "./tokens.js";

type Changes = Pick<Output<"DiffWorktree">, "files" | "patch" | "truncated">;

/** Files are folded once this many lines are showing. */
const MOST_OPEN_LINES = 3000;

/** The parts of a patch for each file, in order. A file that changes its type has two. */
function byFile(patch: string): string[][] {
  const parts = patch ? patch.split(/(?<=\n)(?=diff --git )/) : [];
  return [...Map.groupBy(parts, (part) => part.slice(0, part.indexOf("\n"))).values()];
}

/** `whenEmpty` says what would have been shown. */
export function Patch({ diff, whenEmpty }: { diff: Changes; whenEmpty?: string }): ReactNode {
  const { files, patch, truncated } = diff;
  const parts = useMemo(() => byFile(patch), [patch]);
  if (files.length === 0) return <Empty title="No changes">{whenEmpty}</Empty>;
  let room = MOST_OPEN_LINES;
  return (
    <>
      {truncated && <p className="problem">The patch is too long to show whole. Every file is still listed.</p>}
      {files.map((file, at) => {
        const lines = (file.additions ?? 0) + (file.deletions ?? 0);
        const fits = lines <= room;
        if (fits) room -= lines;
        return <File key={file.path} file={file} parts={parts[at]} startsOpen={fits} />;
      })}
    </>
  );
}

function File(props: { file: Changes["files"][number]; parts?: string[]; startsOpen: boolean }): ReactNode {
  const { path, from, status, additions, deletions } = props.file;
  const [isOpen, setIsOpen] = useState(props.startsOpen);
  return (
    <details className="file" open={isOpen} onToggle={({ currentTarget }) => setIsOpen(currentTarget.open)}>
      <summary>
        <code>{from ? `${from} → ${path}` : path}</code> <span className="tag">{status}</span>{" "}
        {typeof additions === "number" && (
          <>
            <span className="inserted">+{additions}</span> <span className="deleted">−{deletions}</span>
          </>
        )}
      </summary>
      <Contained>
        {isOpen &&
          (props.parts?.map((part, at) => <Hunks key={at} part={part} language={languageOf(path)} />) ?? (
            <p className="hint">Not in the patch.</p>
          ))}
      </Contained>
    </details>
  );
}

function Hunks({ part, language }: { part: string; language: string }): ReactNode {
  const [parsed] = useMemo(() => parseDiff(part), [part]);
  const tokens = useMemo(() => parsed && tokensOf(part, parsed.hunks, language), [part, parsed, language]);
  const modes = /^old mode (\d+)\nnew mode (\d+)/m.exec(part);
  const remark = modes
    ? `Its mode changes from ${modes[1]} to ${modes[2]}.`
    : /^Binary files /m.test(part) && "A binary file.";
  if (!parsed?.hunks.length) return <p className="hint">{remark || "No lines change."}</p>;
  return (
    <>
      {remark && <p className="hint">{remark}</p>}
      <Diff viewType="unified" diffType={parsed.type} hunks={parsed.hunks} tokens={tokens}>
        {(hunks) =>
          hunks.map((hunk) => (
            <Fragment key={hunk.content}>
              <Decoration>{hunk.content}</Decoration>
              <Hunk hunk={hunk} />
            </Fragment>
          ))
        }
      </Diff>
    </>
  );
}
