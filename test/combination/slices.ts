import { apiServer, reply } from "../support/api.js";

// APIs that give their rows by item, by time window, or both.

const HOUR = 3_600_000;
const ITEMS = [0, 1, 2];
const FAILING_ITEM = "1";
/** The hours from now over which each delivery's rows are spread. All but the first are published ahead of their time. */
const HOURS_OF = { a: [-40, -20], b: [3, 14], c: [14, 22] };

/**
 * `select` gives the rows that a query asks for, or undefined while its item is down. `around` adds the keys to an opened
 * source, and `withItemDown` if it has items.
 */
export async function slicesOf({ items, windows }) {
  const now = Math.floor(Date.now() / HOUR) * HOUR;
  const timeAt = (hours) => new Date(now + hours * HOUR).toISOString().replace(/\.\d+/, "");
  const times = new Map();
  let isDown = false;

  function select(rows, { item, from, to }) {
    if (isDown && item === FAILING_ITEM) return undefined;
    const isOfItem = (n) => !items || n % ITEMS.length === Number(item);
    const isInWindow = (n) => !windows || (times.get(n) >= from && times.get(n) < to);
    return rows.filter(({ values: { n } }) => isOfItem(n) && isInWindow(n));
  }

  /** The list has one item a page, in another order each time, and now and then answers 429. */
  async function listKeys() {
    let turn = 0;
    const { url } = await apiServer(({ query: { page } }, number) => {
      if (number % 7 === 0) return reply(429);
      if (page === "1") turn++;
      return page > ITEMS.length ? [] : [{ id: ITEMS[(turn + Number(page)) % ITEMS.length] }];
    });
    return { url, pagination: { type: "page" }, retry: { delay: "1ms" } };
  }

  async function withItemDown(action) {
    isDown = true;
    return action().finally(() => (isDown = false));
  }

  function inWindows(opened) {
    const keys = { incremental: undefined, window_start: timeAt(-42), window_step: "16h", window_offset: "1d" };
    const query = { ...opened.source.query, from: "${window.start}", to: "${window.end}" };
    return {
      ...opened,
      source: { ...opened.source, ...keys, query },
      deliver(name, rows) {
        const [first, last] = HOURS_OF[name];
        rows.forEach(({ values }, i) => times.set(values.n, timeAt(first + ((last - first) * i) / rows.length)));
        return opened.deliver(name, rows);
      },
      startAt: () => ({ source: { window_start: timeAt(-10) }, from: keys.window_start }),
    };
  }

  async function around(given) {
    const opened = windows ? inWindows(given) : given;
    if (!items) return opened;
    const query = { ...opened.source.query, item: "${item.id}" };
    const source = { ...opened.source, query, for_each: await listKeys(), retry: { delay: "1ms" } };
    return { ...opened, source, withItemDown };
  }

  return { select, around };
}
