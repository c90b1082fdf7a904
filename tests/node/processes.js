// The processes that a test has started.

import fs from "node:fs";

export function processesIn(sandbox) {
  const isInside = (pid) => {
    try {
      return fs.readlinkSync(`/proc/${pid}/cwd`).startsWith(sandbox.root);
    } catch {
      return false;
    }
  };
  return fs.readdirSync("/proc").filter((name) => /^\d+$/.test(name) && isInside(name));
}

export function commandLinesIn(sandbox) {
  return processesIn(sandbox).map((pid) => {
    try {
      return fs.readFileSync(`/proc/${pid}/cmdline`, "utf8");
    } catch (error) {
      // An idle worker or keeper may have gone since the listing.
      if (!["ENOENT", "ESRCH"].includes(error.code)) throw error;
      return "";
    }
  });
}
