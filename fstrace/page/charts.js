// Charts over time: curves, stacked shares and the heat map.

const PALETTE = [
  "#3b82f6",
  "#f28e2b",
  "#17a98c",
  "#e1525f",
  "#9b6fe0",
  "#b8a016",
  "#d965b5",
  "#22a7cf",
  "#7aa832",
  "#a9795a",
  "#6674c9",
  "#8a94a3",
  "#8fd3b0",
  "#f4a6a0",
  "#c4aef2",
  "#e3cf5a",
  "#a12f76",
  "#8fd0ee",
  "#3d7a2a",
  "#d9b48a",
  "#0f7484",
  "#b5451b",
];
const TOOLTIP = element("div", "tooltip");
/** @type {Map<string, string>} */
const COLOURS = new Map([
  ["read", PALETTE[0]],
  ["write", PALETTE[1]],
]);
/** @type {Set<{plot: Plot, observer: ResizeObserver}>} */
const PLOTS = new Set();

/**
 * The same for a name throughout the page.
 * @param {string} name
 */
function colourOf(name) {
  const key = { bytes_read: "read", bytes_written: "write" }[name] ?? name.toLowerCase();
  const colour = COLOURS.get(key) ?? PALETTE[2 + ((COLOURS.size - 2) % (PALETTE.length - 2))];
  COLOURS.set(key, colour);
  return colour;
}

/** @param {string} name of a colour in the style sheet */
function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

/** Lets go of the charts that have left the page. */
function sweepPlots() {
  for (const entry of PLOTS) {
    if (entry.plot.root.isConnected) continue;
    entry.observer.disconnect();
    entry.plot.destroy();
    PLOTS.delete(entry);
  }
  TOOLTIP.hidden = true;
}

/**
 * @param {Plot} plot
 * @param {number} seconds
 * @param {[colour: string, name: string, value: string][]} lines
 */
function showTooltip(plot, seconds, lines) {
  const time = clock(seconds).replace(/\.\d+$/, PAGE.timeline.slot_seconds % 1 ? "$&" : "");
  TOOLTIP.replaceChildren(element("b", "", `${time} ${PAGE.zone.name}`));
  for (const [colour, name, value] of lines) {
    const dot = element("i");
    dot.style.background = colour;
    TOOLTIP.append(element("span", "", dot, name), element("span", "figure", value));
  }
  TOOLTIP.hidden = false;
  const area = plot.over.getBoundingClientRect();
  const [x, y] = [area.left + (plot.cursor.left ?? 0), area.top + (plot.cursor.top ?? 0)];
  const fitsRight = x + TOOLTIP.offsetWidth + 32 < innerWidth;
  TOOLTIP.style.left = `${fitsRight ? x + 16 : x - TOOLTIP.offsetWidth - 16}px`;
  TOOLTIP.style.top = `${Math.max(0, Math.min(y + 12, innerHeight - TOOLTIP.offsetHeight - 8))}px`;
}

/**
 * @param {number} low
 * @param {number} high
 */
function powersOfTen(low, high) {
  const powers = [];
  for (let power = Math.ceil(Math.log10(low) - 1e-9); 10 ** power <= high * 1.001; power++) {
    powers.push(10 ** power);
  }
  return powers;
}

/**
 * Latency spans many decades, so its axis is logarithmic.
 * @param {Unit} unit
 * @returns {[import("uplot").Scale, import("uplot").Axis]}
 */
function verticalAxis(unit) {
  /** @type {import("uplot").Axis} */
  const axis = {
    size: unit === "bytes_per_second" ? 76 : 58,
    values: (_, splits) => splits.map((it) => FORMATS[unit](it).replace(/\.0+\b/, "")),
  };
  if (unit === "ns") {
    /** @type {import("uplot").Range.Function} */
    const range = (_, min, max) => [
      10 ** Math.floor(Math.log10(min || 1)),
      10 ** Math.ceil(Math.log10(max || 1) + 1e-6),
    ];
    axis.splits = (_plot, _axis, min, max) => powersOfTen(min, max);
    axis.filter = (_, splits) => splits;
    return [{ distr: 3, range }, axis];
  }
  if (unit.startsWith("bytes")) axis.incrs = Array.from({ length: 62 }, (_, power) => 2 ** power);
  if (unit === "share") return [{ range: [0, 1] }, axis];
  return [{ range: (_, min, max) => [Math.min(0, min), max > 0 ? max * 1.08 : 1] }, axis];
}

