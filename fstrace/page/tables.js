// Takes a table's rows, and gives a table that sorts, and whose names select.

const FIRST_ROWS = 12;
const CLASSES = { left: "name", right: "figure" };
/** @type {Map<string, Part>} */
const SELECTING_COLUMNS = new Map([
  ["JOB", "job"],
  ["NODE", "node"],
  ["HOST", "node"],
  ["MOUNT", "mount"],
  ["OP", "op"],
  ["SERVER", "server"],
  ["TARGET", "server"],
]);

/**
 * Figures go from the greatest down, and names by the alphabet. Empty cells come last either way.
 * @param {Row[]} rows
 * @param {number} at
 * @param {boolean} isReversed
 */
function sortedRows(rows, at, isReversed) {
  /** @type {(one: Row, other: Row) => number} */
  const order = (one, other) => {
    const [own, theirs] = [one.values[at], other.values[at]];
    return own !== null && theirs !== null
      ? theirs - own
      : compareNames(one.cells[at], other.cells[at]);
  };
  const isEmpty = (/** @type {Row} */ row) => Number(row.cells[at] === "");
  return [...rows].sort(
    (a, b) => isEmpty(a) - isEmpty(b) || (isReversed ? order(b, a) : order(a, b)),
  );
}

/**
 * @param {Table} table
 * @param {Row} row
 * @param {Tags} selection
 */
function rowElement({ title, headings, aligns }, row, selection) {
  const cells = headings.map((heading, at) => {
    const made = element("td", CLASSES[aligns[at]], row.cells[at] || "-");
    const part = SELECTING_COLUMNS.get(heading);
    const name = part && row.tags[part];
    if (part && name) {
      const isChosen = selection[part] === name;
      const toggle = () => select({ [part]: isChosen ? undefined : name });
      const link = button(`${title}/${part}/${name}`, "pick", toggle, row.cells[at]);
      link.ariaPressed = String(isChosen);
      made.replaceChildren(link);
    }
    made.classList.toggle("bad", row.alarms.includes(heading));
    if (heading === "SHARE" && row.values[at] !== null) {
      made.classList.add("share");
      made.style.setProperty("--share", `${100 * row.values[at]}%`);
    }
    return made;
  });
  return element("tr", "", ...cells);
}

/**
 * @param {Table} table
 * @param {Node[]} notes
 */
function tableElement(table, ...notes) {
  const { title, rows } = table;
  const [selection, sort] = [selected(), ARRANGEMENT.sorts.get(title)];
  const sortedAt = table.headings.indexOf(sort?.heading ?? "");
  const sorted = sort && sortedAt >= 0 ? sortedRows(rows, sortedAt, sort.isReversed) : rows;
  const headings = table.headings.map((heading, at) => {
    const onClick = () => {
      ARRANGEMENT.sorts.set(title, { heading, isReversed: at === sortedAt && !sort?.isReversed });
      select({});
    };
    const made = element(
      "th",
      CLASSES[table.aligns[at]],
      button(`${title}/${heading}`, "", onClick, heading),
    );
    const fallsAtFirst = rows.some((row) => row.values[at] !== null);
    if (at === sortedAt)
      made.ariaSort = fallsAtFirst !== sort?.isReversed ? "descending" : "ascending";
    return made;
  });
  const isLong = rows.length > FIRST_ROWS + 3;
  const shown = isLong && !ARRANGEMENT.opened.has(title) ? sorted.slice(0, FIRST_ROWS) : sorted;
  const body = element("tbody", "", ...shown.map((row) => rowElement(table, row, selection)));
  const head = element("thead", "", element("tr", "", ...headings));
  const scroll = keyed(
    `${title}/scroll`,
    element("div", "scroll", element("table", "", head, body)),
  );
  const card = element("div", "card", element("h3", "", title), ...notes, scroll);
  const more =
    shown.length < rows.length ? `Show all ${FORMATS.plain(rows.length)} rows` : "Show fewer";
  if (isLong) card.append(openButton(title, more));
  if (table.omitted > 0) {
    const left = `Up to ${FORMATS.plain(table.omitted)} lesser rows are left out of the page.`;
    card.append(note(`${left} Make it with --job, --from or --to for more.`));
  }
  return card;
}

/**
 * A button that puts `name` into `ARRANGEMENT.opened`, or takes it out.
 * @param {string} name
 * @param {string} text
 */
function openButton(name, text) {
  const toggle = () => {
    if (!ARRANGEMENT.opened.delete(name)) ARRANGEMENT.opened.add(name);
    select({});
  };
  return button(`${name}/more`, "more", toggle, text);
}

/**
 * The tables that were written into the page, each narrowed as far as it can be.
 * @param {string} section
 */
function writtenTables(section) {
  const selection = selected();
  const hidden = selection.job === undefined ? "for_one_job" : "for_all_jobs";
  const tables = PAGE.tables.filter((table) => table.section === section && table.shown !== hidden);
  return tables.flatMap((table) => {
    const rows = table.rows.filter((row) => belongs(row.tags, selection, table.follows));
    return rows.length > 0
      ? [tableElement({ ...table, rows }, ...unfollowedNote(table.follows))]
      : [];
  });
}

/**
 * A table that the page works out for the selection.
 * @param {string} title
 * @param {{heading: string, align: "left" | "right", cells: string[], values?: Values}[]} columns
 * @param {{tags: Tags, alarms: string[]}[]} rows
 * @returns {Table}
 */
function tableOf(title, columns, rows) {
  const filled = columns.filter(({ cells }) => cells.some(Boolean));
  return {
    title,
    headings: filled.map((it) => it.heading),
    aligns: filled.map((it) => it.align),
    rows: rows.map((row, at) => ({
      ...row,
      cells: filled.map((it) => it.cells[at]),
      values: filled.map((it) => it.values?.[at] ?? null),
    })),
    section: "",
    shown: "always",
    follows: [],
    omitted: 0,
  };
}

/**
 * @template T
 * @param {T[]} items
 * @param {Column<T>[]} columns
 */
function figureColumns(items, columns) {
  return columns.map(([heading, amount, format]) => {
    const values = items.map(amount);
    const cells = values.map((value) => (value === null ? "" : format(value)));
    return { heading, align: /** @type {const} */ ("right"), cells, values };
  });
}

/**
 * @template T
 * @param {T[]} items
 * @param {string} heading
 * @param {(item: T) => string | undefined} name
 */
function nameColumn(items, heading, name) {
  return {
    heading,
    align: /** @type {const} */ ("left"),
    cells: items.map((it) => name(it) ?? ""),
  };
}
