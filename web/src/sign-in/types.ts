/** One way to hold a token. It is kept for the tab, and no longer. */
export interface Identity {
  kind: "token" | "oidc";
  name?: string;
  /** Empty for one who is not signed in. */
  token: () => Promise<string>;
  signIn: (typed: string) => Promise<void>;
  signOut: () => Promise<void>;
  /** Why the sign-in that has just come back did not work. */
  failure?: Error;
}
