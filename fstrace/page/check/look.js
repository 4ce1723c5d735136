// What is on the page. The function runs in the browser, and so can use nothing outside itself.

export function look() {
  /** @type {(within: ParentNode, selector: string) => string[]} */
  const texts = (within, selector) =>
    [...within.querySelectorAll(selector)].map((it) => it.textContent ?? "");
  /** @param {HTMLCanvasElement | null} canvas */
  const pixelsOf = (canvas) => {
    if (!canvas) return [];
    // Chromium warns on the console when one canvas is read often, so a copy is read.
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy?.drawImage(canvas, 0, 0);
    return copy?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
  };
  /** @param {Element | null | undefined} element */
  const boxOf = (element) => {
    const { left = 0, right = 0, top = 0, bottom = 0 } = element?.getBoundingClientRect() ?? {};
    return { left, right, top, bottom };
  };
  const charts = [...document.querySelectorAll(".chart")].map((chart) => {
    const pixels = pixelsOf(chart.querySelector("canvas"));
    let [coloured, red, digest] = [0, 0, 0];
    for (let at = 0; at < pixels.length; at += 4) {
      // Axes and grids are grey.
      if (pixels[at + 3] > 99 && Math.abs(pixels[at] - pixels[at + 2]) > 40) coloured++;
      if (pixels[at + 3] > 99 && pixels[at] > 150 && pixels[at + 1] < 60) red++;
      digest = (Math.imul(digest, 31) + pixels[at] + pixels[at + 3]) | 0;
    }
    const [title] = texts(chart, "h3");
    const box = boxOf(chart.querySelector("canvas"));
    const labels = chart.querySelector("canvas")?.dataset.labels?.split("\n") ?? [];
    return { title, labels, curves: texts(chart, ".legend button"), coloured, red, digest, box };
  });
  const tables = [...document.querySelectorAll("table")].map((table) => ({
    title: texts(table.closest(".card") ?? table, "h3")[0],
    notes: texts(table.closest(".card") ?? table, ".note").join(" "),
    headings: texts(table, "th"),
    rows: [...table.querySelectorAll("tbody tr")].map((row) => texts(row, "td")),
    alarms: texts(table, ".bad"),
    box: boxOf(table),
    first_cell: boxOf(table.querySelector("td")),
  }));
  const tooltip = document.querySelector(".tooltip:not([hidden])");
  const focused = document.activeElement;
  return {
    text: document.body.innerText,
    address: Object.fromEntries(new URLSearchParams(location.hash.slice(1))),
    tiles: Object.fromEntries(
      [...document.querySelectorAll(".tiles .card")].map((it) => texts(it, "span, b")),
    ),
    charts,
    tables,
    tooltip: tooltip && { text: texts(tooltip, ":scope > *").join(" "), box: boxOf(tooltip) },
    cursors: [...document.querySelectorAll("#time .cursor:not([hidden])")].length,
    focus: {
      key: focused instanceof HTMLElement ? focused.dataset.key : null,
      box: boxOf(focused),
    },
    sections: Object.fromEntries(
      [...document.querySelectorAll("section")].map((it) => [it.id, boxOf(it)]),
    ),
    menu: boxOf(document.querySelector("nav")),
    width: document.documentElement.clientWidth,
    scroll_width: document.documentElement.scrollWidth,
    foreign: document.querySelectorAll("body :is(script, img, iframe, svg)").length,
    places: texts(document, "select[name='Charts of'] option"),
    background: getComputedStyle(document.body).backgroundColor,
  };
}
