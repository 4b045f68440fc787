import { isDeepStrictEqual } from "node:util";
import { HttpError } from "../clients/http/message.js";
import type { Clock } from "../lib/clock.js";
import { HarvesterError, StoreError } from "../lib/problem.js";
import { UNIT_MS } from "../lib/units.js";
import { plural } from "../lib/words.js";
import { type Config, neverFailsWhole } from "../schema/config/config.js";
import type { EnrichHealth, HealthStore, RequestValues } from "../storage/enrich-health.js";

/** After this many failed calls in a row, the service is probed without waiting for the batch's end. */
const FAILURES_IN_A_ROW = 25;
/** With no known-good call to probe with, up to this many records are tried in search of one that succeeds. */
const LOOK_AHEAD = 1000;
const PROBES_KEPT = 3;
/**
 * How long a batch is held back before its failing records are rejected: `down` if the service is clearly down,
 * `unknown` if an outage cannot be told from bad records.
 */
const HOLD_MS = { down: UNIT_MS.d, unknown: UNIT_MS.h };
/** Newer probes are stored this often at most. */
const SAVE_MS = 10 * UNIT_MS.m;

/**
 * The consecutive failed calls at the end of a batch so far. Here a batch is a source file, one pass through an API's
 * pages, a flush of messages or a batch of rows.
 */
interface Streak {
  failures: number;
  lastError: HarvesterError;
}

/**
 * Tells a run of bad records from an outage of the detail service, by repeating a call that has succeeded before.
 * Bad records are rejected. An outage fails the batch, so that its records are read again later.
 */
export class OutageWatch {
  private streak?: Streak;
  private calls = 0;
  /** Set once this batch has waited so long that its failures are rejects. */
  private hasGivenUp = false;
  /** The outage error that failed this batch. Once it is set, calls still in flight start no new probes. */
  private outage?: HttpError;
  private probing?: Promise<boolean>;
  private saving?: Promise<void>;
  private saved: { health: EnrichHealth; at: number };

  constructor(
    private readonly config: Config,
    private readonly health: EnrichHealth,
    private readonly context: { clock: Clock; store?: HealthStore; call(values: RequestValues): Promise<unknown> },
  ) {
    this.saved = { health: structuredClone(health), at: -Infinity };
  }

  /** While true, the latest rejects may yet turn out to be an outage, so no resume token may be saved after them. */
  get isInDoubt(): boolean {
    return this.streak !== undefined;
  }

  /** True once so many calls in a row have exhausted their retries that further calls get one attempt each. */
  get isLookingAhead(): boolean {
    return (this.streak?.failures ?? 0) >= FAILURES_IN_A_ROW && this.config.max_rejects === undefined;
  }

  startBatch(): void {
    this.streak = undefined;
    this.outage = undefined;
    this.calls = 0;
    this.hasGivenUp = false;
  }

  succeeded(values: RequestValues): void {
    const others = this.health.probes.filter((probe) => !isDeepStrictEqual(probe, values));
    this.health.probes = [values, ...others].slice(0, PROBES_KEPT);
    this.calls++;
    this.serviceIsUp();
  }

  /** Throws if the service is down. */
  async failed(error: HarvesterError): Promise<void> {
    if (this.outage) throw this.outage;
    if (error.code === "HTTP_REQUEST_INVALID") return;
    this.calls++;
    if (!mayBeOutage(error)) return this.serviceIsUp();
    this.streak = { failures: (this.streak?.failures ?? 0) + 1, lastError: error };
    this.health.failures++;
    const { failures } = this.streak;
    if (failures < FAILURES_IN_A_ROW || this.isTolerated(failures, Infinity)) return;
    const canLookAhead = this.health.probes.length === 0 && !isPlainlyDown(error) && failures < LOOK_AHEAD;
    if (!canLookAhead) await this.judge(this.streak);
  }

