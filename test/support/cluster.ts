import { runTask } from "../../src/spark/task.js";

const viaJson = (value) => JSON.parse(JSON.stringify(value));

/**
 * Runs tasks in this process. `around(order, attempt, signal)` may make any number of attempts, wait, or throw.
 * `orders` are all that it was given.
 */
export function localCluster(settings, { slots = 2, around = (_order, attempt) => attempt() } = {}) {
  const orders = [];
  return {
    orders,
    slots: async () => slots,
    async run(given, signal) {
      const order = viaJson(given);
      orders.push(order);
      const attempt = async () => viaJson(await runTask(viaJson(order), { store: settings.store, signal, threads: 0 }));
      return around(order, attempt, signal);
    },
  };
}

/** For `around`: two attempts at once, of which the second counts. */
export const twice = async (_order, attempt) => (await Promise.all([attempt(), attempt()]))[1];
