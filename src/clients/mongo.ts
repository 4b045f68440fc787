import {
  type Db,
  MongoBulkWriteError,
  MongoClient,
  MongoError,
  MongoNetworkError,
  MongoServerError,
  MongoServerSelectionError,
} from "mongodb";
import { codeOf, HarvesterError, messageOf, UsageError } from "../lib/problem.js";
import { SETTINGS } from "../schema/settings/environment.js";
import { Outage } from "./outage.js";

const SETTING = "HARVESTER_MONGO_URL";
/** Transient server errors, such as shutting down, stepping down, and not being the primary. */
const PASSING_CODES = [6, 7, 89, 91, 189, 262, 9001, 10107, 11600, 11602, 13435, 13436];

const SOCKET_CODES = /^(EPIPE|ECONN|ETIMEDOUT|EHOSTUNREACH|ENETUNREACH|ERR_STREAM_|ERR_SOCKET_)/;

export function openMongo(url: string): MongoClient {
  try {
    return new MongoClient(url, { ignoreUndefined: true, serverSelectionTimeoutMS: 5000, socketTimeoutMS: 120_000 });
  } catch {
    throw new UsageError("SETTING_INVALID", `${SETTING} is not valid`, SETTINGS[SETTING]);
  }
}

/** The database that the URL names, or else `harvester`. */
export function databaseOf(client: MongoClient, url: string): Db {
  return client.db(/^[^/]*\/\/[^/]*\/[^?]/.test(url) ? undefined : "harvester");
}

export function mongoFailure(error: unknown): unknown {
  // The driver lets a failed write to its socket through, bare or in a bulk write's error.
  if (SOCKET_CODES.test(codeOf(error) ?? "")) return new Outage("MongoDB", messageOf(error), SETTING);
  if (!(error instanceof MongoError)) return error;
  // A bulk write wraps whatever stopped it, a lost connection too.
  if (error instanceof MongoBulkWriteError && error.errorResponse instanceof MongoError)
    return mongoFailure(error.errorResponse);
  const reason = messageOf(error);
  const isAway =
    error instanceof MongoNetworkError ||
    error instanceof MongoServerSelectionError ||
    /PoolCleared|TopologyClosed/.test(error.name);
  const isPassing = error instanceof MongoServerError && PASSING_CODES.includes(Number(error.code));
  if ((isAway && !/certificate/i.test(reason)) || isPassing) return new Outage("MongoDB", reason, SETTING);
  return new HarvesterError(
    "MONGO_REFUSED",
    `MongoDB refuses: ${reason}`,
    `Check the credentials and tlsCAFile in ${SETTING}, and the user's rights.`,
  );
}
