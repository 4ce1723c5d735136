// Tables that sort, and the bars that compare servers.

/**
 * `values` holds each cell's amount before it was rounded, or null for a name or an empty cell.
 * @typedef {Table["rows"][0] & { values?: (number | null)[] }} Row
 */

const FIRST_ROWS = 12;

/** @param {Cell} cell */
function textOf(cell) {
  return typeof cell === "string" ? cell : cell[0];
}

/**
 * @param {Row} row
 * @param {number} at
 */
function sortValue(row, at) {
  return row.values?.[at] ?? -1;
}

/**
 * The greatest figure comes first, and names go by the alphabet.
 * @param {Row} one
 * @param {Row} other
 * @param {number} at
 */
function compareRows(one, other, at) {
  const name = one.cells[at];
  if (typeof name !== "string" || sortValue(one, at) >= 0) {
    return sortValue(other, at) - sortValue(one, at);
  }
  return name.localeCompare(textOf(other.cells[at]), "en", { numeric: true });
}

/**
 * @param {Cell} cell
 * @param {number} value
 * @param {string} heading
 */
function cellElement(cell, value, heading) {
  const made = element("td", typeof cell === "string" ? "name" : "figure", textOf(cell) || "-");
  if (heading === "ERRORS" && value > 0) made.classList.add("bad");
  if (heading === "SHARE" && typeof cell !== "string" && cell[1] !== null) {
    made.classList.add("share");
    made.style.setProperty("--share", `${cell[1]}%`);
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
    const made = element(
      "tr",
      "",
      ...cells.map((cell, at) => cellElement(cell, sortValue(row, at), table.headings[at])),
    );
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
    const made = element("th", typeof rows[0].cells[at] === "string" ? "name" : "figure", button);
    button.addEventListener("click", () => {
      const sign = made.ariaSort === "descending" ? -1 : 1;
      for (const other of headings) other.ariaSort = null;
      made.ariaSort = sign > 0 ? "descending" : "ascending";
      sorted = [...rows].sort((a, b) => sign * compareRows(a, b, at));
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
  const ranked = [...rows].sort((a, b) => compareRows(a, b, at));
  const bars = element("div", "bars");
  for (const row of ranked.slice(0, FIRST_ROWS)) {
    const { cells } = row;
    const bar = element("div", "bar");
    bar.style.width = `${(100 * sortValue(row, at)) / (sortValue(ranked[0], at) || 1)}%`;
    const name = element("span", "", textOf(cells[0]) || "(unknown)");
    bars.append(name, element("div", "", bar), element("span", "figure", textOf(cells[at])));
  }
  return element("div", "card", element("h3", "", title), bars);
}
