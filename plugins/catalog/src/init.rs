//! The built-in `/init`.

pub const FILE: &str = "---
description: Write an AGENTS.md that tells agents how to work in this project
---
Study this project, and then write `AGENTS.md` in its top directory, for a coding agent that has never seen it. If the file exists, correct it and keep what still holds.

Read the build files, the CI configuration, the README and some typical source and tests first. Take in any instructions for other tools, such as `CLAUDE.md`, `.cursor/rules`, `.roo/rules` and `.github/copilot-instructions.md`.

Give the exact commands that build, lint and test, with the one for a single test. Then give the conventions and traps that someone could not guess from the language or the file names. Write only what you have seen in the files, and keep it to a page.
";
