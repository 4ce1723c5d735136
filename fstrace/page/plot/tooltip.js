// Takes the figures of one moment, and shows them beside a place in the window.

const TOOLTIP = Object.assign(element("div", "tooltip"), { hidden: true, role: "status" });

/**
 * @param {number} x
 * @param {number} y
 * @param {TimeAxis} time
 * @param {number} at
 * @param {TooltipLine[]} lines
 */
function showTooltip(x, y, time, at, lines) {
  const moment = clock(time.seconds[at]).replace(/\.\d+$/, time.slot < 1 ? "$&" : "");
  TOOLTIP.replaceChildren(element("b", "", `${moment} ${PAGE.zone.name}`));
  for (const { colour, name, figure } of lines) {
    TOOLTIP.append(element("span", "", swatch(colour), name), element("span", "figure", figure));
  }
  if (lines.length === 0) TOOLTIP.append("no value");
  TOOLTIP.hidden = false;
  const { clientWidth: width, clientHeight: height } = document.documentElement;
  const left = x + TOOLTIP.offsetWidth + 32 < width ? x + 16 : x - TOOLTIP.offsetWidth - 16;
  TOOLTIP.style.left = `${Math.max(4, left)}px`;
  TOOLTIP.style.top = `${Math.max(4, Math.min(y + 12, height - TOOLTIP.offsetHeight - 8))}px`;
}
