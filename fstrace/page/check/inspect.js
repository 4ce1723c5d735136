// Opens a page in a headless browser, takes a reader's steps, and prints what it saw as JSON.
//
//   node inspect.js chromium|firefox PAGE [STEP...]
//
// A step is a verb of `STEPS` and its words, separated by `|`, as in `drag|.heat .area|0.2|0.5`.
// `tests/views/page/` judges the result. The browser is looked for on PATH.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";
import { look } from "./look.js";

const [name, file, ...steps] = process.argv.slice(2);
const address = pathToFileURL(file).href;
const isFirefox = name === "firefox";
const programs = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((folder) => [join(folder, name), join(folder, `${name}-esr`)]);
const browser = await puppeteer.launch({
  browser: isFirefox ? "firefox" : "chrome",
  executablePath: programs.find((path) => existsSync(path)),
  args: isFirefox
    ? []
    : ["--no-sandbox", "--disable-gpu", "--disable-quic", "--disable-component-update"],
  // Firefox then reaches no network, whatever it would look up as it starts.
  extraPrefsFirefox: { "network.dns.disabled": true, "network.proxy.type": 0 },
  defaultViewport: { width: 1280, height: 1000 },
  timeout: 180_000,
});
const page = await browser.newPage();
page.setDefaultTimeout(120_000);

// Text on a canvas cannot be read back, so it is noted as it is drawn.
await page.evaluateOnNewDocument(() => {
  const draw = CanvasRenderingContext2D.prototype.fillText;
  /** @type {(this: CanvasRenderingContext2D, text: string, x: number, y: number) => void} */
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
    this.canvas.dataset.labels = `${this.canvas.dataset.labels ?? ""}${text}\n`;
    draw.call(this, text, x, y);
  };
});

/** @type {string[]} */
const faults = [];
page.on("console", (message) => faults.push(`console: ${message.text()}`));
// The page may never be drawn then, so there is no use in waiting.
page.on("pageerror", (error) => {
  throw error;
});
page.on("dialog", (dialog) => {
  faults.push(`dialog: ${dialog.message()}`);
  void dialog.dismiss();
});
page.on("request", (request) => {
  if (!/^(file|data):/.test(request.url())) faults.push(`request: ${request.url()}`);
});

/**
 * Points across an element, which is first brought into view.
 * @param {string} selector
 * @param {string[]} parts of its width
 */
async function pointsOn(selector, ...parts) {
  const box = await page.$eval(selector, (it) => {
    it.scrollIntoView({ block: "center" });
    const { x, y, width, height } = it.getBoundingClientRect();
    return { x, y, width, height };
  });
  return parts.map(
    (part) =>
      /** @type {const} */ ([
        Math.round(box.x + box.width * Number(part)),
        Math.round(box.y + box.height / 2),
      ]),
  );
}

/** @param {string} key such as `Enter` or `Shift+ArrowRight` */
async function press(key) {
  const keys = /** @type {import("puppeteer-core").KeyInput[]} */ (key.split("+"));
  for (const it of keys) await page.keyboard.down(it);
  for (const it of keys.reverse()) await page.keyboard.up(it);
}

/** @type {Record<string, (...words: string[]) => Promise<unknown>>} */
const STEPS = {
  click: (selector) => page.click(selector),
  choose: (menu, text) => page.select(`select[name="${menu}"]`, text),
  hover: async (selector, part) => page.mouse.move(...(await pointsOn(selector, part))[0]),
  tap: async (selector, part) => page.touchscreen.tap(...(await pointsOn(selector, part))[0]),
  async drag(selector, from, to) {
    const [start, end] = await pointsOn(selector, from, to);
    await page.mouse.move(...start);
    await page.mouse.down();
    await page.mouse.move(...end, { steps: 3 });
    await page.mouse.up();
  },
  async swipe(selector, from, to) {
    const [start, end] = await pointsOn(selector, from, to);
    await page.touchscreen.touchStart(...start);
    await page.touchscreen.touchMove(...end);
    await page.touchscreen.touchEnd();
  },
  async press(...keys) {
    for (const key of keys) await press(key);
  },
  /** Presses Tab until the focus is on an element. */
  async tab(selector) {
    for (let left = 300; left > 0 && !(await page.$(`${selector}:focus`)); left--)
      await press("Tab");
  },
  scroll: (selector) => pointsOn(selector),
  "scroll-right": (selector) => page.$eval(selector, (it) => it.scrollTo({ left: it.scrollWidth })),
  back: () =>
    page.evaluate(
      () => new Promise((done) => [addEventListener("popstate", () => done(null)), history.back()]),
    ),
  reload: () => page.reload(),
  width: (pixels) => page.setViewport({ width: Number(pixels), height: 800 }),
  dark: () => page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "dark" }]),
  /** Firefox cannot be asked to show a page as in print, so the print rules are made to hold. */
  "as-printed": () =>
    page.evaluate(() => {
      const rules = [...document.styleSheets[0].cssRules].filter(
        (it) => it instanceof CSSMediaRule,
      );
      for (const { media } of rules)
        media.mediaText = media.mediaText === "print" ? "all" : "not all";
    }),
  pdf: (path) => page.pdf({ path, format: "A4" }),
  photo: (path, part) => page.screenshot({ path, fullPage: part === undefined }),
};

/** @param {() => Promise<unknown>} step */
async function lookAfter(step) {
  const start = performance.now();
  await step();
  await page.waitForFunction(
    () => document.querySelector("main") && !document.querySelector(".plot:not(.drawn)"),
  );
  await page.evaluate(
    () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))),
  );
  const milliseconds = performance.now() - start;
  return { ...(await page.evaluate(look)), milliseconds };
}

try {
  const looks = [await lookAfter(() => page.goto(address))];
  for (const [verb, ...words] of steps.map((step) => step.split("|"))) {
    looks.push(await lookAfter(() => STEPS[verb](...words)));
  }
  console.log(JSON.stringify({ faults, looks }));
} finally {
  await browser.close();
}
