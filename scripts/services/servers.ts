import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "amqplib";
import { condaProgram, debianPackage } from "./install.js";

export interface Launch {
  command: string[];
  env?: Record<string, string>;
}

/** A folder and loopback ports that belong to one running server. */
export interface Place {
  folder: string;
  ports: number[];
}

export interface Server {
  portCount: number;
  /** Installs what is missing, and returns the processes to start. */
  launches(place: Place): Launch[];
  /** Rejects until the server answers. */
  ready(place: Place): Promise<unknown>;
  settings(place: Place): Record<string, string>;
}

const USER = "harvester";
const PASSWORD = "harvester-dev";
const amqpUrl = ({ ports }: Place): string => `amqp://${USER}:${PASSWORD}@127.0.0.1:${ports[0]}`;

async function answers(url: string): Promise<void> {
  const reply = await fetch(url, { signal: AbortSignal.timeout(5000) });
  if (!reply.ok) throw new Error(`${url} answered ${reply.status}`);
}

export const SERVERS: Record<string, Server> = {
  minio: {
    portCount: 1,
    launches: ({ folder, ports }) => [
      {
        command: [
          ...condaProgram("minio-server=2025.01.20.14.49.07", "minio"),
          ...["server", "--quiet", "--address", `127.0.0.1:${ports[0]}`, join(folder, "data")],
        ],
        env: {
          MINIO_ROOT_USER: USER,
          MINIO_ROOT_PASSWORD: PASSWORD,
          MINIO_UPDATE: "off",
          MINIO_BROWSER: "off",
          MINIO_CALLHOME_ENABLE: "off",
        },
      },
    ],
    ready: ({ ports }) => answers(`http://127.0.0.1:${ports[0]}/minio/health/cluster`),
    settings: ({ ports }) => ({
      HARVESTER_STORE: "s3://harvester",
      HARVESTER_MINIO_URL: `http://127.0.0.1:${ports[0]}`,
      HARVESTER_MINIO_ACCESS_KEY: USER,
      HARVESTER_MINIO_SECRET_KEY: PASSWORD,
    }),
  },

  rabbitmq: {
    portCount: 3,
    launches({ folder, ports: [amqp, distribution, epmd] }) {
      // The script on the PATH switches to the system's user and folders; this inner one does not.
      const script = debianPackage("rabbitmq-server", "/usr/lib/rabbitmq/bin/rabbitmq-server");
      const config = [`listeners.tcp.1 = 127.0.0.1:${amqp}`, `default_user = ${USER}`, `default_pass = ${PASSWORD}`];
      writeFileSync(join(folder, "rabbitmq.conf"), `${config.join("\n")}\n`);
      writeFileSync(join(folder, "plugins"), "[].\n");
      const erlang = { ERL_EPMD_ADDRESS: "127.0.0.1", ERL_EPMD_PORT: String(epmd) };
      const env = {
        ...erlang,
        RABBITMQ_NODENAME: "harvester@localhost",
        RABBITMQ_CONFIG_FILE: join(folder, "rabbitmq.conf"),
        RABBITMQ_MNESIA_BASE: join(folder, "data"),
        RABBITMQ_LOG_BASE: join(folder, "log"),
        RABBITMQ_ENABLED_PLUGINS_FILE: join(folder, "plugins"),
        RABBITMQ_DIST_PORT: String(distribution),
        RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
      };
      return [
        { command: ["epmd"], env: erlang },
        { command: [script], env },
      ];
    },
    ready: async (place) => (await connect(amqpUrl(place))).close(),
    settings: (place) => ({ HARVESTER_RABBITMQ_URL: amqpUrl(place) }),
  },
};
