// Lays the page out, and again whenever its reader chooses a job or a layer.

const [SLOT, CALLS, BYTES, TOTAL, MIN, P50, P99, MAX, PEAK, PEAK_BYTES] = Array(10).keys();
const TIMELINE = PAGE.timeline;
const LAYERS = Object.keys(TIMELINE.layers);
/** Shared by all charts of calls, so that they have one cursor and one zoom. */
const CALL_TIME = new TimeAxis(
  TIMELINE.covered_ns.map(
    (_, slot) => TIMELINE.start_seconds + (slot + 0.5) * TIMELINE.slot_seconds,
  ),
);
const FIRST_OPERATIONS = 6;
const FIRST_ANSWERS = 3;

/** @type {{job: number | null, layer: string | undefined, place: number}} */
const choice = { job: null, layer: LAYERS[0], place: 0 };

/** @param {number | null} job */
function chooseJob(job) {
  choice.job = job;
  render();
}

/**
 * @param {Lane} lane
 * @param {number} field
 */
function sumOf(lane, field) {
  return lane.points.reduce((sum, point) => sum + point[field], 0);
}

/**
 * A figure for each slot. Where nothing was traced it is unknown, and never `idle`.
 * @param {Lane} lane
 * @param {(point: Point) => number} figure
 * @param {number | null} idle for a slot without calls
 */
function valuesOf(lane, figure, idle) {
  /** @type {Values} */
  const values = TIMELINE.covered_ns.map((ns) => (ns > 0 ? idle : null));
  for (const point of lane.points) {
    if (TIMELINE.covered_ns[point[SLOT]] > 0) values[point[SLOT]] = figure(point);
  }
  return values;
}

/**
 * Each operation's rate, and its peaks where a slot holds several intervals.
 * @param {Lane[]} lanes
 * @param {number} field
 * @param {number} peak
 * @returns {Curve[]}
 */
function rateCurves(lanes, field, peak) {
  const busy = lanes.filter((lane) => sumOf(lane, field) > 0);
  busy.sort((a, b) => sumOf(b, field) - sumOf(a, field));
  return busy.flatMap((lane) => {
    const [name, colour] = [lane.op ?? "", colourOf(lane.op ?? "")];
    const values = valuesOf(lane, (it) => (it[field] * 1e9) / TIMELINE.covered_ns[it[SLOT]], 0);
    const peaks = {
      name: `${name}, peak`,
      colour,
      isPeak: true,
      values: valuesOf(lane, (it) => it[peak], 0),
    };
    return [{ name, colour, values }, ...(TIMELINE.is_merged ? [peaks] : [])];
  });
}

/** @param {Lane} lane */
function latencyChart(lane) {
  /** @type {[string, string, (point: Point) => number][]} */
  const figures = [
    ["max", PALETTE[3], (it) => it[MAX]],
    ["p99", PALETTE[1], (it) => it[P99]],
    ["mean", PALETTE[0], (it) => it[TOTAL] / it[CALLS]],
    ["p50", PALETTE[2], (it) => it[P50]],
    ["min", PALETTE[11], (it) => it[MIN]],
  ];
  const curves = figures.map(([name, colour, figure]) => ({
    name,
    colour,
    values: valuesOf(lane, figure, null),
  }));
  return curvesElement(`Latency of ${lane.op}`, {
    time: CALL_TIME,
    unit: "ns",
    curves,
    height: 160,
  });
}

/** @param {Lane[]} lanes all operations together first */
function heatCard(lanes) {
  const shown = lanes.filter((lane) => lane.heat.length > 0);
  const body = element("div");
  const draw = (/** @type {number} */ at) => {
    body.replaceChildren();
    if (shown[at]) body.append(...heatElements(shown[at], CALL_TIME));
    else body.append(element("p", "note", "Left out to keep the page small. Make it with --job."));
  };
  const title = element("h3", "", "Latency over time");
  if (shown.length > 2)
    title.append(
      chooser(
        "Operation",
        shown.map((lane) => lane.op ?? "all"),
        0,
        draw,
      ),
    );
  draw(0);
  return element("div", "card chart heat", title, body);
}

/**
 * @param {Lane} all
 * @param {Lane[]} lanes
 */
function tiles(all, lanes) {
  const moved = (/** @type {string} */ way) =>
    size(
      lanes
        .filter((it) => it.op?.split("_").at(-1) === way)
        .reduce((sum, it) => sum + sumOf(it, BYTES), 0),
    );
  const figures = [
    ["Calls", FORMATS.plain(sumOf(all, CALLS))],
    ["Time waited", FORMATS.ns(sumOf(all, TOTAL))],
    ["Read", moved("read")],
    ["Written", moved("write")],
    ["Slowest call", FORMATS.ns(Math.max(...all.points.map((it) => it[MAX])))],
  ];
  const tile = (/** @type {string[]} */ [name, value]) =>
    element("div", "card", name, element("b", "", value));
  return element("div", "tiles", ...figures.map(tile));
}

