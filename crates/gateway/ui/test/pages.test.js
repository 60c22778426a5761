// A user's day, in a browser, against a real `downpour server` and a real `downpour demo`.

import assert from "node:assert/strict";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import test, { after } from "node:test";

import { assertAccessible, given, launch, newPage } from "./browser.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const SCRIPT = `CREATE INPUT STREAM orders (city STRING, price DECIMAL(30, 2))
  SOURCE FileInput PROPERTIES (path = "\${input}", follow = "true");
CREATE VIEW by_city AS SELECT city, sum(price) AS sales FROM orders GROUP BY city;
SUBMIT APPLICATION shop;`;

const browser = await launch();
after(() => browser.close());

test("a job's life in a cluster", async (context) => {
  const [url, input] = [given("SERVER_URL"), given("INPUT_FILE")];
  const { page, faults } = await newPage(browser, url, { locale: "en-US" });
  const dialog = page.getByRole("dialog");
  /** @type {(role: Parameters<typeof page.getByRole>[0], name: string, within?: Pick<typeof page, "getByRole">) => typeof dialog} */
  const find = (role, name, within = page) => within.getByRole(role, { name, exact: true });
  const tab = (/** @type {string} */ name) =>
    find("navigation", "Parts of the job").getByRole("link", { name }).click();
  const verdict = (/** @type {string} */ text) => find("region", "Health").getByText(text, { exact: true }).waitFor();
  const confirm = async (/** @type {string} */ verb) => {
    await find("button", verb, dialog).click();
    await dialog.waitFor({ state: "detached" });
  };
  /** Each step needs those before it, so the first failure ends the test, with what the page showed. */
  const step = (/** @type {string} */ name, /** @type {() => Promise<unknown>} */ act) =>
    act().then(
      () => assert.deepEqual(faults, [], name),
      async (cause) => {
        throw new Error(`cannot ${name}: ${cause}\n${faults.join("\n")}\n${await page.locator("body").innerText()}`, {
          cause,
        });
      },
    );

  writeFileSync(input, `Oslo,12345678901234567890.10\nOslo,${MARKUP}\n`);
  const shop = setInterval(() => appendFileSync(input, `${MARKUP},1.00\n`.repeat(5)), 50);
  context.after(() => clearInterval(shop));
  context.after(() => page.close());

  await step("log in", async () => {
    await page.goto(url);
    await page.getByText("No job is running").waitFor();
    await find("button", "Log in").click();
    await dialog.getByLabel("Token").fill("wrong");
    await page.keyboard.press("Enter");
    await dialog.getByRole("alert").waitFor();
    await dialog.getByLabel("Token").fill(given("SERVER_TOKEN"));
    await confirm("Log in");
  });

  await step("explain and submit", async () => {
    await find("link", "New job").click();
    await find("button", "Explain").click();
    await find("region", "Plan").getByText("view by_sensor").waitFor();
    const script = find("textbox", "Script");
    await script.fill(SCRIPT.replace("sum(price)", "sum(prise)"));
    await page.getByLabel("input =").fill(input);
    await script.press("Control+Enter");
    await page.getByRole("alert").getByText('did you mean "price"').waitFor();
    const selected = (/** @type {HTMLTextAreaElement} */ area) =>
      area.value.slice(area.selectionStart, area.selectionEnd);
    assert.equal(await script.evaluate(selected), "prise");
    await script.fill(SCRIPT);
    await find("button", "Submit…").click();
    await confirm("Submit");
    await find("heading", "shop").waitFor();
  });

  await step("watch rows flow, by keyboard", async () => {
    const source = find("region", "Graph").getByRole("button", { name: /^orders [1-9].*\/s/ });
    await source.press("Enter");
    await find("cell", MARKUP, find("group", "Sample")).first().waitFor();
    await find("region", "Throughput")
      .locator("strong")
      .getByText(/^[1-9].*\/s$/)
      .waitFor();
    await assertAccessible(page);
    await page.keyboard.press("Escape");
    await page.getByRole("complementary").waitFor({ state: "detached" });
    assert.equal(await page.locator(":focus").getAttribute("title"), "orders");
  });

  const oslo = async (/** @type {string} */ sales) => {
    await tab("Views");
    await find("cell", sales).waitFor();
  };
  await step("query", async () => {
    await oslo("12345678901234567890.10");
    await find("cell", MARKUP).waitFor();
    await find("textbox", "Query").fill("SELECT count(*) AS cities FROM by_city");
    await find("button", "Run").click();
    await find("columnheader", "cities").waitFor();
    await find("cell", "2").waitFor();
  });

  await step("read, export and feed back a dead letter with HTML", async () => {
    await tab("Dead letters");
    await find("cell", `Oslo,${MARKUP}`).waitFor();
    assert.equal(await page.locator("main img").count(), 0);
    const [download] = await Promise.all([page.waitForEvent("download"), find("link", "JSON").click()]);
    assert.equal(JSON.parse(readFileSync(await download.path(), "utf8")).record, `Oslo,${MARKUP}`);
    await find("combobox", "Kind").selectOption("late");
    await page.getByText("No dead letter matches.").waitFor();
    await find("combobox", "Kind").selectOption("bad");
    await find("button", "Open").click();
    await dialog.getByRole("textbox", { name: "Record" }).fill("Oslo,0.05");
    await confirm("Feed back");
    await find("cell", "Fed back").waitFor();
    await oslo("12345678901234567890.15");
  });

  await step("pause and resume", async () => {
    await find("button", "Pause").click();
    await confirm("Pause");
    await verdict("Paused");
    await find("button", "Resume").click();
    await confirm("Resume");
    await find("button", "Pause").waitFor();
  });

  await step("rebalance", async () => {
    await tab("Workers");
    await find("button", "Rebalance").click();
    await dialog.getByLabel("Workers").fill("2");
    await confirm("Rebalance");
    await find("cell", "Running").nth(1).waitFor();
    await oslo("12345678901234567890.15");
  });

  await step("add a view to the running job", async () => {
    await find("link", "Edit").click();
    await find("link", "Edit shop").waitFor();
    const script = find("textbox", "Script");
    assert.equal(await script.inputValue(), SCRIPT);
    await script.fill(SCRIPT.replace("SUBMIT", "CREATE VIEW total AS SELECT count(*) AS n FROM orders;\nSUBMIT"));
    await find("button", "Upgrade…").click();
    await dialog.getByText("Starts empty").waitFor();
    await confirm("Upgrade");
    await oslo("12345678901234567890.15");
    await find("link", "total").waitFor();
  });

  await step("see checkpoints, logs, the cluster and the audit log", async () => {
    await tab("Checkpoints");
    await find("cell", "Durable").first().waitFor();
    await find("button", "Take a savepoint").click();
    await dialog.getByLabel("Name").fill("before");
    await confirm("Save");
    await find("cell", "before").waitFor();
    await tab("Errors and logs");
    await find("region", "Log").getByText("worker 0").waitFor();
    await find("link", "Cluster").click();
    await find("cell", "Leader").waitFor();
    await find("link", "Access").click();
    await find("cell", "POST /api/jobs/shop/rebalance").waitFor();
  });

  await step("make and revoke a token", async () => {
    await find("button", "New token").click();
    await dialog.getByLabel("Name").fill("ann");
    await confirm("Create");
    const headers = { Authorization: `Bearer ${await page.locator(".secret").innerText()}` };
    const whoami = async () => (await page.request.get(`${url}/api/whoami`, { headers })).json();
    assert.deepEqual(await whoami(), { name: "ann", role: "read" });
    const row = find("group", "Tokens").getByRole("row", { name: /^ann / });
    await row.getByRole("button").click();
    await confirm("Revoke");
    await row.waitFor({ state: "detached" });
  });

  await step("kill, but only when confirmed", async () => {
    await find("link", "Jobs").click();
    await find("link", "shop").click();
    /** @type {string[]} */
    const kills = [];
    page.on("request", (request) => request.url().endsWith("/kill") && kills.push(request.method()));
    // Cancel has the focus, so a second Enter does no harm.
    await find("button", "Kill").click();
    await dialog.waitFor();
    await page.keyboard.press("Enter");
    await dialog.waitFor({ state: "detached" });
    assert.deepEqual(kills, []);
    await find("button", "Kill").click();
    await confirm("Kill");
    await page.getByText("No job is running").waitFor();
    assert.deepEqual(kills, ["POST"]);
  });
});

test("the demo opens on live sales by city, follows the browser's language and theme, and rests while hidden", async () => {
  const url = given("DEMO_URL");
  const { page, faults } = await newPage(browser, url, { locale: "zh-CN", colorScheme: "dark" });
  await page.clock.install();
  await page.goto(url);
  const hangzhou = page
    .getByRole("region", { name: "各 city 的 sales" })
    .getByRole("listitem")
    .filter({ hasText: "杭州" });
  await hangzhou
    .filter({ hasNotText: await hangzhou.first().locator(".number").innerText() })
    .first()
    .waitFor();
  assert.equal(await page.locator("html").getAttribute("data-theme"), "dark");
  assert.ok(await page.getByRole("button", { name: "终止" }).isDisabled());
  await assertAccessible(page);

  await page.getByRole("button", { name: "English" }).click();
  await page.getByRole("button", { name: "Light theme" }).click();
  await page.reload();
  await page.getByRole("heading", { name: "sales by city" }).waitFor();
  assert.equal(await page.locator("html").getAttribute("data-theme"), "light");

  const asked = await page.evaluateHandle(() => {
    const [asked, ask] = [/** @type {string[]} */ ([]), window.fetch];
    window.fetch = (url, options) => {
      asked.push(String(url));
      return ask(url, options);
    };
    Object.defineProperty(document, "hidden", { value: true, configurable: true });
    return asked;
  });
  await page.clock.fastForward(20_000);
  assert.deepEqual(await asked.jsonValue(), []);
  const askedAgain = page.waitForRequest(/\/query$/);
  await page.evaluate(
    () => Reflect.deleteProperty(document, "hidden") && document.dispatchEvent(new Event("visibilitychange")),
  );
  await askedAgain;
  assert.deepEqual(faults, []);

  await page.context().setOffline(true);
  await page.getByRole("alert").getByText("What you see is out of date").waitFor();
});
