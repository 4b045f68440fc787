import { openConsole } from "../support/browser.js";
import { serviceWorld } from "../support/service.js";

/** A server of its own and a browser on it, with shorthands for the editor's config and a run's page. */
export async function consoleWorld(kind = "folder", env = {}, options = {}) {
  const world = await serviceWorld(kind, env);
  const browser = await openConsole(world.url, options);
  const config = async () => JSON.parse(await browser.field("Config as JSON").inputValue());
  const ends = (state) => browser.page.locator(".page-head").getByText(state, { exact: true }).waitFor();
  const receipt = () => browser.page.locator(".figures dd").allTextContents();
  return { ...world, ...browser, config, ends, receipt };
}
