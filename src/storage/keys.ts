const padded = (number: number): string => String(number).padStart(12, "0");

/** Where everything of a pipeline lives in the store. */
export const keys = {
  uploads: (id: string): string => `upload/${id}/`,
  harvest: (id: string): string => `harvest/${id}/`,
  rejected: (id: string): string => `rejected/${id}/`,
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
