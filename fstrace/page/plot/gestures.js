// Takes what a pointer does over a plot, and turns it into changes of the plot's time axis.

/** A press that moves fewer pixels than this is a click. */
const LEAST_DRAG = 4;

/**
 * Moving gives values, dragging zooms, and a double click shows all.
 * @param {Plot} plot
 */
function followPointer(plot) {
  const { area, time } = plot;
  /** @type {number | null} */
  let pressedX = null;
  const leave = () => {
    pressedX = null;
    time.mark(null);
    TOOLTIP.hidden = true;
  };
  area.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    pressedX = event.clientX;
    // The drag goes on where the pointer leaves the plot.
    area.setPointerCapture(event.pointerId);
  });
  area.addEventListener("pointermove", (event) => {
    const seconds = plot.timeAt(event.clientX);
    time.mark(seconds, pressedX === null ? null : plot.timeAt(pressedX));
    const at = time.nearest(seconds);
    const lines = plot.chart.describe(at, plot.valueAt(event.clientY));
    showTooltip(event.clientX, event.clientY, time.seconds[at], lines);
  });
  area.addEventListener("pointerup", (event) => {
    const isDrag = pressedX !== null && Math.abs(event.clientX - pressedX) >= LEAST_DRAG;
    if (isDrag && time.anchor !== null) time.zoom([time.anchor, plot.timeAt(event.clientX)]);
    pressedX = null;
    time.mark(plot.timeAt(event.clientX));
    if (isDrag) TOOLTIP.hidden = true;
  });
  area.addEventListener("pointerleave", leave);
  area.addEventListener("pointercancel", leave);
  area.addEventListener("dblclick", () => {
    time.zoom(time.whole);
    leave();
  });
}
