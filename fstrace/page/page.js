// Lays the page out, and again whenever the selection changes, keeping the reader's place and focus.

/** @param {Tags} selection */
function sectionsOf(selection) {
  const calls = Calls.of(selection);
  const ops = calls.by("op", selection);
  const middles = TIMELINE.covered_ns.map((_, slot) => slotStart(slot + 0.5) / 1e3);
  // All charts of calls have one cursor.
  const time = new TimeAxis(middles, TIMELINE.slot_ms / 1e3);
  const caveats = PAGE.caveats.map((text) => element("li", "", text));
  const operations =
    ops.length > 0
      ? [
          tableElement(sumsTable("Operations", ["op", "OP"], ops, selection)),
          ...latencyElements(ops, time),
        ]
      : [];
  /** @type {[id: string, title: string, content: Node[]][]} */
  const all = [
    ["findings", "Findings", findingCards(selection)],
    [
      "limits",
      "Limits of the data",
      caveats.length > 0 ? [element("ul", "card caveats", ...caveats)] : [],
    ],
    ["time", "Over time", calls.isEmpty ? [] : overTimeElements(calls, ops, time)],
    [
      "jobs",
      "Jobs",
      [...sumsElements("Jobs", ["job", "JOB"], calls, selection), ...writtenTables("jobs")],
    ],
    ["why", "Why", answerCards(selection)],
    ["nodes", "Nodes and mounts", placeTables(calls, selection)],
    ["operations", "Operations", operations],
    ["servers", "Servers", serverElements(selection, time)],
    ["files", "Files", writtenTables("files")],
    ["processes", "Processes", writtenTables("processes")],
    [
      "calls",
      "Blocked and slow",
      [...blockedElements(calls, selection), ...writtenTables("calls")],
    ],
    ["native", "Native counters", [...nativeElements(), ...writtenTables("native")]],
    ["events", "Events", writtenTables("events")],
    ["rows", "All rows", writtenTables("rows")],
  ];
  // The page of `why` answers one question, and does so first.
  if (PAGE.answers.length === 1)
    all.sort((a, b) => Number(b[0] === "why") - Number(a[0] === "why"));
  const sections = all
    .filter(([, , content]) => content.length > 0)
    .map(([id, title, content]) => ({ id, title, content }));
  const hasCalls = TIMELINE.series.length + TIMELINE.blocked.length > 0;
  const nothing = hasCalls ? ops.length === 0 && "No call matches the selection." : PAGE.nothing;
  const summary = nothing ? [element("p", "card nothing", nothing)] : [];
  return { sections, summary: ops.length > 0 ? [tilesElement(calls, selection)] : summary };
}

/** @param {string} key */
function findKeyed(key) {
  const all = [...document.querySelectorAll("[data-key]")].filter(
    (it) => it instanceof HTMLElement,
  );
  return all.find((it) => it.dataset.key === key);
}

/** Gives what puts the reader back, once the page has been laid out anew. */
function rememberPlace() {
  const focused = document.activeElement instanceof HTMLElement ? document.activeElement : null;
  const isInView = (/** @type {Element} */ it) => {
    const { top, bottom } = it.getBoundingClientRect();
    return bottom > innerHeight / 4 && top < innerHeight;
  };
  const sections = [...document.querySelectorAll("section")].filter(isInView);
  const landmarks = [
    ...(focused?.closest("main") && isInView(focused) ? [focused] : []),
    ...sections,
  ];
  const tops = landmarks.map((it) => ({
    key: it.dataset.key ?? "",
    top: it.getBoundingClientRect().top,
  }));
  const scrolls = [...document.querySelectorAll(".scroll")].filter(
    (it) => it instanceof HTMLElement,
  );
  const lefts = scrolls
    .map((it) => ({ key: it.dataset.key ?? "", left: it.scrollLeft }))
    .filter((it) => it.left > 0);
  const [wasAtTop, section] = [scrollY === 0, focused?.closest("section")?.dataset.key];
  return () => {
    for (const { key, left } of lefts) findKeyed(key)?.scrollTo({ left });
    const { key = "", top = 0 } = tops.find((it) => findKeyed(it.key)) ?? {};
    if (!wasAtTop) scrollBy(0, (findKeyed(key)?.getBoundingClientRect().top ?? top) - top);
    const keys =
      focused?.dataset.key === undefined ? [] : [focused.dataset.key, section ?? "", "Job"];
    keys.map(findKeyed).find(Boolean)?.focus({ preventScroll: true });
  };
}

function render() {
  const { sections, summary } = sectionsOf(selected());
  const facts = PAGE.facts.map(([name, value]) =>
    element("div", "", element("dt", "", name), element("dd", "", value)),
  );
  const title = element("h1", "", element("span", "", "fstrace"), PAGE.title);
  const main = element("main", "", ...summary);
  for (const { id, title, content } of sections) {
    const section = keyed(`#${id}`, element("section", "", element("h2", "", title), ...content));
    main.append(Object.assign(section, { id, tabIndex: -1 }));
  }
  const [restore, bar] = [rememberPlace(), barElement(sections)];
  document.body.replaceChildren(
    element("header", "", title, element("dl", "", ...facts)),
    bar,
    main,
    TOOLTIP,
  );
  TOOLTIP.hidden = true;
  const covered = getComputedStyle(bar).position === "sticky" ? bar.offsetHeight : 0;
  document.documentElement.style.scrollPaddingTop = `${covered + 8}px`;
  restore();
}

/** A link may name a section, beside the selection. */
function followAddress() {
  render();
  const section = findKeyed(`#${new URLSearchParams(location.hash.slice(1)).get("section")}`);
  section?.scrollIntoView();
  section?.focus({ preventScroll: true });
}

/** Without a capture, the readings tell the time. */
function addTimeOfReadings() {
  const times = PAGE.native.flatMap(({ seconds }) => [seconds[0], seconds[seconds.length - 1]]);
  if (TIMELINE.covered_ns.length > 0 || times.length === 0) return;
  const [from, to] = [Math.min(...times), Math.max(...times)].map((it) => clock(it).slice(0, 19));
  PAGE.facts.unshift(["Readings", `${from} to ${to} ${PAGE.zone.name}`]);
}

void loadTimeline().then(() => {
  addTimeOfReadings();
  document.title = `${PAGE.title} - fstrace`;
  SELECTION.addEventListener("change", render);
  addEventListener("popstate", followAddress);
  matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", render);
  followAddress();
});
