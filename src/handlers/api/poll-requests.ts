import type { HttpRequest } from "../../clients/http/message.js";
import type { SpooledReply } from "../../clients/http/reply-body.js";
import { type Param, RequestBuilder, type Values } from "../../clients/session/request.js";
import { digest } from "../../lib/digest.js";
import type { StoredWindow } from "../../schema/stored/export.js";
import type { ApiContext } from "./api-context.js";
import { type Cursor, spellTime, timeCursor } from "./cursor.js";
import { requestValuesOf, valueOfItem } from "./for-each/item.js";
import { conditionalHeaders, isSameReply, type Validators, validatorsOf } from "./unchanged.js";

/** Builds one poll's requests from the config, adding the cursor, the time window and conditional (ETag) headers. */
export class PollRequests {
  /** The cache validators of this poll's first reply. */
  validators?: Validators;
  isUnchanged = false;
  private readonly builder: RequestBuilder;
  private readonly values: Values;
  private readonly since: Param[];
  /** A digest of the request and config. Set only if an unchanged reply may be skipped. */
  private readonly asked?: string;
  private readonly last?: Validators;

  constructor(
    private readonly api: ApiContext,
    floor: Cursor | undefined,
    readonly window: StoredWindow,
    stored: Validators | undefined,
  ) {
    const { source, config, secrets, seal, cursors, hasWindow, item } = api;
    const { param, param_format } = source.incremental ?? {};
    const values: Values = ({ name, argument }) => {
      if (name === "cursor") return floor && spellTime(floor, argument ?? param_format);
      if (name.startsWith("item")) return valueOfItem(item!, name);
      return spellTime(timeCursor(name === "window.start" ? window.start : window.end), argument);
    };
    this.values = values;
    this.builder = new RequestBuilder(secrets, values, item && api.connection.home);
    this.since = param && floor ? [{ name: param, value: values({ name: "cursor" })! }] : [];
    // Never skip an unchanged reply if `enrich` details could change behind it, or if each poll asks for a new window.
    if (source.mode !== "polling" || (config.enrich && !cursors) || hasWindow) return;
    // A poll with an end stores only a part of its reply.
    if (api.side?.end) return;
    // The records of an item that is skipped would be missing from the file that replaces them.
    if (item && config.output?.mode === "replace") return;
    this.asked = digest([
      seal.name,
      floor?.leaf,
      source.columns,
      config.fields,
      config.contract,
      config.output,
      config.filter,
      config.transform,
      ...(item ? [requestValuesOf(item)] : []),
      ...[config.explode ?? []].flat(),
    ]);
    this.last = stored?.request === this.asked ? stored : undefined;
  }

  request(params: Param[], isFirst: boolean): HttpRequest {
    const request = this.builder.build(this.api.source, [...this.since, ...params]);
    if (!this.last || !isFirst || request.method !== "GET") return request;
    return { ...request, headers: { ...request.headers, ...conditionalHeaders(this.last) } };
  }

  /** The first request with its window's start for its end. It is the same whenever that window is asked for. */
  requestForAnyWindowEnd(params: Param[]): HttpRequest {
    const values: Values = (given) =>
      this.values(given.name === "window.end" ? { ...given, name: "window.start" } : given);
    const { secrets, source, connection } = this.api;
    return new RequestBuilder(secrets, values, connection.home).build(source, [...this.since, ...params]);
  }

  /** Makes the poll's window that of an export which an earlier poll started. False if that reaches further. */
  adoptWindow({ start, end, openAt }: StoredWindow): boolean {
    const fits = start === this.window.start && end <= this.window.end;
    if (fits) Object.assign(this.window, { end, openAt });
    return fits;
  }

  async seeFirstReply(reply: SpooledReply): Promise<void> {
    const { asked, last } = this;
    if (asked !== undefined) this.validators = reply.status === 304 ? last : await validatorsOf(reply, asked);
    this.isUnchanged = last !== undefined && isSameReply(last, this.validators);
  }
}
