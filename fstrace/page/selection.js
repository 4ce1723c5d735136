// The one selection that everything on the page follows. It lives in the page's address.

/** @type {[Part, string][]} */
const PARTS = [
  ["job", "Job"],
  ["node", "Node"],
  ["mount", "Mount"],
  ["op", "Operation"],
  ["server", "Server"],
  ["layer", "Layer"],
];

/** Sends `change` when the page must be laid out anew. */
const SELECTION = new EventTarget();

/** @returns {Tags} */
function selected() {
  const address = new URLSearchParams(location.hash.slice(1));
  /** @type {Tags} */
  const tags = {};
  for (const [part] of PARTS) tags[part] = address.get(part) ?? undefined;
  const [from, to] = ["from", "to"].map((end) => Date.parse(address.get(end) ?? ""));
  return from < to ? { ...tags, ...snappedToSlots(from, to) } : tags;
}

/**
 * @param {Tags} tags
 * @param {string} [section] to scroll to
 */
function addressOf(tags, section) {
  const address = new URLSearchParams();
  for (const [name, value] of Object.entries({ ...tags, section })) {
    if (typeof value === "string") address.set(name, value);
    if (typeof value === "number") address.set(name, new Date(value).toISOString());
  }
  // An empty address would scroll to the top.
  return `#${address.toString().replaceAll("%3A", ":") || "all"}`;
}

/** @param {Tags} change a part that is undefined in it is cleared */
function select(change) {
  const address = addressOf({ ...selected(), ...change });
  if (address !== location.hash) history.pushState(null, "", address);
  SELECTION.dispatchEvent(new Event("change"));
}

/** @param {Span | null} seconds */
function selectTime(seconds) {
  const [from, to] = seconds?.map((it) => Math.round(it * 1e3)) ?? [];
  select(seconds ? snappedToSlots(from, to) : { from, to });
}

/**
 * Whether a row or series with `tags` belongs to the selection, by the `parts` that it can follow.
 * @param {Tags} tags
 * @param {Tags} selection
 * @param {(Part | "time")[]} parts
 */
function belongs(tags, selection, parts) {
  return parts.every((part) => {
    if (part === "time") {
      const { from = -Infinity, to = Infinity } = selection;
      return (tags.from ?? from) < to && (tags.to ?? to) > from;
    }
    const wanted = selection[part];
    if (wanted === undefined || tags[part] === wanted) return true;
    // `write` stands for a protocol's own `ost_write` too.
    const direction = part === "op" && DIRECTIONS.get(wanted);
    return Boolean(direction) && DIRECTIONS.get(tags.op ?? "") === direction;
  });
}

/**
 * Says which of the selected parts something cannot follow.
 * @param {(Part | "time")[]} follows
 */
function unfollowedNote(follows) {
  const selection = selected();
  const parts = PARTS.filter(([part]) => part !== "layer" && selection[part] !== undefined);
  const names = parts.filter(([part]) => !follows.includes(part)).map(([, it]) => it.toLowerCase());
  if (selection.from !== undefined && !follows.includes("time")) names.unshift("time");
  const all = new Intl.ListFormat("en-GB", { type: "disjunction" }).format(names);
  return names.length > 0
    ? [element("p", "note unfollowed", `Not narrowed to the selected ${all}.`)]
    : [];
}

/**
 * How the reader has arranged the page. It outlasts a change of the selection.
 * @type {{
 *   sorts: Map<string, {heading: string, isReversed: boolean}>,
 *   opened: Set<string>,
 *   hiddenCurves: Set<string>,
 *   place: number,
 * }}
 */
const ARRANGEMENT = { sorts: new Map(), opened: new Set(), hiddenCurves: new Set(), place: 0 };
