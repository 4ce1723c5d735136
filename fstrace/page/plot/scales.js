// Takes a range of values or times, and gives their places on an axis and that axis's ticks.

/** The least pixels between two ticks. */
const TICK_GAPS = { value: 30, decade: 12, time: 66, fractionOfSecond: 84 };
const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
/** Seconds between ticks, such that they fall on round times of day. */
const TIME_STEPS = [
  ...[0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5],
  ...[1, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((it) => it * unit)),
  ...[1, 2, 3, 4, 6, 12].map((it) => it * HOUR),
];

/** Maps values to pixels and back. */
class Scale {
  /**
   * @param {Span} values
   * @param {Span} pixels where the two ends of `values` lie
   */
  constructor(values, pixels, isLogarithmic = false) {
    this.values = values;
    this.pixels = pixels;
    this.isLogarithmic = isLogarithmic;
    this.length = Math.abs(pixels[1] - pixels[0]);
  }

  /** @param {number} value */
  toPixel(value) {
    const [low, high] = this.values;
    const part = this.isLogarithmic
      ? Math.log(value / low) / Math.log(high / low)
      : (value - low) / (high - low);
    return this.pixels[0] + part * (this.pixels[1] - this.pixels[0]);
  }

  /** @param {number} pixel */
  toValue(pixel) {
    const [low, high] = this.values;
    const part = (pixel - this.pixels[0]) / (this.pixels[1] - this.pixels[0]);
    return this.isLogarithmic ? low * (high / low) ** part : low + part * (high - low);
  }
}

/**
 * Latency spans many decades, so its scale is logarithmic. All others include zero.
 * @param {Unit} unit
 * @param {number[]} shown the values that must fit
 * @param {Span} pixels
 */
function valueScale(unit, shown, pixels) {
  if (unit === "share") return new Scale([0, 1], pixels);
  const least = shown.reduce((a, b) => Math.min(a, b), shown[0] ?? 0);
  const most = shown.reduce((a, b) => Math.max(a, b), 0);
  if (unit !== "ns") return new Scale([Math.min(0, least), most * 1.08 || 1], pixels);
  const decade = (/** @type {number} */ ns) => 10 ** Math.floor(Math.log10(ns || 1));
  return new Scale([decade(least), 10 * decade(most)], pixels, true);
}

/**
 * @param {number} step
 * @param {Span} span
 */
function multiplesWithin(step, [low, high]) {
  // The slack keeps a multiple that lies at an end but for rounding.
  const [first, last] = [Math.ceil(low / step - 1e-9), Math.floor(high / step + 1e-9)];
  return Array.from({ length: last - first + 1 }, (_, at) => (first + at) * step);
}

/**
 * The round values of a scale: powers of ten if it is logarithmic.
 * @param {Scale} scale
 * @param {Unit} unit
 */
function roundValues({ values: [low, high], length, isLogarithmic }, unit) {
  if (isLogarithmic) {
    const step = Math.ceil((Math.log10(high / low) * TICK_GAPS.decade) / length);
    return multiplesWithin(step, [Math.log10(low), Math.log10(high)]).map((power) => 10 ** power);
  }
  const least = ((high - low) * TICK_GAPS.value) / length;
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = unit.startsWith("bytes")
    ? 2 ** Math.max(0, Math.ceil(Math.log2(least)))
    : decade * ([1, 2, 2.5, 5].find((it) => it * decade >= least) ?? 10);
  return multiplesWithin(step, [low, high]);
}

/**
 * @param {Scale} scale
 * @param {Unit} unit
 * @returns {Tick[]}
 */
function valueTicks(scale, unit) {
  return roundValues(scale, unit).map((value) => ({
    pixel: scale.toPixel(value),
    label: FORMATS[unit](value).replace(/\.0+\b/, ""),
  }));
}

/**
 * A time of day with the digits that tell ticks `step` seconds apart, or with its date.
 * @param {number} seconds
 * @param {number} step
 */
function timeLabel(seconds, step) {
  const [date, time] = clock(seconds).split(" ");
  if (step < 1) return time.slice(0, "00:00:00.".length - Math.floor(Math.log10(step)));
  if (step < MINUTE) return time.slice(0, "00:00:00".length);
  const minute = time.slice(0, "00:00".length);
  return step < 6 * HOUR ? minute : `${date.slice("2026-".length)} ${minute}`;
}

/**
 * @param {Scale} scale of seconds since the epoch
 * @returns {Tick[]}
 */
function timeTicks(scale) {
  const [from, to] = scale.values;
  const least = (/** @type {number} */ step) =>
    ((to - from) / scale.length) * (step < 1 ? TICK_GAPS.fractionOfSecond : TICK_GAPS.time);
  const step = TIME_STEPS.find((it) => it >= least(it)) ?? DAY * Math.ceil(least(DAY) / DAY);
  const offset = PAGE.zone.offset_seconds;
  return multiplesWithin(step, [from + offset, to + offset]).map((local) => ({
    pixel: scale.toPixel(local - offset),
    label: timeLabel(local - offset, step),
  }));
}
