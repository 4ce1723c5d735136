// Tables that sort, and the bars that compare servers.

const FIRST_ROWS = 12;

/** @param {Cell} cell */
function textOf(cell) {
  return typeof cell === "string" ? cell : cell[0];
}

/** @param {Cell} cell */
function amountOf(cell) {
  return typeof cell === "string" ? -1 : (cell[1] ?? -1);
}

/**
 * The greatest figure comes first, and names go by the alphabet.
 * @param {Cell} one
 * @param {Cell} other
 * @param {string} heading
 */
function compareCells(one, other, heading) {
  if (typeof one !== "string") return amountOf(other) - amountOf(one);
  const order = one.localeCompare(textOf(other), "en", { numeric: true });
  return heading === "ERRORS" ? -order : order;
}

/**
 * @param {Cell} cell
 * @param {string} heading
 */
function cellElement(cell, heading) {
  const made = element("td", typeof cell === "string" ? "name" : "figure", textOf(cell) || "-");
  if (heading === "ERRORS" && cell !== "0") made.classList.add("bad");
  if (heading === "SHARE" && amountOf(cell) >= 0) {
    made.classList.add("share");
    made.style.setProperty("--share", `${amountOf(cell)}%`);
  }
  return made;
}

/**
 * @param {Table} table
 * @param {Table["rows"]} rows those to show
 * @param {number | null} chosenJob
 * @param {(job: number | null) => void} chooseJob
 */
function tableElement(table, rows, chosenJob, chooseJob) {
  const body = element("tbody");
  const more = element("button", "more", `Show all ${rows.length} rows`);
  let [sorted, most] = [rows, rows.length > FIRST_ROWS + 3 ? FIRST_ROWS : Infinity];

  /** @param {Table["rows"][0]} row */
  const line = ({ job, cells }) => {
    const made = element(
      "tr",
      "",
      ...cells.map((cell, at) => cellElement(cell, table.headings[at])),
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
      sorted = [...rows].sort((a, b) => sign * compareCells(a.cells[at], b.cells[at], heading));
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
 * @param {Table["rows"]} rows
 * @param {string} heading of the figure
 * @param {string} title
 */
function barsElement(table, rows, heading, title) {
  const at = table.headings.indexOf(heading);
  const ranked = rows.map((row) => row.cells).sort((a, b) => amountOf(b[at]) - amountOf(a[at]));
  const bars = element("div", "bars");
  for (const cells of ranked.slice(0, FIRST_ROWS)) {
    const bar = element("div", "bar");
    bar.style.width = `${(100 * amountOf(cells[at])) / (amountOf(ranked[0][at]) || 1)}%`;
    const name = element("span", "", textOf(cells[0]) || "(unknown)");
    bars.append(name, element("div", "", bar), element("span", "figure", textOf(cells[at])));
  }
  return element("div", "card", element("h3", "", title), bars);
}
