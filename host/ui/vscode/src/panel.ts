// The console in an editor's tab. Its connections are relayed to the host's socket, so it needs no port or token.

import { transportFor, type Link } from "hotplate-client/node";
import * as vscode from "vscode";

import { messageOf, titleFor, type Route, type Relayed, type ToConsole } from "../../shared/types.js";
import type { Supervisor } from "./supervisor.js";

function attribute(text: string): string {
  return text.replace(/[&"<]/g, (special) => `&#${special.charCodeAt(0)};`);
}

function page(webview: vscode.Webview, files: vscode.Uri, route?: Route): string {
  const address = (name: string): string =>
    attribute(webview.asWebviewUri(vscode.Uri.joinPath(files, name)).toString());
  const policy = `default-src 'none'; script-src ${webview.cspSource}; style-src ${webview.cspSource}; img-src data:; base-uri 'none'; form-action 'none'`;
  const start = { directory: vscode.workspace.workspaceFolders?.[0]?.uri.fsPath, route };
  return `<!doctype html><html lang="en"><head><meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${attribute(policy)}">
    <link rel="stylesheet" href="${address("console.css")}"><script defer src="${address("console.js")}"></script>
    </head><body><div id="root" data-start="${attribute(JSON.stringify(start))}"></div></body></html>`;
}

export class ConsolePanel {
  readonly #files: vscode.Uri;
  readonly #host: Supervisor;
  #panel?: vscode.WebviewPanel;
  #title = titleFor(0);

  constructor(extension: vscode.Uri, host: Supervisor) {
    this.#files = vscode.Uri.joinPath(extension, "console");
    this.#host = host;
  }

  show(route?: Route): void {
    if (this.#panel) {
      if (route) void this.#panel.webview.postMessage({ route } satisfies ToConsole);
      return this.#panel.reveal();
    }
    const options = { enableScripts: true, retainContextWhenHidden: true, localResourceRoots: [this.#files] };
    const panel = (this.#panel = vscode.window.createWebviewPanel(
      "hotplate.console",
      this.#title,
      vscode.ViewColumn.Active,
      options,
    ));
    const { webview } = panel;
    const links = new Map<number, Link>();
    const post = (message: ToConsole): void => void (this.#panel === panel && webview.postMessage(message));
    webview.onDidReceiveMessage((message: Relayed) => {
      if ("open" in message) this.#open(message.link, links, post);
      else if ("frame" in message) links.get(message.link)?.send(message.frame);
      else links.get(message.link)?.close();
    });
    panel.onDidDispose(() => {
      this.#panel = undefined;
      links.forEach((link) => link.close());
    });
    webview.html = page(webview, this.#files, route);
  }

  showWaiting(count: number): void {
    this.#title = titleFor(count);
    if (this.#panel) this.#panel.title = this.#title;
  }

  dispose(): void {
    this.#panel?.dispose();
  }

  #open(link: number, links: Map<number, Link>, post: (message: ToConsole) => void): void {
    const closed = (error?: unknown): void => {
      links.delete(link);
      post({ link, closed: true, problem: error === undefined ? undefined : messageOf(error) });
    };
    // The page tries again by itself, which must not start a host that has been stopped.
    const { state } = this.#host;
    if (state.kind !== "running") return closed(state.kind === "failed" ? state.problem : `the host is ${state.kind}`);
    try {
      links.set(link, transportFor(state.socket)({ frame: (frame) => post({ link, frame }), closed }));
    } catch (error) {
      closed(error);
    }
  }
}