/**
 * Puts a chart into `card` once that has a width. Charts of one `group` share cursor and zoom.
 * @param {HTMLElement} card
 * @param {{group: string, height: number, unit: Unit, seconds: number[], values: Values[],
 *   series: import("uplot").Series[], onHover: (plot: Plot, at: number) => void,
 *   onDraw?: (plot: Plot) => void}} chart
 */
function mountPlot(card, { group, height, unit, seconds, values, series, onHover, onDraw }) {
  const holder = element("div", "plot");
  holder.style.minHeight = `${height}px`;
  card.append(holder);
  const [scale, axis] = verticalAxis(unit);
  const lines = { stroke: themed("--grid"), width: 1 };
  const style = {
    stroke: themed("--dim"),
    grid: lines,
    ticks: { show: false },
    font: `11px ${themed("--font")}`,
  };
  const margin = (seconds.length > 1 ? seconds[1] - seconds[0] : 1) / 2;
  /** @type {PlotOptions} */
  const options = {
    width: 0,
    height,
    padding: [10, 26, 0, 0],
    legend: { show: false },
    cursor: { y: false, sync: { key: group }, points: { show: false } },
    tzDate: (time) => uPlot.tzDate(new Date((time + PAGE.zone.offset_seconds) * 1e3), "Etc/UTC"),
    scales: { x: { range: (_, min, max) => [min - margin, max + margin] }, y: scale },
    axes: [
      {
        ...style,
        size: 26,
        space: 68,
        values: (_plot, splits, _axis, _space, step) => {
          const [from, to] =
            step < 1 ? [14, 22] : step < 60 ? [11, 19] : step < 21600 ? [11, 16] : [5, 16];
          return splits.map((time) => clock(time).slice(from, to));
        },
      },
      { ...style, ...axis },
    ],
    series: [{}, ...series],
    hooks: {
      draw: onDraw ? [onDraw] : [],
      setCursor: [
        (plot) => {
          const at = plot.cursor.idx;
          if (typeof at === "number" && plot.over.matches(":hover")) onHover(plot, at);
        },
      ],
    },
  };
  holder.addEventListener("mouseleave", () => (TOOLTIP.hidden = true));
  /** @type {Plot | undefined} */
  let plot;
  const observer = new ResizeObserver(() => {
    const width = holder.clientWidth;
    if (plot) {
      plot.setSize({ width, height });
    } else if (width > 0) {
      plot = new uPlot({ ...options, width }, [seconds, ...values], holder);
      PLOTS.add({ plot, observer });
    }
  });
  observer.observe(holder);
  return () => plot;
}

/**
 * @param {string} title
 * @param {{group: string, unit: Unit, seconds: number[], curves: Curve[], height?: number}} chart
 */
