export const DAY = { name: "day", path: "ts", by: "day" };
export const SITE = { name: "site", path: "site" };
export const NONE = "__HIVE_DEFAULT_PARTITION__";
export const by = (levels, more = {}, source = {}) => ({
  source: { format: "json", ...source },
  ...more,
  output: { format: "jsonl", partition_by: levels, ...more.output },
});

/** The ids of the stored records, by partition. */
export async function idsByFolder(world) {
  const ids = {};
  for (const [name, text] of Object.entries(await world.harvest()))
    for (const [, id] of text.matchAll(/^\{"id":(\d+)/gm))
      (ids[name.slice(0, name.lastIndexOf("/"))] ??= []).push(Number(id));
  return ids;
}
