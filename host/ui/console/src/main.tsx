import "@xterm/xterm/css/xterm.css";
import "react-diff-view/style/index.css";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/content.css";
import "./styles/tasks.css";
import "./styles/code.css";
import "./styles/screens.css";
import "./styles/automation.css";
import "./styles/commands.css";

import { createRoot } from "react-dom/client";

import { App } from "./App.js";
import { findEntrance } from "./entrance.js";
import { HostClient } from "./host.js";

const root = document.getElementById("root") as HTMLElement;
createRoot(root).render(<App host={new HostClient(findEntrance(root))} />);
