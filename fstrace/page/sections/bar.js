// The bar that shows the selection, and lets the reader change or clear each of its parts.

/**
 * A menu of the names that `part` has, or nothing where there is no choice.
 * @param {Part} part
 * @param {string} label
 * @param {Tags} selection
 */
function partChooser(part, label, selection) {
  const chosen = selection[part];
  const layers = new Map(TIMELINE.layers);
  const among = { op: Calls.of({ layer: layerOf(selection) }), server: Calls.of({ layer: "rpc" }) };
  const calls =
    part === "op" || part === "server" ? among[part] : new Calls(TIMELINE.series, TIMELINE.blocked);
  const names = [...new Set([...calls.names(part), ...(chosen === undefined ? [] : [chosen])])];
  if (names.length < 2 && chosen === undefined) return [];
  if (part === "layer" && selection.server !== undefined) return [];
  names.sort(compareNames);
  const titles =
    part === "layer"
      ? ["Each mount's top one", ...names.map((it) => layers.get(it) ?? it)]
      : ["All", ...names];
  const onChoice = (/** @type {number} */ at) => select({ [part]: names[at - 1] });
  const menu = chooser(
    label,
    titles,
    chosen === undefined ? 0 : names.indexOf(chosen) + 1,
    onChoice,
  );
  return [
    chosen === undefined
      ? element("div", "part", menu)
      : chosenPart(menu, label, () => onChoice(0)),
  ];
}

/**
 * @param {Node} shown
 * @param {string} label
 * @param {() => void} clear
 */
function chosenPart(shown, label, clear) {
  // Once the part is cleared, its menu takes the focus.
  const cross = button(label, "clear", clear, "×");
  cross.ariaLabel = `Clear the ${label.toLowerCase()}`;
  return element("div", "part chosen", shown, cross);
}

/** @param {Tags} selection */
function timePart({ from, to }) {
  if (from === undefined || to === undefined) return [];
  const isBrief = to - from < 10_000;
  const [start, end] = [from, to].map((ms) => clock(ms / 1e3).slice(0, isBrief ? 21 : 19));
  const isOneDay = start.slice(0, 10) === end.slice(0, 10);
  const text = `${start.slice(isOneDay ? 11 : 0)} to ${end.slice(isOneDay ? 11 : 0)} (${FORMATS.ns((to - from) * 1e6)})`;
  const shown = element("span", "chooser", element("span", "", "Time"), element("b", "", text));
  const [first, last] = [from, to].map((ms) => new Date(ms).toISOString());
  shown.title = `fstrace report --from ${first} --to ${last}`;
  return [chosenPart(shown, "Time", () => selectTime(null))];
}

/** @param {{id: string, title: string}[]} sections */
function barElement(sections) {
  const selection = selected();
  const links = sections.map(({ id, title }) =>
    Object.assign(keyed(`to/${id}`, element("a", "", title)), { href: addressOf(selection, id) }),
  );
  const menus = PARTS.flatMap(([part, label]) => partChooser(part, label, selection));
  const parts = element("div", "selection", ...timePart(selection), ...menus);
  if (parts.querySelectorAll(".chosen").length > 1) {
    parts.append(Object.assign(element("a", "", "Clear all"), { href: addressOf({}) }));
  }
  return element("nav", "", parts, element("div", "links", ...links));
}
