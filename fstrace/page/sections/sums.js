// The tiles, and the tables of the selected calls by job, node, mount, operation or server.

/** @param {CallSum} sum */
function realErrors({ outcomes }) {
  return TIMELINE.real_errors.reduce((all, errno) => all + (outcomes.get(errno) ?? 0), 0);
}

/**
 * @param {Calls} calls
 * @param {Tags} selection
 */
function tilesElement(calls, selection) {
  const sum = calls.sum(selection);
  const moved = (/** @type {string} */ direction) => {
    const series = calls.series.filter(({ tags }) => DIRECTIONS.get(tags.op ?? "") === direction);
    return size(new Calls(series, []).sum(selection).bytes);
  };
  const isHung = sum.oldestNs > sum.maxNs;
  const slowest = isHung ? `≥ ${FORMATS.ns(sum.oldestNs)}` : FORMATS.ns(sum.maxNs);
  const errors = realErrors(sum);
  /** @type {[name: string, value: string, isBad: boolean, remark?: string][]} */
  const tiles = [
    ["Calls", FORMATS.plain(sum.count), false],
    [
      "Time waited",
      FORMATS.ns(sum.waitedNs),
      false,
      sum.blocked ? `${FORMATS.ns(sum.blockedNs)} of it blocked` : "",
    ],
    ["Read", moved("read"), false],
    ["Written", moved("write"), false],
    [
      "Slowest call",
      sum.count + sum.blocked > 0 ? slowest : "-",
      isHung,
      isHung ? "still blocked" : "",
    ],
    ["Blocked at the end", FORMATS.plain(sum.blocked), sum.blocked > 0],
    ["Real errors", FORMATS.plain(errors), errors > 0],
  ];
  const cards = tiles.map(([name, value, isBad, remark]) =>
    element(
      "div",
      "card",
      element("span", "", name),
      element("b", isBad ? "bad" : "", value),
      remark ?? "",
    ),
  );
  return element("div", "tiles", ...cards);
}

/**
 * @param {string} title
 * @param {[Part, string]} key the part that the groups are by, and its heading
 * @param {CallGroup[]} groups
 * @param {Tags} selection
 */
function sumsTable(title, [part, heading], groups, selection) {
  const allNs = groups.reduce((all, { sum }) => all + sum.waitedNs, 0);
  const secondsOf = (/** @type {string} */ name) => coveredSeconds({ ...selection, [part]: name });
  const figures = figureColumns(groups, [
    ["BLOCKED", ({ sum }) => sum.blocked || null, FORMATS.plain],
    ["OLDEST", ({ sum }) => sum.oldestNs || null, (ns) => `≥ ${FORMATS.ns(ns)}`],
    ["CALLS", ({ sum }) => sum.count, FORMATS.plain],
    ["PER S", ({ name, sum }) => sum.count / secondsOf(name) || null, rate],
    ["BYTES", ({ sum }) => sum.bytes || null, size],
    ["TIME", ({ sum }) => sum.waitedNs, FORMATS.ns],
    ["SHARE", ({ sum }) => sum.waitedNs / (allNs || 1), FORMATS.share],
    ["MEAN", ({ sum }) => sum.meanNs, FORMATS.ns],
    ["P50", ({ sum }) => sum.quantile(50), FORMATS.ns],
    ["P99", ({ sum }) => sum.quantile(99), FORMATS.ns],
    ["MAX", ({ sum }) => sum.maxNs || null, FORMATS.ns],
    ["MISSING", ({ sum }) => sum.outcomes.get("missing") ?? null, FORMATS.plain],
  ]);
  const errorsOf = (/** @type {CallGroup} */ { sum }) =>
    [...sum.outcomes].filter(([it]) => it !== "missing");
  const errors = {
    ...nameColumn(groups, "ERRORS", (it) =>
      errorsOf(it)
        .map(([errno, calls]) => `${FORMATS.plain(calls)} ${errno}`)
        .join(", "),
    ),
    values: groups.map((it) => errorsOf(it).reduce((all, [, calls]) => all + calls, 0) || null),
  };
  const everything = new Calls(TIMELINE.series, TIMELINE.blocked);
  const places = /** @type {const} */ ([
    ["node", "NODES"],
    ["mount", "MOUNTS"],
  ])
    .filter(([place]) => place !== part && everything.names(place).size > 1)
    .map(([place, name]) => nameColumn(groups, name, ({ calls }) => listed(calls.names(place))));
  const rows = groups.map(({ name, sum }) => ({
    tags: { [part]: name },
    alarms: ["BLOCKED", "OLDEST", ...(realErrors(sum) > 0 ? ["ERRORS"] : [])].filter(
      (it) => it === "ERRORS" || sum.blocked > 0,
    ),
  }));
  return tableOf(
    title,
    [nameColumn(groups, heading, (it) => it.name), ...places, ...figures, errors],
    rows,
  );
}

/**
 * @param {string} title
 * @param {[Part, string]} key
 * @param {Calls} calls
 * @param {Tags} selection
 */
function sumsElements(title, key, calls, selection) {
  const groups = calls.by(key[0], selection);
  return groups.length > 0 ? [tableElement(sumsTable(title, key, groups, selection))] : [];
}

/**
 * The tables by node and by mount, where there are several.
 * @param {Calls} calls
 * @param {Tags} selection
 */
function placeTables(calls, selection) {
  const varies = (/** @type {Part} */ part) =>
    new Calls(TIMELINE.series, TIMELINE.blocked).names(part).size > 1;
  return [
    ...(varies("node") ? sumsElements("Nodes", ["node", "NODE"], calls, selection) : []),
    ...(varies("mount") ? sumsElements("Mounts", ["mount", "MOUNT"], calls, selection) : []),
  ];
}

/**
 * Each call that was blocked at any moment of the selected time.
 * @param {Calls} calls
 * @param {Tags} selection
 */
function blockedElements(calls, selection) {
  const ageOf = (/** @type {BlockedCall} */ { tags }) =>
    (Math.min(tags.to, selection.to ?? Infinity) - tags.from) * 1e6;
  const isIn = (/** @type {BlockedCall} */ it) =>
    belongs(it.tags, selection, ["time"]) && ageOf(it) >= BLOCKED_MS * 1e6;
  const blocked = calls.blocked.filter(isIn).sort((a, b) => ageOf(b) - ageOf(a));
  const columns = [
    {
      ...nameColumn(blocked, "SINCE", (it) => clock(it.tags.from / 1e3).slice(11, 21)),
      values: blocked.map((it) => it.tags.from),
    },
    ...figureColumns(blocked, [["FOR", ageOf, (ns) => `≥ ${FORMATS.ns(ns)}`]]),
    nameColumn(blocked, "STATE", (it) => (it.is_open ? "never seen to end" : "ended")),
    nameColumn(blocked, "OP", (it) => it.tags.op),
    nameColumn(blocked, "JOB", (it) => it.tags.job),
    nameColumn(blocked, "NODE", (it) => (TIMELINE.nodes.length > 1 ? it.tags.node : "")),
    nameColumn(blocked, "PID", (it) => it.pid?.toString()),
    nameColumn(blocked, "COMM", (it) => it.comm),
    nameColumn(blocked, "SERVER", (it) => it.tags.server),
    nameColumn(blocked, "PATH", (it) => it.path || it.tags.mount),
  ];
  const rows = blocked.map(({ tags, is_open: isOpen }) => ({
    tags,
    alarms: isOpen ? ["FOR", "STATE"] : [],
  }));
  return blocked.length > 0
    ? [tableElement(tableOf("Calls that were blocked for a second or more", columns, rows))]
    : [];
}
