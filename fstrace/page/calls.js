// Takes the calls by slot of time, and sums those of any selection as the text report does.

/** @type {Timeline} */
let TIMELINE;
/** @type {Map<string, string>} */
let DIRECTIONS;
/** A call is blocked once it has run so long. */
const BLOCKED_MS = 1000;
/** The buckets that any call is in. */
const BUCKETS = { first: Infinity, count: 0 };

async function loadTimeline() {
  const packed = Uint8Array.from(atob(PAGE.timeline), (letter) => letter.charCodeAt(0));
  const text = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  TIMELINE = await new Response(text).json();
  DIRECTIONS = new Map(TIMELINE.directions);
  let last = 0;
  for (const series of TIMELINE.series) {
    eachCell(series, (_, at) =>
      eachBucket(series, at, (bucket) => {
        BUCKETS.first = Math.min(BUCKETS.first, bucket);
        last = Math.max(last, bucket);
      }),
    );
  }
  BUCKETS.count = Math.max(0, last + 1 - BUCKETS.first);
}

/**
 * @param {Series} series
 * @param {(slot: number, at: number) => void} visit `at` is where the cell's calls are in `cells`
 */
function eachCell({ cells }, visit) {
  for (let at = 0, slot = 0; at < cells.length; at += 9 + 2 * cells[at + 8]) {
    visit((slot += cells[at]), at + 1);
  }
}

/**
 * @param {Series} series
 * @param {number} at
 * @param {(bucket: number, calls: number) => void} visit
 */
function eachBucket({ cells }, at, visit) {
  for (let left = cells[at + 7], next = at + 8, bucket = 0; left > 0; left--, next += 2) {
    visit((bucket += cells[next]), cells[next + 1]);
  }
}

/**
 * The least time in a bucket. Each doubling has 16.
 * @param {number} bucket
 */
function bucketStart(bucket) {
  const shift = Math.max(0, Math.floor(bucket / 16) - 1);
  return (bucket - 16 * shift) * 2 ** shift;
}

/** @param {number} slot */
function slotStart(slot) {
  return TIMELINE.start_ms + slot * TIMELINE.slot_ms;
}

/**
 * The first slot of a time, and the one after its last.
 * @param {Tags} time
 * @returns {Span}
 */
function slotsOf({ from = -Infinity, to = Infinity }) {
  const [first, end] = [from, to].map((ms) =>
    Math.round((ms - TIMELINE.start_ms) / TIMELINE.slot_ms),
  );
  const slots = TIMELINE.covered_ns.length;
  const start = Math.max(0, Math.min(first, slots - 1));
  return [start, Math.min(Math.max(end, start + 1), slots)];
}

/**
 * A slot cannot be split, so a selected time holds whole ones.
 * @param {number} from
 * @param {number} to
 */
function snappedToSlots(from, to) {
  if (TIMELINE.covered_ns.length === 0) return { from, to };
  const [first, end] = slotsOf({ from, to });
  return { from: slotStart(first), to: slotStart(end) };
}

class CallSum {
  count = 0;
  bytes = 0;
  totalNs = 0;
  minNs = Infinity;
  maxNs = 0;
  peakCalls = 0;
  peakBytes = 0;
  /** @type {Map<string, number>} */
  outcomes = new Map();
  /** These three are of the calls that are blocked at the end of the time. */
  blocked = 0;
  blockedNs = 0;
  oldestNs = 0;

  /** @param {boolean} hasBuckets */
  constructor(hasBuckets) {
    this.buckets = new Float64Array(hasBuckets ? BUCKETS.count : 0);
  }

  /**
   * @param {Series} series
   * @param {number} at
   */
  add(series, at) {
    const { cells, outcome } = series;
    this.count += cells[at];
    this.bytes += cells[at + 1];
    this.totalNs += cells[at + 2];
    this.minNs = Math.min(this.minNs, cells[at + 3]);
    this.maxNs = Math.max(this.maxNs, cells[at + 4]);
    this.peakCalls = Math.max(this.peakCalls, cells[at + 5]);
    this.peakBytes = Math.max(this.peakBytes, cells[at + 6]);
    if (outcome !== "ok") this.outcomes.set(outcome, (this.outcomes.get(outcome) ?? 0) + cells[at]);
    if (this.buckets.length === 0) return;
    eachBucket(series, at, (bucket, calls) => (this.buckets[bucket - BUCKETS.first] += calls));
  }

  /** @param {number} ageNs */
  addBlocked(ageNs) {
    this.blocked++;
    this.blockedNs += ageNs;
    this.oldestNs = Math.max(this.oldestNs, ageNs);
  }

  get meanNs() {
    return this.count > 0 ? Math.floor(this.totalNs / this.count) : null;
  }

  get waitedNs() {
    return this.totalNs + this.blockedNs;
  }

  /**
   * Unknown for calls without a histogram, as those under one path are.
   * @param {number} percent
   */
  quantile(percent) {
    if (this.count === 0 || this.buckets.reduce((a, b) => a + b, 0) !== this.count) return null;
    let left = Math.ceil((this.count * percent) / 100);
    const bucket = BUCKETS.first + this.buckets.findIndex((calls) => (left -= calls) <= 0);
    const middle = Math.floor((bucketStart(bucket) + bucketStart(bucket + 1) - 1) / 2);
    return Math.min(Math.max(middle, this.minNs), this.maxNs);
  }
}

