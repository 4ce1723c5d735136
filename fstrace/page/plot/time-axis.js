// The state that charts over the same times share: what is shown of them, and the cursor.

/** Sends `cursor` when the marked time changes. */
class TimeAxis extends EventTarget {
  /**
   * @param {number[]} seconds the time of each point, in rising order
   * @param {number} [slot] the seconds that a point stands for
   */
  constructor(seconds, slot) {
    super();
    this.seconds = seconds;
    const gaps = seconds.slice(1).map((time, at) => time - seconds[at]);
    const least = gaps.reduce((least, gap) => (gap > 0 ? Math.min(least, gap) : least), Infinity);
    this.slot = slot ?? (Number.isFinite(least) ? least : 1);
    /** @type {Span} */
    this.whole = [seconds[0] - this.slot / 2, seconds[seconds.length - 1] + this.slot / 2];
    const { from, to } = selected();
    /** @type {Span} */
    this.shown = from === undefined || to === undefined ? this.whole : [from / 1e3, to / 1e3];
    /** @type {number | null} */
    this.cursor = null;
    /**
     * Where a drag began, which reaches to the cursor.
     * @type {number | null}
     */
    this.anchor = null;
  }

  /**
   * Selects the time between the two ends, and at least one slot.
   * @param {Span} ends in either order
   */
  zoom([one, other]) {
    const [middle, length] = [(one + other) / 2, Math.max(Math.abs(other - one), this.slot)];
    selectTime([middle - length / 2, middle + length / 2]);
  }

  /**
   * @param {number | null} cursor
   * @param {number | null} anchor
   */
  mark(cursor, anchor = null) {
    this.cursor = cursor;
    this.anchor = anchor;
    this.dispatchEvent(new Event("cursor"));
  }

  /**
   * The index of the point that is closest to `time`.
   * @param {number} time
   */
  nearest(time) {
    const distance = (/** @type {number} */ at) => Math.abs(this.seconds[at] - time);
    return this.seconds.reduce((best, _, at) => (distance(at) < distance(best) ? at : best), 0);
  }

  /**
   * The indices of the first and last point that are shown.
   * @returns {Span}
   */
  shownPoints() {
    return [
      this.nearest(this.shown[0] + this.slot / 2),
      this.nearest(this.shown[1] - this.slot / 2),
    ];
  }
}
