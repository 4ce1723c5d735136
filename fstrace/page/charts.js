// Takes curves or a lane of calls, and gives a chart of them over time, with its legend.

const MOST_TOOLTIP_LINES = 12;

/**
 * @param {string} title
 * @param {{time: TimeAxis, unit: Unit, curves: Curve[], height?: number}} chart
 */
function curvesElement(title, { time, unit, curves, height = 190 }) {
  const isStacked = unit === "share" && title.startsWith("Share");
  // A logarithmic scale has no place for zero.
  const drawn = curves.map((curve) =>
    unit === "ns" ? { ...curve, values: curve.values.map((value) => value || null) } : curve,
  );
  /** @type {Set<string>} */
  const hidden = new Set();
  const shown = () => drawn.filter(({ name }) => !hidden.has(name));
  const plot = new Plot({
    time,
    unit,
    height,
    valuesWithin: ([first, last]) =>
      shown().flatMap(({ values }) => values.slice(first, last + 1).filter((it) => it !== null)),
    paint(frame) {
      if (isStacked) paintStack(frame, curves);
      // The first curve matters most, so it lies on top.
      else for (const curve of shown().reverse()) paintLine(frame, curve);
    },
    describe: (at) =>
      curves
        .filter(({ values }) => values[at] !== null)
        .map(({ colour, name, values }) => ({ colour, name, value: values[at] ?? 0 }))
        .sort((a, b) => b.value - a.value)
        .slice(0, MOST_TOOLTIP_LINES)
        .map(({ colour, name, value }) => ({ colour, name, figure: FORMATS[unit](value) })),
  });

  const legend = element("div", "legend");
  for (const { name, colour } of curves.filter((curve) => !curve.isPeak)) {
    const item = element("button", "", swatch(colour), name);
    item.disabled = isStacked;
    item.addEventListener("click", () => {
      const isOff = item.classList.toggle("off");
      for (const curve of [name, `${name}, peak`]) {
        if (isOff) hidden.add(curve);
        else hidden.delete(curve);
      }
      plot.draw();
    });
    legend.append(item);
  }
  return element("div", "card chart", element("h3", "", title), plot.root, legend);
}

/**
 * The calls of `lane` by time and latency.
 * @param {Lane} lane
 * @param {TimeAxis} time
 */
function heatElements(lane, time) {
  const bands = PAGE.timeline.bands_per_doubling;
  const edge = (/** @type {number} */ band) => 2 ** (band / bands);
  const most = lane.heat.reduce((most, cell) => Math.max(most, cell[2]), 1);
  const ramp = themed("--heat")
    .split(",")
    .map((colour) => colour.trim());
  const shade = (/** @type {number} */ calls) =>
    ramp[Math.round((Math.log(calls) / Math.log(Math.max(most, 2))) * (ramp.length - 1))];
  const plot = new Plot({
    time,
    unit: "ns",
    height: 250,
    valuesWithin: ([first, last]) =>
      lane.heat
        .filter(([slot]) => slot >= first && slot <= last)
        .flatMap(([, band]) => [edge(band), edge(band + 1)]),
    paint(frame) {
      for (const [slot, band, calls] of lane.heat) {
        paintBox(frame, slot, [edge(band), edge(band + 1)], shade(calls));
      }
    },
    describe(at, ns) {
      const band = Math.floor(Math.log2(ns) * bands);
      const calls = lane.heat.find((cell) => cell[0] === at && cell[1] === band)?.[2] ?? 0;
      const name = `${FORMATS.ns(edge(band))} to ${FORMATS.ns(edge(band + 1))}`;
      const figure = PAGE.timeline.covered_ns[at] ? `${FORMATS.plain(calls)} calls` : "not traced";
      return [{ colour: calls ? shade(calls) : "transparent", name, figure }];
    },
  });
  const scale = element("span", "ramp");
  scale.style.background = `linear-gradient(to right, ${ramp.join(",")})`;
  return [
    plot.root,
    element("div", "legend", "1", scale, `${FORMATS.plain(most)} calls in a cell`),
  ];
}
