import { useEffect, useRef, type ReactNode } from "react";

import { CHANGED, wordingOf, type Losses } from "../../../shared/removal.js";
import { Sentence } from "../parts.js";

export function RemovalWarning(props: {
  name: string;
  losses: Losses;
  /** The user has agreed to an earlier warning, which no longer holds. */
  hasChanged: boolean;
  isBusy: boolean;
  onRemove: () => void;
  onKeep: () => void;
}): ReactNode {
  const { name, losses, hasChanged, isBusy, onRemove, onKeep } = props;
  const { warning, button } = wordingOf(losses);
  const keeper = useRef<HTMLButtonElement>(null);
  // A second Enter must not agree to a warning that has not been read.
  useEffect(() => {
    if (!isBusy) keeper.current?.focus({ preventScroll: true });
  }, [isBusy]);
  return (
    <div
      role="alertdialog"
      aria-label={`Remove ${name}?`}
      className="removal"
      onKeyDown={({ key }) => key === "Escape" && !isBusy && onKeep()}
    >
      <h3>Remove {name}?</h3>
      {hasChanged && <p className="problem">{CHANGED}</p>}
      {losses.losses.length > 0 && <p>{warning}</p>}
      {/* Each kind of loss keeps its heading in sight, and scrolls within the room that is left. */}
      {losses.losses.map(({ what, items, omitted }) => (
        <div key={what} className="loss">
          <p>
            <strong>
              It <Sentence text={what} />
            </strong>{" "}
            {items.length > 1 && <span className="tag">{items.length + omitted}</span>}
          </p>
          <ul tabIndex={0}>
            {items.map((item, at) => (
              <li key={at}>{item}</li>
            ))}
            {omitted > 0 && <li className="hint">and {omitted} more</li>}
          </ul>
        </div>
      ))}
      <div className="buttons">
        <button ref={keeper} disabled={isBusy} onClick={onKeep}>
          Keep it
        </button>
        <button className="danger" aria-disabled={isBusy} onClick={onRemove}>
          {button}
        </button>
      </div>
    </div>
  );
}
