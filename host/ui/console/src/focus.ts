// Keeping the keyboard's place when the element that has the focus is removed.

import type { RefCallback } from "react";

type Successor = (container: HTMLElement, lost: HTMLElement) => HTMLElement | null | undefined;

/** A `ref` for a container, which gives the focus to `successor` if an element within it disappears with it. */
export function whenFocusIsLost(successor: Successor): RefCallback<HTMLElement> {
  return (container) => {
    if (!container) return;
    let focused: HTMLElement | undefined;
    const listening = new AbortController();
    container.addEventListener("focusin", ({ target }) => (focused = target as HTMLElement), listening);
    // Some browsers send this for a removal too, which is seen before the timer.
    const forget = (): void => void (focused !== document.activeElement && (focused = undefined));
    container.addEventListener("focusout", () => setTimeout(forget), listening);
    const removals = new MutationObserver(() => {
      if (!focused || focused.isConnected) return;
      const lost = focused;
      focused = undefined;
      if (document.activeElement === document.body) successor(container, lost)?.focus({ preventScroll: true });
    });
    removals.observe(container, { childList: true, subtree: true });
    return () => {
      listening.abort();
      removals.disconnect();
    };
  };
}
