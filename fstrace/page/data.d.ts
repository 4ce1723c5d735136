// What `src/view/html` writes into the page. Users' text in it is fit only for `textContent`.

interface Page {
  title: string;
  facts: [name: string, value: string][];
  nothing: string | null;
  /** What `why` says of each job, the one that waited longest first. */
  answers: Answer[];
  findings: Finding[];
  caveats: string[];
  zone: { name: string; offset_seconds: number };
  /** A `Timeline` as JSON, compressed with gzip, in base 64. */
  timeline: string;
  native: Place[];
  tables: Table[];
}

/** The parts of a selection that are names. */
type Part = "job" | "node" | "mount" | "op" | "server" | "layer";

/** What a series or row is of, or what is selected. Times are milliseconds since the epoch. */
type Tags = Partial<Record<Part, string>> & { from?: number; to?: number };

interface Answer {
  job: string;
  verdict: string;
  causes: { kind: string; text: string; advice: string }[];
  notes: string[];
}

interface Finding {
  kind: string;
  text: string;
  jobs: string[];
  /** The selection that shows its figures, and the section that they are in. */
  evidence: Tags;
  section: string;
  /** A victim's and its neighbour's curves, on one time axis. */
  course: Place | null;
}

interface Timeline {
  start_ms: number;
  slot_ms: number;
  /** The time that the captures cover of each slot: for any node, and for each. */
  covered_ns: number[];
  nodes: { name: string; covered_ns: number[]; untraced: Span[] }[];
  is_merged: boolean;
  layers: [name: string, title: string][];
  directions: [op: string, direction: "read" | "write"][];
  /** The errors that tell of the file system. Programs cause the others. */
  real_errors: string[];
  series: Series[];
  blocked: BlockedCall[];
}

interface Series {
  tags: Tags;
  /** It is in the top layer of its mount. */
  is_top: boolean;
  /** `ok`, `missing` or an error's name. */
  outcome: string;
  /**
   * For each slot with calls: the slots since the last such; calls, bytes and total, least and
   * greatest time; the peak calls and bytes a second; the number of buckets; and for each of those,
   * the buckets since the last, and its calls.
   */
  cells: number[];
}

/** A call that ran for a second or more, from `tags.from`, and was last seen at `tags.to`. */
interface BlockedCall {
  tags: Tags & { from: number; to: number };
  /** No call of another layer has its time. */
  is_top: boolean;
  /** It was still running when its capture ended. */
  is_open: boolean;
  pid: number | null;
  comm: string;
  path: string;
}

type Unit = "ns" | "bytes" | "bytes_per_second" | "share" | "times" | "plain";
type Values = (number | null)[];

interface Place {
  source: string;
  name: string;
  is_merged: boolean;
  seconds: number[];
  charts: { title: string; unit: Unit; curves: [name: string, values: Values][] }[];
}

interface Row {
  tags: Tags;
  cells: string[];
  /** Each cell's amount before it was rounded, or null for a name or an empty cell. */
  values: (number | null)[];
  /** The headings of the cells that tell of trouble. */
  alarms: string[];
}

interface Table {
  section: string;
  title: string;
  /** One that is for all jobs gives way to one that is for one job, when a job is selected. */
  shown: "always" | "for_all_jobs" | "for_one_job";
  /** The parts of the selection that its rows can be told apart by. */
  follows: (Part | "time")[];
  headings: string[];
  aligns: ("left" | "right")[];
  rows: Row[];
  omitted: number;
}
