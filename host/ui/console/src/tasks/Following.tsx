import { Component, type ReactNode, type RefObject } from "react";

/** In pixels. */
const NEAR_THE_END = 40;
const ROUNDING = 2;

interface Props {
  scroller: RefObject<HTMLDivElement | null>;
  onFollow: (isFollowing: boolean) => void;
  children: ReactNode;
}

/**
 * A transcript that stays at its end while it grows, until its reader scrolls back. It is a class because only that can look
 * at the page just before a redraw: the event of a scroll may come a frame later.
 */
export class Following extends Component<Props> {
  #isFollowing = true;
  #lastTop = 0;
  readonly #resizes = new ResizeObserver(() => {
    this.#noteScroll();
    this.#follow();
  });

  readonly #noteScroll = (): void => {
    const { scrollTop = 0, scrollHeight = 0, clientHeight = 0 } = this.props.scroller.current ?? {};
    const [moved, fromTheEnd] = [scrollTop - this.#lastTop, scrollHeight - scrollTop - clientHeight];
    this.#lastTop = scrollTop;
    if (moved < 0 && fromTheEnd > ROUNDING) this.#isFollowing = false;
    else if (moved > 0 && fromTheEnd < NEAR_THE_END) this.#isFollowing = true;
    this.props.onFollow(this.#isFollowing);
  };

  #follow(): void {
    const scroller = this.props.scroller.current;
    if (this.#isFollowing) scroller?.scrollTo({ top: scroller.scrollHeight });
    this.#lastTop = scroller?.scrollTop ?? 0;
  }

  /** For a reader who has asked for what is above. */
  hold(): void {
    this.props.onFollow((this.#isFollowing = false));
  }

  override componentDidMount(): void {
    // It shrinks when a request appears below it.
    if (this.props.scroller.current) this.#resizes.observe(this.props.scroller.current);
    this.#follow();
  }

  override getSnapshotBeforeUpdate(): null {
    this.#noteScroll();
    return null;
  }

  override componentDidUpdate(): void {
    this.#follow();
  }

  override componentWillUnmount(): void {
    this.#resizes.disconnect();
  }

  override render(): ReactNode {
    const { scroller, children } = this.props;
    return (
      <div ref={scroller} role="log" aria-label="Transcript" tabIndex={0} className="transcript" onScroll={this.#noteScroll}>
        {children}
      </div>
    );
  }
}
