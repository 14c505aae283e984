// Uses the HTML report of a failing run in headless Chromium. `.ci/reports` makes the report and runs this.
import assert from "node:assert/strict";

import { launch } from "puppeteer-core";

const [report, picture] = process.argv.slice(2);
const browser = await launch({
  executablePath: "/usr/bin/chromium",
  args: ["--disable-background-networking", ...(process.getuid?.() === 0 ? ["--no-sandbox"] : [])],
});
try {
  const page = await browser.newPage();
  /** @type {string[]} */
  const problems = [];
  page.on("pageerror", (error) => problems.push(String(error)));
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  page.on("request", (request) => request.url().startsWith("http") && problems.push(request.url()));
  /** @param {"light" | "dark"} value */
  const background = async (value) => {
    await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value }]);
    return page.$eval("body", (body) => body.ownerDocument.defaultView?.getComputedStyle(body).backgroundColor);
  };
  const shownRules = () => page.$$eval(".card:not([hidden]) h3", (all) => all.map((heading) => heading.textContent));

  await page.setViewport({ width: 1100, height: 1000 });
  await page.goto(`file://${report}`);
  assert.equal(await page.$eval("h1", (heading) => heading.textContent), "Failed");
  assert.equal((await shownRules()).length, 3);
  assert.equal(await page.$eval(".card mark", (mark) => mark.textContent), "900042");
  assert.notEqual(await background("dark"), await background("light"));
  if (picture) await page.screenshot({ path: picture });

  await page.keyboard.type("/count_text");
  assert.deepEqual(await shownRules(), ["tools/structured-content-conforms"]);

  await page.setViewport({ width: 375, height: 700 });
  assert.ok(await page.$eval("html", (html) => html.scrollWidth <= 375), "the page is wider than a phone");
  assert.deepEqual(problems, []);
} finally {
  await browser.close();
}
