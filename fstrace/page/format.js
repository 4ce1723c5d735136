// The page's data, and how its quantities and elements are made.

/** @type {Page} */
const PAGE = JSON.parse(document.getElementById("data")?.textContent ?? "");

/**
 * Children that are strings become text, never markup.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {number} value */
function threeDigits(value) {
  const size = Math.abs(value);
  return value.toFixed(size < 9.995 ? 2 : size < 99.95 ? 1 : 0);
}

/**
 * @param {number} value
 * @param {[name: string, factor: number][]} units each with the factor to the next
 */
function scaled(value, units) {
  let at = 0;
  for (; value >= 999.5 && at + 1 < units.length; at++) value /= units[at][1];
  return `${at === 0 ? Math.round(value) : threeDigits(value)} ${units[at][0]}`;
}

/** @param {number} bytes */
function size(bytes) {
  return scaled(
    bytes,
    ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"].map((it) => [it, 1024]),
  );
}

/** @type {Record<Unit, (value: number) => string>} */
const FORMATS = {
  ns: (ns) =>
    scaled(ns, [
      ["ns", 1e3],
      ["us", 1e3],
      ["ms", 1e3],
      ["s", 60],
      ["min", 60],
      ["h", 1],
    ]),
  bytes: size,
  bytes_per_second: (bytes) => `${size(bytes)}/s`,
  share: (share) => `${(share * 100).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`,
  plain: (value) =>
    Number.isInteger(value) || Math.abs(value) >= 99.95
      ? Math.round(value).toLocaleString("en-US")
      : threeDigits(value),
};

/**
 * As `2026-01-01 14:05:00.000`, in the report's zone.
 * @param {number} seconds
 */
function clock(seconds) {
  const time = new Date(Math.round((seconds + PAGE.zone.offset_seconds) * 1e3));
  return time.toISOString().slice(0, 23).replace("T", " ");
}

/**
 * @param {string} name
 * @param {string[]} choices
 * @param {number} chosen
 * @param {(chosen: number) => void} onChoice
 */
function chooser(name, choices, chosen, onChoice) {
  const select = element("select", "", ...choices.map((it) => element("option", "", it)));
  select.name = name;
  select.selectedIndex = chosen;
  select.addEventListener("change", () => onChoice(select.selectedIndex));
  return element("label", "chooser", `${name} `, select);
}
