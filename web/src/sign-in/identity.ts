import { call, request } from "../api/client.js";
import type { SignOn } from "../api/types.js";
import type { Identity } from "./types.js";

const TOKEN_KEY = "harvester.token";

export async function openIdentity(): Promise<Identity> {
  const { oidc } = await call<SignOn>("GET", "/sign-on");
  if (oidc) return (await import("./oidc.js")).oidcIdentity(oidc);
  return {
    kind: "token",
    token: () => Promise.resolve(sessionStorage.getItem(TOKEN_KEY) ?? ""),
    async signIn(typed) {
      await request("/session", { headers: { authorization: `Bearer ${typed}` } });
      sessionStorage.setItem(TOKEN_KEY, typed);
    },
    signOut() {
      sessionStorage.removeItem(TOKEN_KEY);
      return Promise.resolve(location.assign("/"));
    },
  };
}

/** The browser may keep this page alive for Back, with its records and with what was typed into its forms. */
export function signOutForGood(identity: Identity): void {
  addEventListener("pageshow", () => location.reload());
  void identity.signOut();
}
