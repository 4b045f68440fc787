import { readFile } from "node:fs/promises";
import { unescape } from "node:querystring";
import { codeOf, HarvesterError } from "../lib/problem.js";
import { SECRET_NAME } from "../schema/config/http-call.js";
import { fillTemplate, placeholdersIn, stringsIn } from "../schema/config/template.js";
import type { Settings } from "../schema/settings/settings.js";
import { HIDDEN, isDistinctive, patternOf, plainSpellingsOf, reachOf, type TextChange } from "./secret-spellings.js";

/** Hiding anything shorter would garble messages. */
const SHORTEST = 4;
/** A truncated line must end in at least this many of a secret's first characters to be redacted. */
const SHORTEST_START = 8;
/** A run may renew tokens for months. Only the latest are hidden, since older ones have expired. */
const TOKENS_KEPT = 20;
/** Likewise for the parts of exports' links. This covers all exports that can be under way at once. */
const LINK_PARTS_KEPT = 1000;
/** A shorter segment or parameter of a link is taken for a name, and not for a signature. */
const SHORTEST_SIGNATURE = 16;

export const SECRET_IN_DATA = {
  code: "SECRET_IN_DATA",
  message: `The API repeats a secret in its data. It is stored as ${HIDDEN}.`,
};

export interface TlsKeys {
  ca?: string;
  cert?: string;
  key?: string;
}

/** Resolves a config's secrets, and redacts them from messages and from the data in replies. */
export class Secrets {
  private readonly lasting = new Set<string>();
  private readonly concealed = new Set<string>();
  private readonly keptFromData = new Set<string>();
  private readonly patterns = new Map<string, RegExp>();
  private readonly linkParts = new Set<string>();
  private tokens: string[] = [];

  constructor(private readonly settings: Pick<Settings, "secret" | "trust">) {}

  named(name: string): string {
    const value = this.settings.secret(name);
    if (!value) {
      const message = `The config uses \${secret:${name}}, and HARVESTER_SECRET_${name} is not set`;
      throw new HarvesterError("SECRET_MISSING", message, "Set that variable in Harvester's environment.");
    }
    // Messages show a URL without its query, which would not match the whole secret. So hide the path separately.
    if (/^https?:/i.test(value) && URL.canParse(value)) this.hide(new URL(value).pathname);
    if (this.isTenant) this.hideFromTenant(value);
    return this.hide(value);
  }

  /** Fails now, not at first use, for a secret that is not set. */
  require(keys: unknown): void {
    for (const [text, at] of stringsIn(keys)) {
      for (const { name, argument } of placeholdersIn(text)) {
        if (name !== "secret") continue;
        const value = this.named(argument!);
        // Only credentials are redacted from data. Another secret may be a user or account name that records rightly
        // hold.
        const names = [argument!, at.at(-1) ?? "", parameterOf(text, argument!)];
        if (names.some(isCredentialName) && !/^https?:/i.test(value)) this.hideCredential(value);
      }
    }
  }

  /** Fills in the secrets of a template that has no other kind of placeholder. */
  fill(template: string): string {
    return fillTemplate(template, ({ argument }) => this.named(argument!));
  }

  /** Keeps a value out of messages, and out of requests to other origins. */
  hide(value: string): string {
    for (const part of [value, ...partsOf(value)]) if (part.length >= SHORTEST) this.lasting.add(part);
    return value;
  }

  /** Like `hide`, and also redacts the value from data, unless data could hold the same text by chance. */
  hideCredential(value: string): string {
    const parts = isPem(value) ? [] : partsOf(value);
    for (const part of parts.filter(isDistinctive)) this.keptFromData.add(part);
    return this.hide(value);
  }

  hideToken(token: string): string {
    const [bare = token] = partsOf(token);
    if (bare.length < SHORTEST) return token;
    for (const lapsed of this.tokens.slice(TOKENS_KEPT)) this.patterns.delete(lapsed);
    this.tokens = [bare, ...this.tokens.slice(0, TOKENS_KEPT)];
    return token;
  }

  /** A tenant may see no secret of the operator's, whatever it is used for. */
  private hideFromTenant(value: string): void {
    if (isPem(value)) return;
    for (const part of partsOf(value)) if (part.length >= SHORTEST) this.keptFromData.add(part);
  }

  /**
   * For a value that might be a credential: redacts it from messages, but does not strip it from requests to other
   * origins.
   */
  conceal(value: string): void {
    if (value.length >= 2 * SHORTEST) this.concealed.add(value);
  }

