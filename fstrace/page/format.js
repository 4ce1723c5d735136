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

/**
 * A tie goes to the even digit, as in the text report; `toFixed` alone rounds it up.
 * @param {number} value
 * @param {number} digits
 */
function rounded(value, digits) {
  const isTie = (value * 2 ** (digits + 1)) % 2 === 1;
  const even = (2 * Math.round((value * 10 ** digits) / 2)) / 10 ** digits;
  return (isTie ? even : value).toFixed(digits);
}

/** @param {number} value */
function threeDigits(value) {
  const size = Math.abs(value);
  return rounded(value, size < 9.995 ? 2 : size < 99.95 ? 1 : 0);
}

/**
 * @param {number} value
 * @param {[name: string, factor: number][]} units each with the factor to the next
 */
function scaled(value, units) {
  let at = 0;
  for (; value >= 999.5 && at + 1 < units.length; at++) value /= units[at][1];
  return `${at === 0 ? rounded(value, 0) : threeDigits(value)} ${units[at][0]}`;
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
  share(share) {
    const percent = share * 100;
    if (percent > 0 && percent < 0.05) return "<0.1%";
    const isFine = (percent > 0 && percent < 9.95) || (percent >= 99.5 && percent < 99.95);
    return `${rounded(percent, isFine ? 1 : 0)}%`;
  },
  times: (times) => `${rounded(times, 1)}×`,
  plain: (value) =>
    Number.isInteger(value) || Math.abs(value) >= 99.95
      ? Number(rounded(value, 0)).toLocaleString("en-US")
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
 * As the text report writes a rate.
 * @param {number} perSecond
 */
function rate(perSecond) {
  if (perSecond > 0 && perSecond < 0.005) return "<0.01";
  return perSecond > 0 && perSecond < 99.95
    ? threeDigits(perSecond)
    : FORMATS.plain(Math.round(perSecond));
}

/**
 * `a, b and 4 more`.
 * @param {Iterable<string>} names
 */
function listed(names) {
  const all = [...names].sort(compareNames);
  return all.length > 3
    ? `${all.slice(0, 2).join(", ")} and ${all.length - 2} more`
    : all.join(", ");
}

/** Job 9 comes before job 10. */
const compareNames = new Intl.Collator("en", { numeric: true }).compare;

/**
 * @template T, K
 * @param {Iterable<T>} items
 * @param {(item: T) => K} keyOf
 */
function groupBy(items, keyOf) {
  /** @type {Map<K, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/**
 * Marks an element, so that its like gets the focus when the page is laid out anew.
 * @template {HTMLElement} E
 * @param {string} key
 * @param {E} made
 */
function keyed(key, made) {
  made.dataset.key = key;
  return made;
}

/**
 * @param {string} key
 * @param {string} className
 * @param {() => void} onClick
 * @param {(Node | string)[]} children
 */
function button(key, className, onClick, ...children) {
  const made = keyed(key, element("button", className, ...children));
  made.addEventListener("click", onClick);
  return made;
}

/** @param {string} text */
function note(text) {
  return element("p", "note", text);
}

/**
 * @param {string} name
 * @param {string[]} choices
 * @param {number} chosen
 * @param {(chosen: number) => void} onChoice
 */
function chooser(name, choices, chosen, onChoice) {
  const select = keyed(
    name,
    element("select", "", ...choices.map((it) => element("option", "", it))),
  );
  select.name = name;
  select.selectedIndex = chosen;
  select.addEventListener("change", () => onChoice(select.selectedIndex));
  return element("label", "chooser", element("span", "", name), select);
}
