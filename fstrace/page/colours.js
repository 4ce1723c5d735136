// Takes the name of a curve or of a colour in the style sheet, and gives its colour.

const PALETTE = [
  "#3b82f6",
  "#f28e2b",
  "#17a98c",
  "#e1525f",
  "#9b6fe0",
  "#b8a016",
  "#d965b5",
  "#22a7cf",
  "#7aa832",
  "#a9795a",
  "#6674c9",
  "#8a94a3",
  "#8fd3b0",
  "#f4a6a0",
  "#c4aef2",
  "#e3cf5a",
  "#a12f76",
  "#8fd0ee",
  "#3d7a2a",
  "#d9b48a",
  "#0f7484",
  "#b5451b",
];
/** @type {Map<string, string>} */
const COLOURS = new Map([
  ["read", PALETTE[0]],
  ["write", PALETTE[1]],
]);

/**
 * The same for a name throughout the page.
 * @param {string} name
 */
function colourOf(name) {
  const key = { bytes_read: "read", bytes_written: "write" }[name] ?? name.toLowerCase();
  const colour = COLOURS.get(key) ?? PALETTE[2 + ((COLOURS.size - 2) % (PALETTE.length - 2))];
  COLOURS.set(key, colour);
  return colour;
}

/** @param {string} name of a colour in the style sheet */
function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

/**
 * The square that stands for a curve in a legend or tooltip.
 * @param {string} colour
 */
function swatch(colour) {
  const square = element("i");
  square.style.background = colour;
  return square;
}
