// Takes the figures of one moment, and shows them beside a place in the window.

const TOOLTIP = element("div", "tooltip");

/**
 * @param {number} x
 * @param {number} y
 * @param {number} seconds
 * @param {TooltipLine[]} lines
 */
function showTooltip(x, y, seconds, lines) {
  const time = clock(seconds).replace(/\.\d+$/, PAGE.timeline.slot_seconds % 1 ? "$&" : "");
  TOOLTIP.replaceChildren(element("b", "", `${time} ${PAGE.zone.name}`));
  for (const { colour, name, figure } of lines) {
    TOOLTIP.append(element("span", "", swatch(colour), name), element("span", "figure", figure));
  }
  TOOLTIP.hidden = false;
  const fitsRight = x + TOOLTIP.offsetWidth + 32 < innerWidth;
  TOOLTIP.style.left = `${fitsRight ? x + 16 : x - TOOLTIP.offsetWidth - 16}px`;
  TOOLTIP.style.top = `${Math.max(0, Math.min(y + 12, innerHeight - TOOLTIP.offsetHeight - 8))}px`;
}
