// xterm.js styles itself with <style> elements and `style` attributes, which the page's policy refuses. The same rules
// are allowed through the CSS object model, which injected markup cannot reach.

let isInPlace = false;

/** Stands in for a <style> element. */
class Rules extends HTMLElement {
  readonly #sheet = new CSSStyleSheet();

  override get textContent(): string {
    return "";
  }

  override set textContent(rules: string | null) {
    this.#sheet.replaceSync(rules ?? "");
  }

  connectedCallback(): void {
    this.hidden = true;
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, this.#sheet];
  }

  disconnectedCallback(): void {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => sheet !== this.#sheet);
  }
}

export function allowStylesThroughObjectModel(): void {
  if (isInPlace) return;
  isInPlace = true;
  customElements.define("style-rules", Rules);
  const createElement = document.createElement.bind(document);
  document.createElement = (name: string, options?: ElementCreationOptions) =>
    createElement(name === "style" ? "style-rules" : name, options);
  HTMLSpanElement.prototype.setAttribute = function (this: HTMLSpanElement, name, value) {
    if (name === "style") this.style.cssText = value;
    else Element.prototype.setAttribute.call(this, name, value);
  };
}
