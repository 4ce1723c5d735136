// Takes a plot's frame and values, and paints them as lines or boxes.

/**
 * A line that breaks where a value is unknown.
 * @param {Frame} frame
 * @param {Curve} curve
 */
function paintLine({ pen, time, x, y }, { values, colour, isFaint }) {
  const [line, dots] = [new Path2D(), new Path2D()];
  const isKnown = (/** @type {number} */ at) => typeof values[at] === "number";
  values.forEach((value, at) => {
    if (value === null) return;
    const [left, top] = [x.toPixel(time.seconds[at]), y.toPixel(value)];
    if (isKnown(at - 1)) {
      line.lineTo(left, top);
    } else if (isKnown(at + 1)) {
      line.moveTo(left, top);
    } else {
      // A point without neighbours has no line to show it.
      dots.moveTo(left, top);
      dots.arc(left, top, 1.75, 0, 2 * Math.PI);
    }
  });
  pen.lineJoin = "round";
  pen.lineWidth = isFaint ? 1 : 1.5;
  pen.strokeStyle = isFaint ? `${colour}77` : colour;
  pen.stroke(line);
  pen.fillStyle = colour;
  pen.fill(dots);
}

/**
 * A box as wide as the slot of point `at`.
 * @param {Frame} frame
 * @param {number} at
 * @param {Span} values its bottom and top
 * @param {string} colour
 */
function paintBox({ pen, time, x, y }, at, values, colour) {
  const ends = [time.seconds[at] - time.slot / 2, time.seconds[at] + time.slot / 2];
  const [left, right] = ends.map((end) => snapped(x.toPixel(end)));
  const [bottom, top] = values.map((value) => snapped(y.toPixel(value)));
  pen.fillStyle = colour;
  pen.fillRect(left, top, Math.max(right - left, 1 / devicePixelRatio), bottom - top);
}

/**
 * A bar for each point, with the first curve's value at its bottom.
 * @param {Frame} frame
 * @param {Curve[]} curves
 */
function paintStack(frame, curves) {
  for (const at of frame.time.seconds.keys()) {
    let below = 0;
    for (const { values, colour } of curves) {
      const value = values[at] ?? 0;
      paintBox(frame, at, [below, below + value], colour);
      below += value;
    }
  }
}

/**
 * The nearest edge of the screen's own pixels. Boxes that meet there leave no seam.
 * @param {number} pixel
 */
function snapped(pixel) {
  return Math.round(pixel * devicePixelRatio) / devicePixelRatio;
}
