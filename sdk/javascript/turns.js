// Steps that run side by side settle in the order in which they first ended, so that each pass takes the same course.

export class Turns {
  #ranks;
  /** The steps under way that have ended before, and then those that have just ended. @type {Set<{ rank: number, release?: () => void }>} */
  #line = new Set();
  #isDue = false;

  /** @param {string[]} order */
  constructor(order) {
    this.#ranks = new Map(order.map((name, rank) => [name, rank]));
  }

  /** @template T @param {string} name @param {Promise<T>} outcome @returns {Promise<T>} */
  async inOrder(name, outcome) {
    /** @type {{ rank: number, release?: () => void }} */
    const place = { rank: this.#ranks.get(name) ?? Infinity };
    if (this.#ranks.has(name)) this.#line.add(place);
    await Promise.allSettled([outcome]);
    await new Promise((resolve) => {
      place.release = () => resolve(undefined);
      this.#line.add(place);
      this.#releaseSoon();
    });
    return outcome;
  }

  /** Not at once: what follows a step may begin another, which ended before the next in line. */
  #releaseSoon() {
    if (this.#isDue) return;
    this.#isDue = true;
    setImmediate(() => {
      this.#isDue = false;
      const first = [...this.#line].reduce((earliest, place) => (place.rank < earliest.rank ? place : earliest));
      if (!first.release) return;
      this.#line.delete(first);
      first.release();
      if (this.#line.size > 0) this.#releaseSoon();
    });
  }
}