/** @returns {{summary: Node[], overTime: Node[], latency: Node[]}} */
function callCharts() {
  const lanes = TIMELINE.lanes.filter(
    (lane) => lane.layer === choice.layer && lane.job === choice.job,
  );
  const all = lanes.find((lane) => lane.op === null);
  if (!all) {
    const why =
      "No charts: no call of this job ended in this layer, or it is among too many. Make the page with --job.";
    return {
      summary: [],
      overTime: choice.job === null ? [] : [element("p", "card", why)],
      latency: [],
    };
  }
  const ops = lanes
    .filter((lane) => lane !== all)
    .sort((a, b) => sumOf(b, TOTAL) - sumOf(a, TOTAL));
  const totals = valuesOf(all, (it) => it[TOTAL], 0);
  const shares = ops.map((lane) => ({
    name: lane.op ?? "",
    colour: colourOf(lane.op ?? ""),
    values: valuesOf(lane, (it) => it[TOTAL] / (totals[it[SLOT]] || 1), 0),
  }));
  /** @type {(title: string, unit: Unit, curves: Curve[]) => HTMLElement[]} */
  const chart = (title, unit, curves) =>
    curves.length > 0 ? [curvesElement(title, { time: CALL_TIME, unit, curves })] : [];
  const rates = [
    ...chart("Throughput", "bytes_per_second", rateCurves(ops, BYTES, PEAK_BYTES)),
    ...chart("Calls a second", "plain", rateCurves(ops, CALLS, PEAK)),
    ...chart("Share of latency", "share", shares),
  ];
  const peaks = TIMELINE.is_merged
    ? " Faint lines are the busiest interval of any one node in it."
    : "";
  const note = `Each point covers ${FORMATS.ns(TIMELINE.slot_seconds * 1e9)}.${peaks} Drag to zoom, and double-click to see all.`;

  /** @type {Node[]} */
  const latency = [element("div", "grid", ...ops.slice(0, FIRST_OPERATIONS).map(latencyChart))];
  const rest = ops.slice(FIRST_OPERATIONS);
  if (rest.length > 0) {
    const summary = element("summary", "", `Also ${rest.map((lane) => lane.op).join(", ")}`);
    const more = element("details", "", summary);
    more.addEventListener(
      "toggle",
      () => more.append(element("div", "grid", ...rest.map(latencyChart))),
      { once: true },
    );
    latency.push(more);
  }
  const overTime = [
    heatCard([all, ...ops]),
    element("div", "grid", ...rates),
    element("p", "note", note),
  ];
  return { summary: [tiles(all, ops)], overTime, latency };
}

/** @returns {Node[]} */
function nativeCharts() {
  if (PAGE.native.length === 0) return [];
  const body = element("div");
  const draw = (/** @type {number} */ at) => {
    choice.place = at;
    const { seconds, charts, is_merged: isMerged } = PAGE.native[at];
    const time = new TimeAxis(seconds);
    const weight = (/** @type {Values} */ values) =>
      values.reduce((/** @type {number} */ sum, it) => sum + (it ?? 0), 0);
    const cards = charts.map(({ title, unit, curves }) => {
      const ranked = [...curves].sort((a, b) => weight(b[1]) - weight(a[1]));
      const coloured = ranked.map(([name, values]) => ({ name, values, colour: colourOf(name) }));
      // Peaks of different readings do not add up to a whole.
      const shown = isMerged && unit === "share" ? `Highest ${title.toLowerCase()}` : title;
      return curvesElement(shown, { time, unit, curves: coloured });
    });
    body.replaceChildren(element("div", "grid", ...cards));
    if (isMerged)
      body.append(element("p", "note", "Each point is the most extreme of several readings."));
  };
  draw(choice.place);
  const names = PAGE.native.map(({ source, name }) => (name ? `${source}: ${name}` : source));
  return [element("p", "", chooser("Charts of", names, choice.place, draw)), body];
}

/** @param {string} section */
function tablesOf(section) {
  const hidden = choice.job === null ? "for_one_job" : "for_all_jobs";
  const tables = PAGE.tables.filter((table) => table.section === section && table.shown !== hidden);
  return tables.flatMap((table) => {
    const isNarrowed = choice.job !== null && table.shown !== "always";
    const rows = table.rows.filter(
      (row) =>
        (!isNarrowed || row.job === choice.job) &&
        (row.layer === null || !choice.layer || row.layer === choice.layer),
    );
    if (rows.length === 0) return [];
    const made = tableElement(table, rows, choice.job, chooseJob);
    if (section !== "servers") return [made];
    const bars = [
      ["MEAN", "Mean latency"],
      ["P99", "99th percentile"],
      ["CALLS", "Requests"],
    ];
    return [
      element(
        "div",
        "grid",
        ...bars.map(([heading, title]) => barsElement(table, rows, heading, title)),
      ),
      made,
    ];
  });
}

