// What the charts and the plots that draw them hand each other.

type Span = [from: number, to: number];

interface Curve {
  name: string;
  values: Values;
  colour: string;
  /** Drawn faintly, and left out of the legend. */
  isFaint?: boolean;
}

/** What a `Plot` shows. A point is named by its index in the seconds of `time`. */
interface Chart {
  /** Names it for the keyboard's focus, and for a screen reader. */
  title: string;
  time: TimeAxis;
  unit: Unit;
  height: number;
  /** The values from one point to another, both included, which the scale must hold. */
  valuesWithin(points: Span): number[];
  paint(frame: Frame): void;
  /** The tooltip for point `at`, with the cursor at the height of `value`. */
  describe(at: number, value: number): TooltipLine[];
}

/** Where a chart paints, in the style sheet's pixels. */
interface Frame {
  pen: CanvasRenderingContext2D;
  time: TimeAxis;
  x: Scale;
  y: Scale;
}

interface Tick {
  pixel: number;
  label: string;
}

interface TooltipLine {
  colour: string;
  name: string;
  figure: string;
}

/** The calls of one job, node, mount, operation or server. */
interface CallGroup {
  name: string;
  calls: Calls;
  /** Within the selected time. */
  sum: CallSum;
}

interface SlotSum {
  sum: CallSum;
  /** How much of the slot was traced. */
  seconds: number;
}

/** A table's column of `T`. An item without an amount has an empty cell. */
type Column<T> = [
  heading: string,
  amount: (item: T) => number | null,
  format: (amount: number) => string,
];
