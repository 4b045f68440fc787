import { HttpSession } from "../../clients/session/http-session.js";
import { fileCallOf, type UrlSource } from "../../schema/sources/url.js";
import { ExportVault } from "../../storage/export-vault.js";
import type { HandlerContext } from "../handler.js";
import { type Item, Polls } from "../remote-files.js";
import { Downloads, fileNameOf } from "./downloads.js";

/** Yields the file at the URL whenever it is new or changed. */
export async function* urlFiles(context: HandlerContext): AsyncGenerator<Item> {
  const { config, stored } = context;
  const source = config.source as UrlSource;
  const name = fileNameOf(source);
  const polls = new Polls(context);
  const httpSession = await HttpSession.ofCall(fileCallOf(source), config.id, context);
  const exportVault = context.isReadOnly ? undefined : new ExportVault(context.store, config.id, context.clock);
  const downloads = new Downloads(source, httpSession, context.notify, exportVault);

  async function* poll(): AsyncGenerator<Item> {
    const earlier = stored.get(name);
    for await (const file of downloads.fetch({ earlier, isDue: (version) => polls.isDue(name, version) }))
      yield* polls.offer(file);
    yield polls.end();
  }

  try {
    yield* polls.run(source, poll);
  } finally {
    httpSession.close();
  }
}