function answerCards() {
  const answers = PAGE.answers.filter(({ job }) => choice.job === null || job === choice.job);
  return answers.slice(0, FIRST_ANSWERS).map(({ verdict, causes, notes }) => {
    const items = causes.map(({ kind, text, advice }) =>
      element("li", "", `${kind}: ${text} `, element("em", "", advice)),
    );
    return element(
      "div",
      "card answer",
      element("b", "", verdict),
      ...(items.length > 0 ? [element("ol", "", ...items)] : []),
      ...notes.map((text) => element("p", "note", text)),
    );
  });
}

function findingCards() {
  const isAbout = (/** @type {number[]} */ jobs) =>
    choice.job === null || jobs.length === 0 || jobs.includes(choice.job);
  return PAGE.findings
    .filter((finding) => isAbout(finding.jobs))
    .map(({ kind, text }) =>
      element("div", "card finding", element("b", "", kind), element("span", "", text)),
    );
}

/** @param {[id: string, title: string, content: Node[]][]} sections */
function navigation(sections) {
  const links = sections.map(([id, title]) =>
    Object.assign(element("a", "", title), { href: `#${id}` }),
  );
  const bar = element("nav", "", element("div", "links", ...links));
  if (LAYERS.length > 1) {
    const onChoice = (/** @type {number} */ at) => {
      choice.layer = LAYERS[at];
      render();
    };
    bar.append(
      chooser(
        "Layer",
        Object.values(TIMELINE.layers),
        LAYERS.indexOf(choice.layer ?? ""),
        onChoice,
      ),
    );
  }
  if (PAGE.jobs.length > 0) {
    const onChoice = (/** @type {number} */ at) => chooseJob(at === 0 ? null : at - 1);
    bar.append(chooser("Job", ["All jobs", ...PAGE.jobs], (choice.job ?? -1) + 1, onChoice));
  }
  bar.classList.toggle("narrowed", choice.job !== null);
  return bar;
}

function render() {
  const { summary, overTime, latency } = callCharts();
  const caveats = PAGE.caveats.map((text) => element("li", "", text));
  /** @type {[id: string, title: string, content: Node[]][]} */
  const all = [
    ["why", "Why", answerCards()],
    ["findings", "Findings", findingCards()],
    [
      "limits",
      "Limits of the data",
      caveats.length > 0 ? [element("ul", "card caveats", ...caveats)] : [],
    ],
    ["jobs", "Jobs", tablesOf("jobs")],
    ["time", "Over time", overTime],
    ["operations", "Operations", [...tablesOf("operations"), ...latency]],
    ["files", "Files", tablesOf("files")],
    ["servers", "Servers", tablesOf("servers")],
    ["processes", "Processes", tablesOf("processes")],
    ["calls", "Blocked and slow", tablesOf("calls")],
    ["native", "Native counters", [...nativeCharts(), ...tablesOf("native")]],
    ["events", "Events", tablesOf("events")],
    ["rows", "All rows", tablesOf("rows")],
  ];
  const sections = all.filter(([, , content]) => content.length > 0);
  const facts = PAGE.facts.map(([name, value]) =>
    element("div", "", element("dt", "", name), element("dd", "", value)),
  );
  const title = element("h1", "", element("span", "", "fstrace"), PAGE.title);
  const main = element(
    "main",
    "",
    ...(PAGE.nothing ? [element("p", "card nothing", PAGE.nothing)] : []),
    ...summary,
  );
  for (const [id, heading, content] of sections) {
    main.append(
      Object.assign(element("section", "", element("h2", "", heading), ...content), { id }),
    );
  }
  const focused =
    document.activeElement instanceof HTMLSelectElement ? document.activeElement.name : null;
  document.body.replaceChildren(
    element("header", "", title, element("dl", "", ...facts)),
    navigation(sections),
    main,
    TOOLTIP,
  );
  if (focused) document.getElementsByName(focused)[0]?.focus({ preventScroll: true });
  TOOLTIP.hidden = true;
}

/** Without a capture, the readings tell the time. */
function addTimeOfReadings() {
  const times = PAGE.native.flatMap(({ seconds }) => [seconds[0], seconds[seconds.length - 1]]);
  if (CALL_TIME.seconds.length > 0 || times.length === 0) return;
  const [from, to] = [Math.min(...times), Math.max(...times)].map((it) => clock(it).slice(0, 19));
  PAGE.facts.unshift(["Readings", `${from} to ${to} ${PAGE.zone.name}`]);
}

addTimeOfReadings();
document.title = `${PAGE.title} - fstrace`;
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);
render();
