// Opens a page in headless Chromium as a reader would, and prints what it saw as JSON.
//
//   node inspect.js PAGE [SCREENSHOT_PREFIX]
//
// `tests/views/page.rs` judges the result. CHROMIUM names the browser, if it is not on PATH.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const [file, screenshots] = process.argv.slice(2);
const address = pathToFileURL(file).href;
const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? onPath.find((path) => existsSync(path)),
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
  ],
});
const page = await browser.newPage({ viewport: { width: 1280, height: 1000 } });
page.setDefaultTimeout(120_000);

/** @type {string[]} */
const faults = [];
page.on("console", (message) => faults.push(`console: ${message.text()}`));
page.on("pageerror", (error) => faults.push(`error: ${error.stack}`));
page.on("dialog", (dialog) => {
  faults.push(`dialog: ${dialog.message()}`);
  void dialog.dismiss();
});
page.on("request", (request) => {
  if (request.url() !== address) faults.push(`request: ${request.url()}`);
});

/** What is on the page, once its charts are drawn. */
async function look() {
  // The page hears of a new colour scheme only in its next frame, and then draws everything anew.
  await page.evaluate(() => new Promise(requestAnimationFrame));
  await page.waitForFunction(() =>
    [...document.querySelectorAll(".plot")].every((it) => it.querySelector("canvas")),
  );
  return page.evaluate(async () => {
    await new Promise(requestAnimationFrame);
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
    const charts = [...document.querySelectorAll(".chart")].map((chart) => {
      const pixels = pixelsOf(chart.querySelector("canvas"));
      let [coloured, digest] = [0, 0];
      for (let at = 0; at < pixels.length; at += 4) {
        // Axes and grids are grey.
        if (pixels[at + 3] > 99 && Math.abs(pixels[at] - pixels[at + 2]) > 40) coloured++;
        digest = (Math.imul(digest, 31) + pixels[at] + pixels[at + 3]) | 0;
      }
      const title = chart.querySelector("h3")?.firstChild?.textContent;
      return { title, curves: texts(chart, ".legend button"), coloured, digest };
    });
    const tables = [...document.querySelectorAll("table")].map((table) => ({
      section: table.closest("section")?.id,
      headings: texts(table, "th"),
      rows: [...table.querySelectorAll("tbody tr")].map((row) => texts(row, "td")),
    }));
    const foreign = document.querySelectorAll("body :is(script, img, iframe, svg)").length;
    const places = texts(document, "select[name='Charts of'] option");
    return {
      text: document.body.innerText,
      charts,
      tables,
      foreign,
      places,
      background: getComputedStyle(document.body).backgroundColor,
    };
  });
}

/** @param {string} name */
async function photograph(name) {
  if (screenshots) await page.screenshot({ path: `${screenshots}-${name}.png`, fullPage: true });
}

/** Drags over the heat map and undoes the zoom, then turns a curve off and on by the keyboard. */
async function explore() {
  const area = page.locator(".heat .area");
  await area.hover({ position: { x: 200, y: 50 } });
  const cursors = await page.locator("#time .cursor:visible").count();
  await page.mouse.down();
  await area.hover({ position: { x: 600, y: 50 } });
  await page.mouse.up();
  const zoomed = await look();
  await area.dblclick();
  const curve = page.locator("#time .legend button").first();
  await curve.press("Enter");
  const withoutCurve = await look();
  await curve.press("Enter");
  return { cursors, zoomed, withoutCurve, restored: await look() };
}

try {
  const opening = performance.now();
  await page.goto(address);
  const first = await look();
  const openMs = performance.now() - opening;
  await photograph("light");

  let [tooltip, sorted, narrowed, narrowMs] = /** @type {unknown[]} */ ([]);
  if (first.charts.length > 0) {
    await page.locator(".chart:not(.heat) .area").first().hover();
    tooltip = await page.locator(".tooltip").innerText();
  }
  const explored = (await page.locator(".heat .area").count()) ? await explore() : null;
  await page.emulateMedia({ colorScheme: "dark" });
  const dark = await look();
  await photograph("dark");
  await page.emulateMedia({ colorScheme: "light" });
  if (await page.locator("#jobs .job").count()) {
    await page.locator("#jobs th button", { hasText: "CALLS" }).click();
    sorted = await look();
    const clicking = performance.now();
    await page.locator("#jobs .job").first().click();
    narrowed = await look();
    narrowMs = performance.now() - clicking;
    await photograph("job");
  }
  console.log(
    JSON.stringify({ faults, first, dark, tooltip, explored, sorted, narrowed, openMs, narrowMs }),
  );
} finally {
  await browser.close();
}
