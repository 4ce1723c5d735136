// What `src/view/html` writes into the page. Users' text in it is fit only for `textContent`.

interface Page {
  title: string;
  facts: [name: string, value: string][];
  nothing: string | null;
  /** What `why` says of each job, the one that waited longest first. */
  answers: Answer[];
  findings: { kind: string; text: string; jobs: number[] }[];
  caveats: string[];
  zone: { name: string; offset_seconds: number };
  /** Everything else names a job by its place here. */
  jobs: string[];
  timeline: Timeline;
  native: Place[];
  tables: Table[];
}

interface Answer {
  job: number | null;
  verdict: string;
  causes: { kind: string; text: string; advice: string }[];
  notes: string[];
}

interface Timeline {
  start_seconds: number;
  slot_seconds: number;
  covered_ns: number[];
  is_merged: boolean;
  bands_per_doubling: number;
  layers: Record<string, string>;
  lanes: Lane[];
}

/** A null job or operation stands for all. */
interface Lane {
  layer: string;
  job: number | null;
  op: string | null;
  points: Point[];
  heat: [slot: number, band: number, calls: number][];
}

type Point = [
  slot: number,
  calls: number,
  bytes: number,
  total_ns: number,
  min_ns: number,
  p50_ns: number,
  p99_ns: number,
  max_ns: number,
  peak_per_second: number,
  peak_bytes_per_second: number,
];

type Unit = "ns" | "bytes" | "bytes_per_second" | "share" | "plain";
type Values = (number | null)[];

interface Place {
  source: string;
  name: string;
  is_merged: boolean;
  seconds: number[];
  charts: { title: string; unit: Unit; curves: [name: string, values: Values][] }[];
}

interface Row {
  job: number | null;
  layer: string | null;
  cells: string[];
  /** Each cell's amount before it was rounded, or null for a name or an empty cell. */
  values: (number | null)[];
}

interface Table {
  section: string;
  title: string;
  shown: "always" | "narrowed" | "for_all_jobs" | "for_one_job";
  headings: string[];
  aligns: ("left" | "right")[];
  rows: Row[];
  omitted: number;
}
