import { MIB } from "../schema/limits.js";
import { HarvesterError } from "../schema/problem.js";
import type { ConsulSettings } from "../schema/service-settings.js";
import { quote } from "../schema/words.js";
import { Transport } from "./http/transport.js";

/** One server's entry in a Consul agent. */
export class ConsulEntry {
  private readonly transport = new Transport({ timeoutMs: 3000, maxBytes: MIB, tls: {}, isDirect: true });
  private readonly id: string;

  constructor(
    private readonly settings: ConsulSettings,
    private readonly port: number,
  ) {
    this.id = `harvester-${settings.advertisedHost.replace(/[^\w.-]/g, "-")}-${port}`;
  }

  /** Does nothing while the agent knows it. An agent that has lost its data does not. */
  async register(): Promise<void> {
    const host = this.settings.advertisedHost;
    if ((await this.send("GET", this.id)) === 200) return;
    await this.send("PUT", "register", {
      ...{ ID: this.id, Name: "harvester", Address: host, Port: this.port },
      Check: {
        HTTP: `http://${host.includes(":") ? `[${host}]` : host}:${this.port}/readyz`,
        ...{ Interval: "5s", Timeout: "4s", DeregisterCriticalServiceAfter: "10m" },
      },
    });
  }

  async leave(): Promise<void> {
    await this.send("PUT", `deregister/${this.id}`).finally(() => this.transport.close());
  }

  private async send(method: "GET" | "PUT", path: string, content?: object): Promise<number> {
    const { url, token } = this.settings;
    const { status, body } = await this.transport.send({
      method,
      url: new URL(`${url.href.replace(/\/$/, "")}/v1/agent/service/${path}`),
      headers: token === undefined ? {} : { "x-consul-token": token },
      body: content && JSON.stringify(content),
    });
    if (status === 200 || method === "GET") return status;
    const hint = "Check HARVESTER_CONSUL_URL and HARVESTER_CONSUL_TOKEN.";
    throw new HarvesterError("CONSUL_REFUSED", `Consul answered ${status}: ${quote(String(body))}`, hint);
  }
}
