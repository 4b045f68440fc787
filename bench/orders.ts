// A pipeline of another shape than the benchmark's meters: nested orders, with long ids and text as people type it.
import type { TextWorkload } from "./workloads.js";

const NAMES = ["Søren Dahl", 'ACME \\"Nord\\" GmbH', "Li Wei", "Fran\\u00e7oise Roy", "O'Neill & Sons", "Kōji Satō"];
const STATES = ["paid", "paid", "paid", "shipped", "shipped", "cancelled"];
const COUNTRIES = ["de", "fr", "dk", "jp", "ie"];

export const ORDERS: TextWorkload = {
  head: "",
  row(r, index) {
    const item = (): string => `{"sku":"A-${r.below(9000)}","quantity":${1 + r.below(5)},"price":${r.decimal(200, 2)}}`;
    const items = Array.from({ length: 1 + r.below(4) }, item);
    const placedAt = new Date(1.78e12 + 977 * index).toISOString();
    const customer = `{"name":"${r.pick(NAMES)}","country":"${r.pick(COUNTRIES)}","vip":${r.below(9) === 0}}`;
    const coupon = r.below(4) === 0 ? `,"coupon":"SAVE${r.below(50)}"` : "";
    const id = 1_790_000_000_000_000_000n + BigInt(index);
    return `{"id":${id},"state":"${r.pick(STATES)}","placed_at":"${placedAt}","customer":${customer},"items":[${items.join()}]${coupon}}\n`;
  },
};

export const ORDER_STEPS = {
  filter: "state in ['paid', 'shipped']",
  transform: `($total := $sum(items.(quantity * price)); {
    'id': id, 'day': $substring(placed_at, 0, 10), 'customer': customer.name, 'country': $uppercase(customer.country),
    'total': $total, 'net': $round($total / 1.19, 2), 'skus': items.sku[], 'coupon': coupon ?? 'none'
  })`,
  contract: {
    required: ["id", "day", "total"],
    properties: { id: { type: "integer" }, day: { format: "date" }, total: { minimum: 0, multipleOf: 0.01 } },
  },
};
