// Takes curves or sums of calls, and gives a chart of them over time, with its legend.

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
  const keyOf = (/** @type {string} */ name) => `${title}/${name.replace(/, peak$/, "")}`;
  const shown = () => drawn.filter(({ name }) => !ARRANGEMENT.hiddenCurves.has(keyOf(name)));
  const plot = new Plot({
    title,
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
  for (const { name, colour } of curves.filter((curve) => !curve.isFaint)) {
    const { hiddenCurves } = ARRANGEMENT;
    const toggle = () => {
      if (!hiddenCurves.delete(keyOf(name))) hiddenCurves.add(keyOf(name));
      item.ariaPressed = String(!hiddenCurves.has(keyOf(name)));
      plot.draw();
    };
    const item = button(keyOf(name), "", toggle, swatch(colour), name);
    item.ariaPressed = String(!hiddenCurves.has(keyOf(name)));
    item.disabled = isStacked;
    legend.append(item);
  }
  return element("div", "card chart", element("h3", "", title), plot.root, legend);
}

/**
 * The charts of native counters, or of a finding.
 * @param {Place} place
 * @param {number} [height]
 */
function placeCharts({ seconds, charts, is_merged: isMerged }, height) {
  const time = new TimeAxis(seconds);
  const weight = (/** @type {Values} */ values) =>
    values.reduce((/** @type {number} */ sum, it) => sum + (it ?? 0), 0);
  return charts.map(({ title, unit, curves }) => {
    const ranked = [...curves].sort((a, b) => weight(b[1]) - weight(a[1]));
    const coloured = ranked.map(([name, values]) => ({ name, values, colour: colourOf(name) }));
    // Peaks of different readings do not add up to a whole.
    const shown = isMerged && unit === "share" ? `Highest ${title.toLowerCase()}` : title;
    return curvesElement(shown, { time, unit, curves: coloured, height });
  });
}

/** The heat map has a row for so many buckets, which is two rows for each doubling. */
const BUCKETS_PER_BAND = 8;

/**
 * The calls by time and latency, and above them the oldest of those that are blocked.
 * @param {(SlotSum | null)[]} slots
 * @param {TimeAxis} time
 */
function heatElement(slots, time) {
  const edge = (/** @type {number} */ band) => Math.max(1, bucketStart(band * BUCKETS_PER_BAND));
  const heat = slots.map((slot) => {
    /** @type {Map<number, number>} */
    const bands = new Map();
    slot?.sum.buckets.forEach((calls, at) => {
      const band = Math.floor((BUCKETS.first + at) / BUCKETS_PER_BAND);
      if (calls > 0) bands.set(band, (bands.get(band) ?? 0) + calls);
    });
    return bands;
  });
  const oldest = slots.map((slot) => slot?.sum.oldestNs ?? 0);
  const most = heat.reduce((most, bands) => Math.max(most, ...bands.values()), 1);
  const ramp = themed("--heat")
    .split(",")
    .map((colour) => colour.trim());
  const shade = (/** @type {number} */ calls) =>
    ramp[Math.round((Math.log(calls) / Math.log(Math.max(most, 2))) * (ramp.length - 1))];
  const title = "Latency over time";
  const plot = new Plot({
    title,
    time,
    unit: "ns",
    height: 250,
    valuesWithin: ([first, last]) => [
      ...heat
        .slice(first, last + 1)
        .flatMap((it) => [...it.keys()].flatMap((band) => [edge(band), edge(band + 1)])),
      ...oldest
        .slice(first, last + 1)
        .filter(Boolean)
        .map((ns) => ns * 1.2),
    ],
    paint(frame) {
      heat.forEach((bands, at) => {
        if (!slots[at]) paintBox(frame, at, frame.y.values, themed("--untraced"));
        for (const [band, calls] of bands)
          paintBox(frame, at, [edge(band), edge(band + 1)], shade(calls));
        if (oldest[at]) paintBox(frame, at, [oldest[at] / 1.2, oldest[at] * 1.2], themed("--bad"));
      });
    },
    describe(at, ns) {
      const sum = slots[at]?.sum;
      if (!sum) return [{ colour: themed("--untraced"), name: "not traced", figure: "" }];
      // The keyboard points at no height, and gets the fullest band.
      const fullest = [...heat[at]].sort((a, b) => b[1] - a[1])[0];
      const pointed = [...heat[at]].find(([band]) => edge(band) <= ns && ns < edge(band + 1));
      const lines = [pointed ?? fullest].filter(Boolean).map(([band, calls]) => ({
        colour: shade(calls),
        name: `${FORMATS.ns(edge(band))} to ${FORMATS.ns(edge(band + 1))}`,
        figure: `${FORMATS.plain(calls)} of ${FORMATS.plain(sum.count)} calls`,
      }));
      const blocked = `${FORMATS.plain(sum.blocked)}, for up to ${FORMATS.ns(sum.oldestNs)}`;
      if (sum.blocked > 0)
        lines.push({ colour: themed("--bad"), name: "blocked", figure: blocked });
      return lines.length > 0
        ? lines
        : [{ colour: "transparent", name: "no call ended", figure: "" }];
    },
  });
  const scale = element("span", "ramp");
  scale.style.background = `linear-gradient(to right, ${ramp.join(",")})`;
  const key = (/** @type {string} */ colour, /** @type {string} */ text) =>
    element("span", "", swatch(themed(colour)), text);
  const legend = element(
    "div",
    "legend",
    ...(slots.includes(null) ? [key("--untraced", "not traced")] : []),
    ...(oldest.some(Boolean) ? [key("--bad", "the oldest blocked call")] : []),
    element("span", "", "1", scale, `${FORMATS.plain(most)} calls in a cell`),
  );
  return element("div", "card chart heat", element("h3", "", title), plot.root, legend);
}