/**
 * How long a call had been blocked at the end of a slot, or 0 if it was not.
 * @param {BlockedCall} call
 * @param {number} slot
 * @param {boolean} isLast whether a call that its capture left running counts, if that ended earlier
 */
function blockedNsAt({ tags: { from, to }, is_open: isOpen }, slot, isLast) {
  const end = slotStart(slot + 1);
  // Intervals end only about when slots do.
  const isSeen = to > end - TIMELINE.slot_ms / 2 || (isOpen && (isLast || to > slotStart(slot)));
  const age = Math.min(to, end) - from;
  return isSeen && age >= BLOCKED_MS ? age * 1e6 : 0;
}

/** Some of the calls, at all times. */
class Calls {
  /**
   * @param {Series[]} series
   * @param {BlockedCall[]} blocked
   */
  constructor(series, blocked) {
    this.series = series;
    this.blocked = blocked;
  }

  /**
   * Only requests have a server. Otherwise the layer is each mount's top one, unless one is named.
   * @param {Tags} selection
   */
  static of(selection) {
    const layer = layerOf(selection);
    const parts = PARTS.map(([part]) => part);
    const isIn = (/** @type {Series | BlockedCall} */ it) =>
      (layer !== undefined || it.is_top) && belongs(it.tags, { ...selection, layer }, parts);
    return new Calls(TIMELINE.series.filter(isIn), TIMELINE.blocked.filter(isIn));
  }

  get isEmpty() {
    return this.series.length + this.blocked.length === 0;
  }

  /** @param {Part} part */
  names(part) {
    return new Set([...this.series, ...this.blocked].flatMap(({ tags }) => tags[part] ?? []));
  }

  /**
   * The calls of each name that has any in `time`, those that waited longest first.
   * @param {Part} part
   * @param {Tags} time
   * @returns {CallGroup[]}
   */
  by(part, time) {
    const nameOf = (/** @type {{tags: Tags}} */ it) => it.tags[part];
    const [series, blocked] = [groupBy(this.series, nameOf), groupBy(this.blocked, nameOf)];
    const groups = [...this.names(part)].map((name) => {
      const calls = new Calls(series.get(name) ?? [], blocked.get(name) ?? []);
      return { name, calls, sum: calls.sum(time) };
    });
    const seen = groups.filter(({ sum }) => sum.count + sum.blocked > 0);
    return seen.sort((a, b) => b.sum.waitedNs - a.sum.waitedNs);
  }

  /** @param {Tags} time */
  sum(time) {
    const [[first, end], sum] = [slotsOf(time), new CallSum(true)];
    for (const series of this.series) {
      eachCell(series, (slot, at) => slot >= first && slot < end && sum.add(series, at));
    }
    const ages = this.blocked.map((call) => blockedNsAt(call, end - 1, true));
    for (const age of ages.filter(Boolean)) sum.addBlocked(age);
    return sum;
  }

  /**
   * A sum for each slot, or null where none of these calls' nodes was traced.
   * @param {boolean} hasBuckets
   * @returns {(SlotSum | null)[]}
   */
  overTime(hasBuckets) {
    const sums = TIMELINE.covered_ns.map(() => new CallSum(hasBuckets));
    for (const series of this.series) eachCell(series, (slot, at) => sums[slot].add(series, at));
    for (const call of this.blocked) {
      const [first, end] = slotsOf(call.tags);
      for (let slot = first; slot <= Math.min(end, sums.length - 1); slot++) {
        const age = blockedNsAt(call, slot, false);
        if (age > 0) sums[slot].addBlocked(age);
      }
    }
    const names = this.names("node");
    const nodes = TIMELINE.nodes.filter(({ name }) => names.has(name));
    const covered = coveredNs(names);
    return sums.map((sum, slot) => {
      const middle = slotStart(slot + 0.5);
      const lacksProbes = (/** @type {{untraced: Span[]}} */ node) =>
        node.untraced.some(([from, to]) => from <= middle && middle < to);
      const isBlind = sum.count + sum.blocked === 0 && nodes.length > 0 && nodes.every(lacksProbes);
      return covered[slot] > 0 && !isBlind ? { sum, seconds: covered[slot] / 1e9 } : null;
    });
  }
}

/** @param {Tags} selection */
function layerOf({ layer, server }) {
  if (server !== undefined) return "rpc";
  return layer ?? (TIMELINE.series.some((it) => it.is_top) ? undefined : TIMELINE.layers[0]?.[0]);
}

/**
 * The time of each slot that any of these nodes has a capture of.
 * @param {Set<string>} names
 */
function coveredNs(names) {
  const nodes = TIMELINE.nodes.filter(({ name }) => names.has(name));
  if (nodes.length < names.size || nodes.length === TIMELINE.nodes.length)
    return TIMELINE.covered_ns;
  return TIMELINE.covered_ns.map((_, at) =>
    nodes.reduce((most, it) => Math.max(most, it.covered_ns[at]), 0),
  );
}

/**
 * The time that the rates of a selection are over.
 * @param {Tags} selection
 */
function coveredSeconds(selection) {
  const { node } = selection;
  const covered = node === undefined ? TIMELINE.covered_ns : coveredNs(new Set([node]));
  return covered.slice(...slotsOf(selection)).reduce((a, b) => a + b, 0) / 1e9;
}
