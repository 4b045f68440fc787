// What the routes share.
export const SECRET = "demo-secret";

export class Reply {
  constructor(status, type, body) {
    this.status = status;
    this.type = type;
    this.body = body;
  }
}

export const json = (status, value) => new Reply(status, "application/json", JSON.stringify(value));

/** A time, some hours into 13 June 2026, in whole seconds. */
export const hour = (hours) => new Date(Date.UTC(2026, 5, 13, hours)).toISOString().replace(".000", "");
