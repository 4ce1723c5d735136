// Tables that sort, and the bars that compare servers.

const FIRST_ROWS = 12;

const CLASSES = { left: "name", right: "figure" };

/**
 * @param {Row} row
 * @param {number} at
 */
function sortValue(row, at) {
  return row.values[at] ?? -1;
}

/**
 * The greatest figure comes first, and names go by the alphabet.
 * @param {Table} table
 * @param {number} at
 * @returns {(one: Row, other: Row) => number}
 */
function rowOrder(table, at) {
  if (table.aligns[at] === "right" || table.rows[0].values[at] !== null) {
    return (one, other) => sortValue(other, at) - sortValue(one, at);
  }
  return (one, other) => one.cells[at].localeCompare(other.cells[at], "en", { numeric: true });
}

/**
 * @param {Table} table
 * @param {Row} row
 * @param {number} at
 */
function cellElement(table, row, at) {
  const [heading, value] = [table.headings[at], sortValue(row, at)];
  const made = element("td", CLASSES[table.aligns[at]], row.cells[at] || "-");
  if (heading === "ERRORS" && value > 0) made.classList.add("bad");
  if (heading === "SHARE" && value >= 0) {
    made.classList.add("share");
    made.style.setProperty("--share", `${100 * value}%`);
  }
  return made;
}

/**
 * @param {Table} table
 * @param {Row[]} rows those to show
 * @param {number | null} chosenJob
 * @param {(job: number | null) => void} chooseJob
 */
function tableElement(table, rows, chosenJob, chooseJob) {
  const body = element("tbody");
  const more = element("button", "more", `Show all ${rows.length} rows`);
  let [sorted, most] = [rows, rows.length > FIRST_ROWS + 3 ? FIRST_ROWS : Infinity];

  /** @param {Row} row */
  const line = (row) => {
    const { job, cells } = row;
    const made = element("tr", "", ...cells.map((_, at) => cellElement(table, row, at)));
    const name = made.children[table.headings.indexOf("JOB")];
    if (job !== null && name) {
      const button = element("button", "job", name.textContent ?? "");
      button.addEventListener("click", () => chooseJob(job === chosenJob ? null : job));
      name.replaceChildren(button);
      made.classList.toggle("chosen", job === chosenJob && table.shown === "always");
    }
    return made;
  };
  const fill = () => {
    body.replaceChildren(...sorted.slice(0, most).map(line));
    more.hidden = most >= rows.length;
  };
  const headings = table.headings.map((heading, at) => {
    const button = element("button", "", heading);
    const made = element("th", CLASSES[table.aligns[at]], button);
    button.addEventListener("click", () => {
      const sign = made.ariaSort === "descending" ? -1 : 1;
      for (const other of headings) other.ariaSort = null;
      made.ariaSort = sign > 0 ? "descending" : "ascending";
      sorted = [...rows].sort((a, b) => sign * rowOrder(table, at)(a, b));
      fill();
    });
    return made;
  });
  more.addEventListener("click", () => {
    most = Infinity;
    fill();
  });
  fill();

  const head = element("thead", "", element("tr", "", ...headings));
  const card = element("div", "card", element("h3", "", table.title));
  card.append(element("div", "scroll", element("table", "", head, body)), more);
  if (table.omitted > 0) {
    const left = `Up to ${FORMATS.plain(table.omitted)} lesser rows are left out of the page.`;
    card.append(element("p", "note", `${left} Make it with --job, --from or --to for more.`));
  }
  return card;
}

/**
 * A bar for each server, the slowest first.
 * @param {Table} table
 * @param {Row[]} rows
 * @param {string} heading of the figure
 * @param {string} title
 */
function barsElement(table, rows, heading, title) {
  const at = table.headings.indexOf(heading);
  const ranked = [...rows].sort(rowOrder(table, at));
  const bars = element("div", "bars");
  for (const row of ranked.slice(0, FIRST_ROWS)) {
    const { cells } = row;
    const bar = element("div", "bar");
    bar.style.width = `${(100 * sortValue(row, at)) / (sortValue(ranked[0], at) || 1)}%`;
    const name = element("span", "", cells[0] || "(unknown)");
    bars.append(name, element("div", "", bar), element("span", "figure", cells[at]));
  }
  return element("div", "card", element("h3", "", title), bars);
}
