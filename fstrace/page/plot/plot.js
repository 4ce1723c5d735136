// Takes a chart, and gives a canvas with axes and a cursor that follows its width and time axis.

/** Pixels around the area in which values are painted. They never differ, so that time axes line up. */
const MARGINS = { top: 10, right: 30, bottom: 26, left: 76 };

class Plot {
  #canvas = element("canvas");
  #cursor = element("div", "cursor");
  #brush = element("div", "brush");
  #listeners = new AbortController();
  // Leaving the page counts as a change of size.
  #observer = new ResizeObserver(() => this.draw());
  #x = new Scale([0, 1], [0, 1]);
  #y = new Scale([0, 1], [1, 0]);

  /** @param {Chart} chart */
  constructor(chart) {
    this.chart = chart;
    this.time = chart.time;
    /** Lies over the values, so that moving the cursor paints nothing. */
    this.area = keyed(chart.title, element("div", "area", this.#brush, this.#cursor));
    this.area.tabIndex = 0;
    this.area.role = "application";
    this.area.ariaLabel = `${chart.title}. Arrows give values. With Shift and then Enter they select a time.`;
    const insets = [MARGINS.top, MARGINS.right, MARGINS.bottom, MARGINS.left];
    this.area.style.inset = insets.map((it) => `${it}px`).join(" ");
    this.root = element("div", "plot", this.#canvas, this.area);
    this.root.style.height = `${chart.height}px`;

    const { signal } = this.#listeners;

    this.time.addEventListener("cursor", () => this.#placeCursor(), { signal });
    this.#observer.observe(this.root);
    followPointer(this);
    followKeys(this);
    this.#followPixelRatio();
  }

  #destroy() {
    this.#listeners.abort();
    this.#observer.disconnect();
  }

  /** Draws anew when the browser's zoom or another screen changes the size of a pixel. */
  #followPixelRatio() {
    const onChange = () => {
      this.draw();
      this.#followPixelRatio();
    };
    const current = matchMedia(`(resolution: ${devicePixelRatio}dppx)`);
    current.addEventListener("change", onChange, { once: true, signal: this.#listeners.signal });
  }

  /** @param {number} clientX */
  timeAt(clientX) {
    const [left, right] = this.#x.pixels;
    const pixel = clientX - this.root.getBoundingClientRect().left;
    return this.#x.toValue(Math.max(left, Math.min(pixel, right)));
  }

  /** @param {number} seconds */
  clientXOf(seconds) {
    return this.root.getBoundingClientRect().left + this.#x.toPixel(seconds);
  }

  /** @param {number} clientY */
  valueAt(clientY) {
    return this.#y.toValue(clientY - this.root.getBoundingClientRect().top);
  }

  /** Waits until there is room for values. A plot that has left the page stops listening. */
  draw() {
    if (!this.root.isConnected) return this.#destroy();
    const { chart, time } = this;
    const [width, height] = [this.root.clientWidth, chart.height];
    const [right, bottom] = [width - MARGINS.right, height - MARGINS.bottom];
    const pen = this.#canvas.getContext("2d");
    if (!pen || right <= MARGINS.left) return;
    this.#x = new Scale(time.shown, [MARGINS.left, right]);
    this.#y = valueScale(chart.unit, chart.valuesWithin(time.shownPoints()), [bottom, MARGINS.top]);

    // Setting its size also clears the canvas and resets its pen.
    this.#canvas.width = Math.round(width * devicePixelRatio);
    this.#canvas.height = Math.round(height * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.#paintAxes(pen);
    pen.beginPath();
    // A line along the top or bottom keeps its whole width.
    pen.rect(MARGINS.left, MARGINS.top - 1, this.#x.length, this.#y.length + 2);
    pen.clip();
    chart.paint({ pen, time, x: this.#x, y: this.#y });
    this.#placeCursor();
    this.root.classList.add("drawn");
  }

  /** @param {CanvasRenderingContext2D} pen */
  #paintAxes(pen) {
    const [left] = this.#x.pixels;
    const [bottom, top] = this.#y.pixels;
    const [times, values] = [timeTicks(this.#x), valueTicks(this.#y, this.chart.unit)];
    pen.fillStyle = themed("--grid");
    for (const { pixel } of times) pen.fillRect(snapped(pixel), top, 1, this.#y.length);
    for (const { pixel } of values) pen.fillRect(left, snapped(pixel), this.#x.length, 1);

    pen.fillStyle = themed("--dim");
    pen.font = `11px ${themed("--font")}`;
    pen.textBaseline = "middle";
    pen.textAlign = "center";
    for (const { pixel, label } of times) pen.fillText(label, pixel, bottom + 12);
    pen.textAlign = "right";
    for (const { pixel, label } of values) pen.fillText(label, left - 6, pixel, left - 6);
  }

  #placeCursor() {
    const { cursor, anchor } = this.time;
    this.#cursor.hidden = cursor === null;
    this.#brush.hidden = cursor === null || anchor === null;
    if (cursor === null) return;
    const [to, from] = [cursor, anchor ?? cursor].map((it) => this.#x.toPixel(it) - MARGINS.left);
    this.#cursor.style.left = `${to}px`;
    this.#brush.style.left = `${Math.min(from, to)}px`;
    this.#brush.style.width = `${Math.abs(to - from)}px`;
  }
}
