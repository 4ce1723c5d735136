// The charts of the selected calls over time: all together, by operation and by server.

const FIRST_OPERATIONS = 6;
/** Further servers are drawn faintly. */
const COLOURED_SERVERS = 8;

/**
 * Where nothing was traced, a figure is unknown.
 * @param {(SlotSum | null)[]} slots
 * @param {(slot: SlotSum, at: number) => number | null} figure
 */
function valuesOf(slots, figure) {
  return slots.map((slot, at) => slot && figure(slot, at));
}

/**
 * @param {Calls} calls
 * @param {CallGroup[]} ops
 * @param {TimeAxis} time
 */
function overTimeElements(calls, ops, time) {
  const all = calls.overTime(true);
  const curves = ops.map((op) => ({
    ...op,
    colour: colourOf(op.name),
    slots: op.calls.overTime(false),
  }));
  /** @type {(figure: "bytes" | "count", peak: "peakBytes" | "peakCalls") => Curve[]} */
  const rates = (figure, peak) =>
    curves
      .filter(({ sum }) => sum[figure] > 0)
      .sort((a, b) => b.sum[figure] - a.sum[figure])
      .flatMap(({ name, colour, slots }) => {
        const values = valuesOf(slots, ({ sum, seconds }) => sum[figure] / seconds);
        const peaks = valuesOf(slots, ({ sum }, at) => Math.max(sum[peak], values[at] ?? 0));
        const faint = { name: `${name}, peak`, colour, isFaint: true, values: peaks };
        return [{ name, colour, values }, ...(TIMELINE.is_merged ? [faint] : [])];
      });
  // A blocked call has waited for all of the slot.
  const waitedNs = (/** @type {SlotSum} */ { sum, seconds }) =>
    sum.totalNs + sum.blocked * seconds * 1e9;
  const totals = all.map((_, at) =>
    curves.reduce((ns, { slots }) => ns + (slots[at] ? waitedNs(slots[at]) : 0), 0),
  );
  const shares = curves.map(({ name, colour, slots }) => ({
    name,
    colour,
    values: valuesOf(slots, (slot, at) => waitedNs(slot) / (totals[at] || 1)),
  }));
  /** @type {(title: string, unit: Unit, curves: Curve[]) => HTMLElement[]} */
  const chart = (title, unit, curves) =>
    curves.length > 0 ? [curvesElement(title, { time, unit, curves })] : [];
  const peaks = TIMELINE.is_merged
    ? " Faint lines are the busiest interval of one job on one node."
    : "";
  return [
    heatElement(all, time),
    element(
      "div",
      "grid",
      ...chart("Throughput", "bytes_per_second", rates("bytes", "peakBytes")),
      ...chart("Calls a second", "plain", rates("count", "peakCalls")),
      ...chart("Share of latency", "share", shares),
    ),
    note(
      `Each point covers ${FORMATS.ns(TIMELINE.slot_ms * 1e6)}.${peaks} Drag over any chart to select a time, ` +
        "or mark it with Shift and the arrows and press Enter.",
    ),
  ];
}

/**
 * @param {CallGroup} op
 * @param {TimeAxis} time
 */
function latencyChart({ name, calls }, time) {
  const slots = calls.overTime(true);
  /** @type {[string, string, (sum: CallSum) => number | null][]} */
  const figures = [
    ["blocked", themed("--bad"), (it) => it.oldestNs || null],
    ["max", PALETTE[4], (it) => it.maxNs || null],
    ["p99", PALETTE[1], (it) => it.quantile(99)],
    ["mean", PALETTE[0], (it) => it.meanNs],
    ["p50", PALETTE[2], (it) => it.quantile(50)],
  ];
  const curves = figures
    .map(([name, colour, figure]) => ({
      name,
      colour,
      values: valuesOf(slots, ({ sum }) => figure(sum)),
    }))
    .filter(({ values }) => values.some(Boolean));
  return curvesElement(`Latency of ${name}`, { time, unit: "ns", curves, height: 160 });
}

/**
 * @param {CallGroup[]} ops
 * @param {TimeAxis} time
 */
function latencyElements(ops, time) {
  const [name, rest] = ["Latency of the rest", ops.slice(FIRST_OPERATIONS).map((it) => it.name)];
  const isOpen = ARRANGEMENT.opened.has(name);
  const charts = ops
    .slice(0, isOpen ? undefined : FIRST_OPERATIONS)
    .map((op) => latencyChart(op, time));
  const more =
    rest.length > 0 ? [openButton(name, isOpen ? "Show fewer" : `Also ${rest.join(", ")}`)] : [];
  return [element("div", "grid", ...charts), ...more];
}

/**
 * All servers side by side. A selected one stays among its peers, as it is slow only beside them.
 * @param {Tags} selection
 * @param {TimeAxis} time
 */
function serverElements(selection, time) {
  const wider = { ...selection, layer: "rpc", server: undefined };
  const isRequest = !Calls.of({ layer: "rpc", op: selection.op }).isEmpty;
  const requests = Calls.of(isRequest ? wider : { ...wider, op: undefined });
  const [op] = requests.by("op", selection);
  const groups = requests.by("server", selection);
  if (groups.length === 0) return [];
  const slowest = (/** @type {CallSum} */ sum) => Math.max(sum.meanNs ?? 0, sum.oldestNs);
  const servers = op.calls.by("server", selection).sort((a, b) => slowest(b.sum) - slowest(a.sum));
  const curves = servers.map(({ name, calls }, rank) => {
    const isFaint =
      selection.server === undefined ? rank >= COLOURED_SERVERS : name !== selection.server;
    const values = valuesOf(calls.overTime(false), ({ sum }) => slowest(sum) || null);
    return {
      name,
      colour: isFaint ? PALETTE[11] : PALETTE[selection.server === undefined ? rank : 0],
      values,
      isFaint,
    };
  });
  curves.sort((a, b) => Number(a.isFaint) - Number(b.isFaint));
  const chart = curvesElement(`Mean latency of ${op.name} on each server`, {
    time,
    unit: "ns",
    curves,
    height: 220,
  });
  if (op.calls.blocked.length > 0)
    chart.append(note("While a request is blocked, its age is drawn."));
  const table = sumsTable("Requests to servers", ["server", "SERVER"], groups, selection);
  const peers =
    selection.server === undefined ? [] : [note("The other servers stay, to compare with.")];
  const follows = /** @type {Part[]} */ ([
    "job",
    "node",
    "mount",
    "server",
    ...(isRequest ? ["op"] : []),
  ]);
  return [
    ...unfollowedNote([...follows, "time"]),
    chart,
    tableElement(table, ...peers),
    ...sumsElements(
      "Requests by operation",
      ["op", "OP"],
      Calls.of({ ...wider, op: undefined, server: selection.server }),
      selection,
    ).filter(() => selection.op === undefined && layerOf(selection) !== "rpc"),
  ];
}

function nativeElements() {
  if (PAGE.native.length === 0) return [];
  const place = PAGE.native[ARRANGEMENT.place];
  const names = PAGE.native.map(({ source, name }) => (name ? `${source}: ${name}` : source));
  const choose = (/** @type {number} */ at) => {
    ARRANGEMENT.place = at;
    select({});
  };
  return [
    element("p", "", chooser("Charts of", names, ARRANGEMENT.place, choose)),
    ...unfollowedNote(["time"]),
    element("div", "grid", ...placeCharts(place)),
    ...(place.is_merged ? [note("Each point is the most extreme of several readings.")] : []),
  ];
}
