const padded = (number: number): string => String(number).padStart(12, "0");

/** Keys that are kept in HDFS. */
export const ORIGINALS = "originals/";

/** What the names of pushed uploads start with. */
export const PUSHED = "pushed-";
/** The whole name of a push, which is named by its job. */
export const PUSH = new RegExp(`^${PUSHED}[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`);

/** The ending of a kept file that is stored as numbered lines. */
export const NUMBERED = ".numbered";

/** What the service keeps. No pipeline's id starts with a dot. */
export const serviceKeys = {
  dataKey: "state/.service/key.json",
  token: "state/.service/token.json",
  pipelines: "state/.service/pipelines/",
  pipeline: (id: string): string => `${serviceKeys.pipelines}${id}.json`,
  schedules: "state/.service/schedules/",
  schedule: (id: string): string => `${serviceKeys.schedules}${id}.json`,
  firings: "state/.service/fired/",
  editLock: (id: string, number: number): string => `state/.service/edits/${id}.${number}.json`,
  fired: (id: string): string => `${serviceKeys.firings}${id}.json`,
  jobs: "state/.service/jobs/",
  job: (run: string): string => `${serviceKeys.jobs}${run}.json`,
  archive: (shard: string): string => `state/.service/archive/${shard}/`,
  archived: (shard: string, version: number): string => `${serviceKeys.archive(shard)}${padded(version)}.jsonl`,
  queue: "state/.service/queue/",
  deliveries: "state/.service/deliveries/",
  delivery: (digest: string): string => `${serviceKeys.deliveries}${digest}.json`,
  workers: "state/.service/workers/",
  worker: (name: string): string => `${serviceKeys.workers}${name}.json`,
};

/** A name under `serviceKeys.queue`: time, run id, pipeline, kind and priority, and perhaps a mark with a take's number. */
export const QUEUE_ENTRY = /^(\d+)\.([\w-]+)\.([\w-]+)\.(\w+)\.(\d)(?:\.(cancel|take-(\d+)))?$/;

/** Where everything of a pipeline lives in the store. */
export const keys = {
  uploads: (id: string): string => `upload/${id}/`,
  harvest: (id: string): string => `harvest/${id}/`,
  rejected: (id: string): string => `rejected/${id}/`,
  /** A stream's files are named by commit number, so that name order is commit order and no key is reused. */
  feedFile: (id: string, commit: number, extension: string, folders = ""): string =>
    keys.harvest(id) + folders + padded(commit) + extension,
  feedRejects: (id: string, commit: number, part = ""): string => `${keys.rejected(id)}${padded(commit)}${part}.jsonl`,
  sourceState: (id: string, commit: number): string => `state/${id}/memory/${padded(commit)}.jsonl`,
  originals: (id: string): string => `${ORIGINALS}${id}/`,
  state: (id: string): string => `state/${id}/`,
  allTexts: (id: string): string => `state/${id}/texts/`,
  texts: (id: string, upload: string): string => `${keys.allTexts(id)}${upload}/`,
  targets: (id: string): string => `state/${id}/targets/`,
  keptFiles: (id: string): string => `state/${id}/kept/`,
  kept: (id: string, commit: number, sha256: string): string => `${keys.keptFiles(id)}${padded(commit)}-${sha256}`,
  erasures: (id: string): string => `state/${id}/erasures/`,
  erasureListName: (claim: number, commit: number): string => `${padded(claim)}-${padded(commit)}`,
  erasureList: (id: string, name: string): string => `${keys.erasures(id)}${name}.json`,
  labels: (id: string): string => `state/${id}/labels/`,
  labelShard: (id: string, shard: string): string => `${keys.labels(id)}${shard}/`,
  labelVersion: (id: string, shard: string, version: number): string =>
    `${keys.labelShard(id, shard)}${padded(version)}.json`,
  tasks: (id: string): string => `state/${id}/tasks/`,
  plans: (id: string): string => `state/${id}/workflows/`,
  plan: (id: string, digest: string): string => `state/${id}/workflows/${digest}.json`,
  redacts: (id: string): string => `state/${id}/redacts.json`,
  auditKey: (id: string): string => `state/${id}/audit-key.json`,
  auditedConfig: (id: string): string => `state/${id}/audited-config.json`,
  /** Audit entries wait here until they are moved into MongoDB. */
  auditInbox: "state/.audit/",
  shelf: (kind: string): string => `state/.${kind}s/`,
  shelved: (kind: string, name: string, version: number): string =>
    `${keys.shelf(kind)}${name}/${padded(version)}.json`,
  requests: (id: string): string => `state/${id}/requests/`,
  schedule: (id: string): string => `state/${id}/schedule.json`,
  enrichHealth: (id: string): string => `state/${id}/enrich-health.json`,
  exports: (id: string): string => `state/${id}/exports/`,
  export: (id: string, digest: string, lapsesAt: number): string => `${keys.exports(id)}${digest}.${lapsesAt}.json`,
  token: (name: string): string => `state/.tokens/${name}.json`,
  tokenUsers: "state/.token-users/",
  tokenUser: (name: string, id: string): string => `${keys.tokenUsers}${name}.${id}`,
  staging: (id: string): string => `staging/${id}/`,
  staged: (id: string, claim: number, name: string): string => `staging/${id}/${padded(claim)}-${name}`,
  lease: (id: string, claim: number): string => keys.staged(id, claim, "lease"),
  log: (id: string): string => `state/${id}/log/`,
  entry: (id: string, number: number): string => `${keys.log(id)}${padded(number)}.json`,
  checkpoint: (id: string): string => `state/${id}/checkpoint.json`,
  pages: (id: string): string => `state/${id}/index/`,
  page: (id: string, name: string): string => `${keys.pages(id)}${name}.json`,
  summaries: "state/.summaries/",
  summary: (id: string): string => `${keys.summaries}${id}.json`,
  /** It lies beside the summaries, so that their listing shows it. */
  unclaimedFailure: (id: string): string => `${keys.summaries}${id}.failure`,
  staleness: (id: string): string => `state/${id}/stale.json`,
  askings: "state/.asking/",
  asking: (id: string, run: string): string => `${keys.askings}${id}.${run}.json`,
  standby: (id: string, run: string): string => `state/${id}/standby/${run}.json`,
  config: (id: string): string => `state/${id}/config.json`,
  receipts: (id: string): string => `state/${id}/receipts/`,
  receipt: (id: string, run: string): string => `state/${id}/receipts/${run}.json`,
  history: (id: string): string => `state/${id}/history/`,
  receiptBundles: (id: string): string => `state/${id}/receipt-bundles/`,
  multiparts: (id: string): string => `state/${id}/multipart/`,
  multipart: (id: string, upload: string): string => `${keys.multiparts(id)}${upload}.json`,
  outbox: (id: string): string => `state/${id}/outbox/`,
  followers: (id: string): string => `state/${id}/followers/`,
  follower: (id: string, name: string): string => `${keys.followers(id)}${name}.json`,
  probe: "state/.create-only.json",
  race: (name: string): string => `staging/.probe/${name}`,
};

/** A stream's key starts with the number of the commit that first stored its records. */
export function commitOfStreamKey(key: string): number {
  return Number.parseInt(key.slice(key.lastIndexOf("/") + 1), 10);
}

/** A key that is named by a commit's number, with another commit's. */
export function withCommit(key: string, commit: number): string {
  return key.replace(/(?<=\/)\d+(?=[^/]*$)/, padded(commit));
}

export function claimOfStaged(id: string, key: string): number {
  return Number.parseInt(key.slice(keys.staging(id).length), 10);
}
