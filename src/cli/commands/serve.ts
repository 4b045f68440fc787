import { once } from "node:events";
import type { Logger } from "pino";
import { UsageError } from "../../lib/problem.js";
import { readServiceSettings, type ServiceSettings } from "../../schema/settings/service-settings.js";
import { generatedToken, Keyring } from "../../storage/keyring.js";
import { type Service, startActionService, startService } from "../../server/service.js";
import { prepareForWriting } from "../../storage/records.js";
import { withStore } from "../inputs.js";
import { openLog, stopSignal } from "../process.js";
import { say } from "../terminal.js";

export function serve(): Promise<void> {
  return runService((settings, log) => startService(settings, log, { serves: true }));
}

export function worker({ actions }: { actions?: string }): Promise<void> {
  const types = actions?.split(",").map((type) => type.trim());
  return runService((settings, log) =>
    types ? startActionService(settings, log, types) : startService(settings, log, { serves: false }),
  );
}

async function runService(start: (settings: ServiceSettings, log: Logger) => Promise<Service>): Promise<void> {
  const settings = readServiceSettings(process.env);
  const log = await openLog();
  const stop = stopSignal();
  const service = await start(settings, log);
  log.info({ url: service.url, health_url: service.healthUrl }, "service.started");
  if (service.url) say(`The console is at ${service.url}, and the API is described at ${service.url}/v1/docs`);
  if (service.url && !settings.oidc && !settings.apiToken) say("`harvester token` prints the bearer token.");
  if (!stop.aborted) await once(stop, "abort");
  log.info("service.draining");
  await service.drain();
  log.info("service.stopped");
}

export function token(): Promise<void> {
  const settings = readServiceSettings(process.env);
  if (settings.oidc) throw new UsageError("USAGE", "HARVESTER_OIDC_ISSUER is set", "Get a token from that issuer.");
  return withStore(async (store) => {
    await prepareForWriting(store);
    say(settings.apiToken ?? (await generatedToken(store, await Keyring.open(store, settings))));
  });
}
