import { readFile } from "node:fs/promises";
import { HarvesterError, codeOf } from "../schema/problem.js";
import type { Settings } from "../schema/settings.js";
import { fillTemplate, placeholdersIn, stringsIn } from "../schema/template.js";

/** Hiding anything shorter would garble messages. */
const SHORTEST = 4;
/** Tokens are renewed for months, and the old ones have lapsed. */
const TOKENS_KEPT = 20;

export interface TlsKeys {
  ca?: string;
  cert?: string;
  key?: string;
}

/** Reads a config's secrets, and keeps them out of whatever is said about a call. */
export class Secrets {
  private readonly lasting = new Set<string>();
  private readonly concealed = new Set<string>();
  private tokens: string[] = [];

  constructor(private readonly settings: Pick<Settings, "secret">) {}

  named(name: string): string {
    const value = this.settings.secret(name);
    // Messages show an address without its query, which would no longer match the whole.
    if (value && /^https?:/i.test(value) && URL.canParse(value)) this.hide(new URL(value).pathname);
    if (value) return this.hide(value);
    const message = `The config uses \${secret:${name}}, and HARVESTER_SECRET_${name} is not set`;
    throw new HarvesterError("SECRET_MISSING", message, "Set that variable in Harvester's environment.");
  }

  /** Fails now, not at first use, for a secret that is not set. */
  require(keys: unknown): void {
    for (const [text] of stringsIn(keys)) {
      for (const { name, argument } of placeholdersIn(text)) if (name === "secret") this.named(argument!);
    }
  }

  /** For text that holds no other placeholder. */
  fill(template: string): string {
    return fillTemplate(template, ({ argument }) => this.named(argument!));
  }

  hide(value: string): string {
    if (value.length >= SHORTEST) this.lasting.add(value);
    return value;
  }

  hideToken(token: string): string {
    if (token.length >= SHORTEST) this.tokens = [token, ...this.tokens.slice(0, TOKENS_KEPT)];
    return token;
  }

  /** For a value that only may be a credential. It is kept out of messages, and out of no request. */
  conceal(value: string): void {
    if (value.length >= 2 * SHORTEST) this.concealed.add(value);
  }

  isIn(text: string): boolean {
    return [...this.lasting, ...this.tokens].flatMap(spellingsOf).some((secret) => text.includes(secret));
  }

  redact(text: string): string {
    return [...this.lasting, ...this.tokens, ...this.concealed]
      .flatMap(spellingsOf)
      .sort((a, b) => b.length - a.length)
      .reduce((rest, secret) => rest.replaceAll(secret, "[hidden]"), text);
  }

  async tls(keys: TlsKeys = {}): Promise<TlsKeys> {
    const options: TlsKeys = {};
    for (const name of ["ca", "cert", "key"] as const)
      if (keys[name]) options[name] = await this.pem(keys[name], `The TLS ${name}`);
    return options;
  }

  /** A key or certificate that is given as text, or as a file's path. */
  async pem(template: string, what: string): Promise<string> {
    const value = this.fill(template);
    if (value.includes("-----BEGIN")) return value;
    return readFile(value, "utf8").catch((error: unknown) => {
      const message = `${what} is neither PEM text nor a file that can be read (${codeOf(error)})`;
      throw new HarvesterError("KEY_FILE_UNREADABLE", message, "A relative path starts at the working folder.");
    });
  }
}

function spellingsOf(secret: string): string[] {
  return [
    secret,
    encodeURIComponent(Buffer.from(secret).toString()),
    new URLSearchParams({ "": secret }).toString().slice(1),
    JSON.stringify(secret).slice(1, -1),
    // As in a host's name.
    secret.toLowerCase(),
  ];
}
