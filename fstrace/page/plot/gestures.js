// Takes what a pointer, a finger or the keyboard does over a plot, and gives values or selects a time.

/** A press that moves fewer pixels than this is a click. */
const LEAST_DRAG = 6;

/**
 * Moving or tapping gives values, dragging selects a time, and a double click clears it.
 * @param {Plot} plot
 */
function followPointer(plot) {
  const { area, time } = plot;
  /** @type {number | null} */
  let pressedX = null;
  const point = (/** @type {PointerEvent} */ event) => {
    const seconds = plot.timeAt(event.clientX);
    time.mark(seconds, pressedX === null ? null : plot.timeAt(pressedX));
    const at = time.nearest(seconds);
    const lines = plot.chart.describe(at, plot.valueAt(event.clientY));
    showTooltip(event.clientX, event.clientY, time, at, lines);
  };
  const leave = () => {
    pressedX = null;
    time.mark(null);
    TOOLTIP.hidden = true;
  };
  area.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    // Another plot hides the values as it loses the focus, so that must come first.
    area.focus({ preventScroll: true });
    pressedX = event.clientX;
    // The drag goes on where the pointer leaves the plot.
    area.setPointerCapture(event.pointerId);
    point(event);
  });
  area.addEventListener("pointermove", point);
  area.addEventListener("pointerup", (event) => {
    const from = pressedX;
    pressedX = null;
    if (from === null || Math.abs(event.clientX - from) < LEAST_DRAG) return point(event);
    time.zoom([plot.timeAt(from), plot.timeAt(event.clientX)]);
  });
  // A finger leaves as soon as it is lifted, and its values must stay to be read.
  area.addEventListener("pointerleave", (event) => event.pointerType === "touch" || leave());
  area.addEventListener("pointercancel", leave);
  area.addEventListener("blur", leave);
  area.addEventListener("dblclick", () => selectTime(null));
}

/**
 * The arrows give values, with Shift they mark a time, Enter selects that, and Escape clears it.
 * @param {Plot} plot
 */
function followKeys(plot) {
  const { area, time } = plot;
  area.addEventListener("keydown", (event) => {
    const [first, last] = time.shownPoints();
    const at = time.cursor === null ? null : time.nearest(time.cursor);
    const moves = new Map([
      ["ArrowLeft", (at ?? last + 1) - 1],
      ["ArrowRight", (at ?? first - 1) + 1],
      ["PageUp", (at ?? last) - 10],
      ["PageDown", (at ?? first) + 10],
      ["Home", first],
      ["End", last],
    ]);
    const move = moves.get(event.key);
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (move !== undefined) {
      const next = Math.max(first, Math.min(move, last));
      const anchor = time.anchor ?? time.seconds[at ?? next];
      time.mark(time.seconds[next], event.shiftKey ? anchor : null);
      const lines = plot.chart.describe(next, NaN);
      showTooltip(
        plot.clientXOf(time.seconds[next]),
        area.getBoundingClientRect().top,
        time,
        next,
        lines,
      );
    } else if (event.key === "Enter" && time.cursor !== null) {
      const ends = [time.cursor, time.anchor ?? time.cursor];
      time.zoom([Math.min(...ends) - time.slot / 2, Math.max(...ends) + time.slot / 2]);
    } else if (event.key === "Escape") {
      selectTime(null);
    } else {
      return;
    }
    event.preventDefault();
  });
}
