// What the charts and the plots that draw them hand each other.

type Span = [from: number, to: number];

interface Curve {
  name: string;
  values: Values;
  colour: string;
  /** Drawn faintly, and left out of the legend. */
  isPeak?: boolean;
}

/** What a `Plot` shows. A point is named by its index in the seconds of `time`. */
interface Chart {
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