  /** Throws if the batch's last calls failed, and the service is down. */
  async endBatch(): Promise<void> {
    const { streak, health } = this;
    if (streak && !this.isTolerated(streak.failures, this.calls)) {
      const hasEvidence =
        health.probes.length > 0 || isPlainlyDown(streak.lastError) || health.failures >= FAILURES_IN_A_ROW;
      if (hasEvidence) await this.judge(streak);
    }
    if (this.hasGivenUp) health.heldSince = undefined;
    await this.save();
  }

  private async judge({ failures, lastError }: Streak): Promise<void> {
    if (this.hasGivenUp) return;
    this.probing ??= this.probe().finally(() => (this.probing = undefined));
    if (await this.probing) return this.serviceIsUp();
    // An in-flight call succeeded during the probe.
    if (!this.streak) return;

    const { health } = this;
    const now = this.context.clock.now();
    health.heldSince ??= now.toISOString();
    const isDown = health.probes.length > 0 || isPlainlyDown(lastError);
    const holdEnd = new Date(Date.parse(health.heldSince) + (isDown ? HOLD_MS.down : HOLD_MS.unknown));
    this.hasGivenUp = now >= holdEnd;
    if (this.hasGivenUp) return;
    const probed = health.probes.length > 0 ? ", and for records that it had answered before" : "";
    const message = `enrich failed for ${plural(failures, "record")} in a row${probed}: ${lastError.message}`;
    const hint = `${lastError.hint} Nothing is lost: rejects stay open for a later retry, and new records are read again. New ones that still fail after ${holdEnd.toISOString()} are rejected. To go on without waiting, set "max_rejects": "100%".`;
    const outage = (this.outage ??= new HttpError(lastError.code, message, hint.trim(), { isTransient: true }));
    await this.save();
    throw outage;
  }

  private async probe(): Promise<boolean> {
    for (const values of this.health.probes) {
      try {
        await this.context.call(values);
        return true;
      } catch (error) {
        if (!isAboutOneCall(error)) throw error;
        if (!mayBeOutage(error)) return true;
      }
    }
    return false;
  }

  private serviceIsUp(): void {
    this.streak = undefined;
    this.hasGivenUp = false;
    this.health.failures = 0;
    this.health.heldSince = undefined;
  }

  /**
   * Whether `max_rejects` allows these failures. A file or an API call is checked against the limit at its end. A topic
   * or table never is, so for those the limit applies here.
   */
  private isTolerated(failures: number, calls: number): boolean {
    const { max_rejects: max } = this.config;
    if (max === undefined) return false;
    if (!neverFailsWhole(this.config)) return true;
    return failures <= (typeof max === "number" ? max : (calls * Number.parseFloat(max)) / 100);
  }

  private async save(): Promise<void> {
    const { health, saved } = this;
    const now = this.context.clock.now().getTime();
    const gist = ({ probes, failures, heldSince }: EnrichHealth): unknown[] => [probes.length, failures, heldSince];
    const hasNewProbes = now - saved.at >= SAVE_MS && !isDeepStrictEqual(health.probes, saved.health.probes);
    if (!hasNewProbes && isDeepStrictEqual(gist(health), gist(saved.health))) return this.saving;
    this.saved = { health: structuredClone(health), at: now };
    this.saving = this.context.store?.save(health);
    await this.saving;
  }
}

/** Whether an error concerns a single call. Any other error ends the batch at once. */
export function isAboutOneCall(error: unknown): error is HarvesterError {
  return error instanceof HarvesterError && !(error instanceof StoreError) && error.code !== "AUTH_FAILED";
}

/** Whether an error could be an outage as well as a bad record. A 404 or a 400 always concerns one record. */
function mayBeOutage(error: HarvesterError): boolean {
  if (!(error instanceof HttpError)) return error.code === "FORMAT_MISMATCH";
  return error.isTransient || error.code === "HTTP_UNAUTHORIZED" || error.code === "API_ERROR";
}

/** Whether the service is unreachable, or itself reports that it is unavailable or rate limiting. */
function isPlainlyDown(error: HarvesterError): boolean {
  const isUnavailable = error instanceof HttpError && error.facts.status === 503;
  return isUnavailable || error.code === "HTTP_UNREACHABLE" || error.code === "HTTP_RATE_LIMITED";
}