function curvesElement(title, { group, unit, seconds, curves, height = 190 }) {
  const card = element("div", "card chart", element("h3", "", title));
  const isStacked = unit === "share" && title.startsWith("Share");
  // Each area is drawn from zero, so the tallest comes first.
  const below = (/** @type {number} */ from, /** @type {number} */ at) =>
    curves.slice(0, from + 1).reduce((sum, curve) => sum + (curve.values[at] ?? 0), 0);
  const drawn = curves.map((curve, from) => {
    const stack = () => curve.values.map((value, at) => (value === null ? null : below(from, at)));
    const positive = () => curve.values.map((value) => value || null);
    return { ...curve, values: isStacked ? stack() : unit === "ns" ? positive() : curve.values };
  });
  drawn.reverse();
  /** @type {(curve: Curve) => import("uplot").Series} */
  const series = ({ colour, isPeak, values }) => ({
    stroke: isPeak ? `${colour}77` : colour,
    width: isStacked ? 0 : isPeak ? 1 : 1.5,
    fill: isStacked ? colour : undefined,
    paths: isStacked ? uPlot.paths.bars?.({ size: [1, Infinity] }) : undefined,
    points: {
      show: false,
      size: 3.5,
      width: 0,
      fill: colour,
      // A point without neighbours has no line to show it.
      filter: () =>
        isStacked
          ? null
          : [...values.keys()].filter(
              (at) => values[at] !== null && (values[at - 1] ?? values[at + 1] ?? null) === null,
            ),
    },
  });
  /** @type {(plot: Plot, at: number) => void} */
  const onHover = (plot, at) => {
    const known = curves.filter((curve) => curve.values[at] !== null);
    known.sort((a, b) => (b.values[at] ?? 0) - (a.values[at] ?? 0));
    const figure = (/** @type {Curve} */ curve) => FORMATS[unit](curve.values[at] ?? 0);
    showTooltip(
      plot,
      seconds[at],
      known.slice(0, 12).map((it) => [it.colour, it.name, figure(it)]),
    );
  };
  const values = drawn.map((curve) => curve.values);
  const plot = mountPlot(card, {
    group,
    height,
    unit,
    seconds,
    values,
    series: drawn.map(series),
    onHover,
  });

  const legend = element("div", "legend");
  for (const { name, colour } of curves.filter((curve) => !curve.isPeak)) {
    const dot = element("i");
    dot.style.background = colour;
    const item = element("button", "", dot, name);
    item.disabled = isStacked;
    item.addEventListener("click", () => {
      const show = !item.classList.toggle("off");
      drawn.forEach((curve, at) => {
        if ([name, `${name}, peak`].includes(curve.name)) plot()?.setSeries(at + 1, { show });
      });
    });
    legend.append(item);
  }
  card.append(legend);
  return card;
}

/**
 * Fills `card` with the calls of `lane` by time and latency.
 * @param {HTMLElement} card
 * @param {Lane} lane
 * @param {number[]} seconds
 */
function drawHeat(card, lane, seconds) {
  const { bands_per_doubling: bands, slot_seconds: width } = PAGE.timeline;
  const edge = (/** @type {number} */ band) => 2 ** (band / bands);
  const most = lane.heat.reduce((most, cell) => Math.max(most, cell[2]), 1);
  const ramp = themed("--heat")
    .split(",")
    .map((colour) => colour.trim());
  const shade = (/** @type {number} */ calls) =>
    ramp[Math.round((Math.log(calls) / Math.log(Math.max(most, 2))) * (ramp.length - 1))];
  /** @type {Values[]} */
  const extent = [seconds.map(() => null), seconds.map(() => null)];
  for (const [slot, band] of lane.heat) {
    extent[0][slot] ??= edge(band);
    extent[1][slot] = edge(band + 1);
  }
  /** @param {Plot} plot */
  const onDraw = (plot) => {
    const { ctx, bbox } = plot;
    const x = (/** @type {number} */ time) => Math.round(plot.valToPos(time, "x", true));
    const y = (/** @type {number} */ band) => Math.round(plot.valToPos(edge(band), "y", true));
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    for (const [slot, band, calls] of lane.heat) {
      const [left, top] = [x(seconds[slot] - width / 2), y(band + 1)];
      ctx.fillStyle = shade(calls);
      ctx.fillRect(left, top, Math.max(1, x(seconds[slot] + width / 2) - left), y(band) - top);
    }
    ctx.restore();
  };
  /** @type {(plot: Plot, at: number) => void} */
  const onHover = (plot, at) => {
    const band = Math.floor(Math.log2(plot.posToVal(plot.cursor.top ?? 0, "y")) * bands);
    const calls = lane.heat.find((cell) => cell[0] === at && cell[1] === band)?.[2] ?? 0;
    const name = `${FORMATS.ns(edge(band))} to ${FORMATS.ns(edge(band + 1))}`;
    const figure = PAGE.timeline.covered_ns[at] ? `${FORMATS.plain(calls)} calls` : "not traced";
    showTooltip(plot, seconds[at], [[calls ? shade(calls) : "transparent", name, figure]]);
  };
  const series = extent.map(() => ({ paths: () => null, points: { show: false } }));
  mountPlot(card, {
    group: "calls",
    height: 250,
    unit: "ns",
    seconds,
    values: extent,
    series,
    onHover,
    onDraw,
  });
  const scale = element("span", "ramp");
  scale.style.background = `linear-gradient(to right, ${ramp.join(",")})`;
  card.append(element("div", "legend", "1", scale, `${FORMATS.plain(most)} calls in a cell`));
}
