// What the manual's tests read from a Markdown file.

const FENCED = /^ *```(\w*)\n([^]*?)^ *```$/gm;

const prose = (page) => page.replace(FENCED, "");

/** Each code block, with the file that the sentence before it says to save it as, if any. */
export function blocksOf(page) {
  const blocks = [...page.matchAll(FENCED)].map(({ 1: language, 2: text, index }) => {
    const [, file] = /save\sthis\sas\s`([^`]+)`:\s*$/i.exec(page.slice(0, index)) ?? [];
    return { language, text, file };
  });
  const unread = /^ *(```|~~~).*|(?<=\n\n)( {4}|\t)\S.*/m.exec(prose(page));
  if (unread) throw new Error(`write this as a block between lines of three backticks: ${unread[0]}`);
  return blocks;
}

/** The `$` lines of a `console` block, each with the output that is shown below it. */
export function commandsOf({ text }) {
  const [before, ...entries] = text.split(/^\$ /m);
  if (before) throw new Error(`a console block must start with a command: ${before}`);
  return entries.map((entry) => {
    const [line, ...output] = entry.split("\n");
    return { line, shown: output.join("\n") };
  });
}

/** The targets of its links and images, other than URLs. */
export function linksOf(page) {
  return [...prose(page).matchAll(/\]\(([^)\s]+)\)/g)].map(([, target]) => target).filter((target) => !/^\w+:/.test(target));
}

/** Its headings' anchors, as GitHub makes them. */
export function anchorsOf(page) {
  return [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, title]) => title.toLowerCase().replace(/[^\w -]/g, "").replaceAll(" ", "-"));
}
