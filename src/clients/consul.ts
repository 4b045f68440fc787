import { MIB } from "../lib/limits.js";
import { HarvesterError, messageOf } from "../lib/problem.js";
import { quote } from "../lib/words.js";
import type { ConsulSettings } from "../schema/settings/service-settings.js";
import { Transport } from "./http/transport.js";

const HINT = "Check HARVESTER_CONSUL_URL and HARVESTER_CONSUL_TOKEN.";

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

  /** Registers the service, unless the agent already lists it. Call it repeatedly, since an agent may lose its data. */
  async register(): Promise<void> {
    const host = this.settings.advertisedHost;
    if (this.id in (JSON.parse(await this.send("GET", "services")) as object)) return;
    await this.send("PUT", "service/register", {
      ID: this.id,
      Name: "harvester",
      Address: host,
      Port: this.port,
      Check: {
        HTTP: `http://${host.includes(":") ? `[${host}]` : host}:${this.port}/readyz`,
        Interval: "5s",
        Timeout: "4s",
        DeregisterCriticalServiceAfter: "10m",
      },
    });
  }

  async checkAgent(): Promise<void> {
    await this.send("GET", "services").finally(() => this.transport.close());
  }

  async leave(): Promise<void> {
    await this.send("PUT", `service/deregister/${this.id}`).finally(() => this.transport.close());
  }

  private async send(method: "GET" | "PUT", path: string, content?: object): Promise<string> {
    const { url, token } = this.settings;
    const { status, body } = await this.transport
      .send({
        method,
        url: new URL(`${url.href.replace(/\/$/, "")}/v1/agent/${path}`),
        headers: token === undefined ? {} : { "x-consul-token": token },
        body: content && JSON.stringify(content),
      })
      .catch((error: unknown) =>
        Promise.reject(new HarvesterError("SERVER_UNAVAILABLE", `Consul at ${url.origin} ${messageOf(error)}`, HINT)),
      );
    if (status === 200) return String(body);
    throw new HarvesterError("CONSUL_REFUSED", `Consul answered ${status}: ${quote(String(body))}`, HINT);
  }
}
