const padded = (number: number): string => String(number).padStart(12, "0");

/** Keys that are kept in HDFS. */
export const ORIGINALS = "originals/";

/** Where everything of a pipeline lives in the store. */
export const keys = {
  uploads: (id: string): string => `upload/${id}/`,
  harvest: (id: string): string => `harvest/${id}/`,
  rejected: (id: string): string => `rejected/${id}/`,
  /** A feed's files are named by commit number, so that name order is commit order and no key comes twice. */
  feedFile: (id: string, commit: number, extension: string): string => keys.harvest(id) + padded(commit) + extension,
  feedRejects: (id: string, commit: number): string => `${keys.rejected(id)}${padded(commit)}.jsonl`,
  memory: (id: string, commit: number): string => `state/${id}/memory/${padded(commit)}.jsonl`,
  originals: (id: string): string => `${ORIGINALS}${id}/`,
  texts: (id: string, upload: string): string => `state/${id}/texts/${upload}/`,
  requests: (id: string): string => `state/${id}/requests/`,
  schedule: (id: string): string => `state/${id}/schedule.json`,
  token: (name: string): string => `state/.tokens/${name}.json`,
  staging: (id: string): string => `staging/${id}/`,
  staged: (id: string, claim: number, name: string): string => `staging/${id}/${padded(claim)}-${name}`,
  lease: (id: string, claim: number): string => keys.staged(id, claim, "lease"),
  entry: (id: string, number: number): string => `state/${id}/log/${padded(number)}.json`,
  checkpoint: (id: string): string => `state/${id}/checkpoint.json`,
  config: (id: string): string => `state/${id}/config.json`,
  receipt: (id: string, run: string): string => `state/${id}/receipts/${run}.json`,
  outbox: (id: string): string => `state/${id}/outbox/`,
  follower: (id: string, name: string): string => `state/${id}/followers/${name}.json`,
  probe: "state/.create-only.json",
};

export function claimOfStaged(id: string, key: string): number {
  return Number.parseInt(key.slice(keys.staging(id).length), 10);
}
