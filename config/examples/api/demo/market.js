// Day-ahead prices in the manner of ENTSO-E's transparency platform. The zone and its prices are made up.
import { Reply, SECRET } from "./reply.js";

const ZONE = "10YDEMO-NORTH";
/** Asking for this zone shows an error that comes with status 200. */
const ZONE_IN_MAINTENANCE = "10YDEMO-DOWN";
const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

const toTime = (text = "") => Date.parse(text.replace(/^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)$/, "$1-$2-$3T$4:$5Z"));
const toText = (time) => `${new Date(time).toISOString().slice(0, 16)}Z`;

/** A market day starts at midnight in UTC+1. */
const startOfDay = (time) => Math.floor((time + HOUR) / DAY) * DAY - HOUR;

/** 40.00 at midnight UTC, and 0.01 more for each minute until 22:00. */
function priceAt(time) {
  const minutes = Math.min((time % DAY) / MINUTE, 22 * 60);
  return (40 + minutes / 100).toFixed(2);
}

/** Under curve type A03, a point with the price of the one before it is left out. */
function period(start, end, minutes) {
  const prices = Array.from({ length: (end - start) / MINUTE / minutes }, (_, i) =>
    priceAt(start + i * minutes * MINUTE),
  );
  const points = prices.map((price, i) =>
    price === prices[i - 1] ? "" : `<Point><position>${i + 1}</position><price.amount>${price}</price.amount></Point>`,
  );
  const interval = `<timeInterval><start>${toText(start)}</start><end>${toText(end)}</end></timeInterval>`;
  return `<Period>${interval}<resolution>PT${minutes}M</resolution>${points.join("")}</Period>`;
}

/** Each day has an hourly series of one period, and a quarter-hourly series of two. */
function periodsOfEachSeries(day) {
  const midday = day + DAY / 2;
  return [period(day, day + DAY, 60), period(day, midday, 15) + period(midday, day + DAY, 15)];
}

/** `mRID` only numbers the series within one reply. */
const series = (periods, index) => `
  <TimeSeries>
    <mRID>${index + 1}</mRID>
    <in_Domain.mRID codingScheme="A01">${ZONE}</in_Domain.mRID>
    <currency_Unit.name>EUR</currency_Unit.name>
    <curveType>A03</curveType>
    ${periods}
  </TimeSeries>`;

function document(status, root, content) {
  const created = `<createdDateTime>${new Date().toISOString()}</createdDateTime>`;
  const xml = `<?xml version="1.0" encoding="UTF-8"?>\n<${root} xmlns="urn:demo:market">${created}${content}</${root}>`;
  return new Reply(status, "text/xml", xml);
}

/** "No data" and every error have the same envelope and the same code. */
const acknowledgement = (status, text) =>
  document(status, "Acknowledgement_MarketDocument", `<Reason><code>999</code><text>${text}</text></Reason>`);

/** Gives, whole, each market day that the request touches. Prices are known up to the end of tomorrow. */
export function market({ securityToken, in_Domain: zone, periodStart, periodEnd }, now) {
  if (securityToken !== SECRET) return undefined;
  const start = toTime(periodStart);
  const end = toTime(periodEnd);
  if (!(start < end)) return acknowledgement(400, "periodStart must be before periodEnd, both as yyyyMMddHHmm");
  if (end - start > 366 * DAY) return acknowledgement(400, "A request can cover one year at most");
  if (zone === ZONE_IN_MAINTENANCE) return acknowledgement(200, "The service is unavailable during maintenance");
  const publishedUntil = startOfDay(now) + 2 * DAY;
  const days = [];
  for (let day = startOfDay(start); day < Math.min(end, publishedUntil); day += DAY) days.push(day);
  if (zone !== ZONE || days.length === 0) return acknowledgement(200, "No matching data found for day-ahead prices");
  return document(200, "Publication_MarketDocument", days.flatMap(periodsOfEachSeries).map(series).join(""));
}

export const MARKET = { "/market": (query) => market(query, Date.now()) };