  /**
   * Keeps what may be a link's signature out of messages. On another origin, that may be the whole path. What the
   * `configured` address has too is no signature.
   */
  concealLink({ origin, pathname, search, searchParams }: URL, configured: URL): void {
    const pieces = [...pathname.split("/"), ...search.split(/[&=]/), ...searchParams.values()];
    const parts = pieces.filter((piece) => piece.length >= SHORTEST_SIGNATURE);
    if (origin !== configured.origin && pathname.length > 2 * SHORTEST) parts.push(pathname.slice(1));
    for (const part of parts.filter((each) => !configured.href.includes(each))) {
      this.linkParts.delete(part);
      this.linkParts.add(part);
    }
    for (const oldest of this.linkParts) if (this.linkParts.size > LINK_PARTS_KEPT) this.linkParts.delete(oldest);
  }

  isIn(text: string): boolean {
    return [...this.lasting, ...this.tokens].flatMap(plainSpellingsOf).some((secret) => text.includes(secret));
  }

  /** Redacts secrets from a message. This errs towards hiding too much, which does no harm in a message. */
  readonly redact = (text: string): string => {
    let rest = text;
    for (const secret of longestFirst([...this.lasting, ...this.tokens, ...this.concealed])) {
      for (const spelling of longestFirst(plainSpellingsOf(secret))) rest = rest.replaceAll(spelling, HIDDEN);
      if (isDistinctive(secret) && !isPem(secret)) rest = rest.replace(this.patternOf(secret), HIDDEN);
    }
    for (const part of longestFirst(this.linkParts)) rest = rest.replaceAll(part, HIDDEN);
    return rest;
  };

  /** Redacts a line that may have been truncated in the middle of a secret. */
  redactBrokenLine(line: string): string {
    const text = this.redact(line);
    for (const secret of [...this.lasting, ...this.tokens]) {
      const start = secret.length > SHORTEST_START ? text.lastIndexOf(secret.slice(0, SHORTEST_START)) : -1;
      if (start >= 0 && secret.startsWith(text.slice(start).trimEnd())) return text.slice(0, start) + HIDDEN;
    }
    return text;
  }

  /**
   * Hides the credentials that a reply repeats. This comes before any reader or step, since those could cut a secret
   * up or respell it. Undefined if there are no credentials.
   */
  redactionOfData(): TextChange | undefined {
    const tokens = this.tokens.filter((token) => this.isTenant || isDistinctive(token));
    const secrets = longestFirst([...this.keptFromData, ...tokens]);
    if (secrets.length === 0) return undefined;
    return {
      change: (text) => secrets.reduce((rest, secret) => this.hideInData(rest, secret), text),
      reach: reachOf(secrets[0]!),
    };
  }

  private hideInData(text: string, secret: string): string {
    // A secret that stands as a JSON number becomes a string, so that the reply stays JSON.
    const asNumber = /^\d+$/.test(secret) && new RegExp(String.raw`(?<=[^\\]":\s?)${secret}(?=\s*[,}])`, "g");
    return (asNumber ? text.replace(asNumber, `"${HIDDEN}"`) : text).replace(this.patternOf(secret), HIDDEN);
  }

  private patternOf(secret: string): RegExp {
    if (!this.patterns.has(secret)) this.patterns.set(secret, patternOf(secret));
    return this.patterns.get(secret)!;
  }

  private get isTenant(): boolean {
    return this.settings.trust !== undefined;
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
    if (isPem(value)) return value;
    return readFile(value, "utf8").catch((error: unknown) => {
      const message = `${what} is neither PEM text nor a file that can be read (${codeOf(error)})`;
      throw new HarvesterError("KEY_FILE_UNREADABLE", message, "A relative path starts at the working folder.");
    });
  }
}

/** A secret, and the parts of it that a server may repeat alone: a token after its scheme, and a URL's password, path and keys. */
function partsOf(secret: string): string[] {
  const whole = secret.trim();
  if (!/^https?:/i.test(whole) || !URL.canParse(whole)) return [whole.replace(/^(Bearer|Basic|Token) +/i, "")];
  const { password, pathname, searchParams } = new URL(whole);
  const keys = [...pathname.split("/"), ...searchParams.values()].filter(
    (part) => part.length >= 16 && /\d/.test(part),
  );
  return [whole, unescape(password), ...keys];
}

function isCredentialName(name: string): boolean {
  return SECRET_NAME.test(name) && !/author(?!i[sz]ation)|(user|name|mail|[_-]id)$/i.test(name);
}

/** The name before `=${secret:NAME}` in a URL or form. */
function parameterOf(template: string, secretName: string): string {
  const end = template.indexOf(`=\${secret:${secretName}}`);
  return end < 0 ? "" : template.slice(0, end).split(/[?&]/).at(-1)!;
}

function isPem(text: string): boolean {
  return text.includes("-----BEGIN");
}

function longestFirst(texts: Iterable<string>): string[] {
  return [...new Set(texts)].sort((a, b) => b.length - a.length);
}
