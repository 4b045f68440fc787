import { chownSync, existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { debianPackage, pythonWith } from "./install.js";
import { answers, AS_NOBODY, makeCertificate, NOBODY, PASSWORD, type Place, run, type Server, USER } from "./server.js";

export function postgresProgram(name: string): string {
  const root = debianPackage("postgresql", "/usr/lib/postgresql");
  return join(root, String(Math.max(...readdirSync(root).map(Number))), "bin", name);
}

const postgresUrl = ({ ports }: Place): string => `postgres://${USER}:${PASSWORD}@127.0.0.1:${ports[0]}/postgres`;

export const postgres: Server = {
  portCount: 1,
  // Its immediate shutdown, which takes its backends with it and needs crash recovery.
  crashSignal: "SIGQUIT",
  launches({ folder, ports: [port] }) {
    const data = join(folder, "data");
    // A standby's data is there already, as a copy of its primary's.
    if (!existsSync(join(folder, "key.pem"))) {
      mkdirSync(data, { recursive: true });
      makeCertificate(folder);
      if (AS_NOBODY.length > 0) {
        for (const path of [data, join(folder, "key.pem")]) chownSync(path, NOBODY, NOBODY);
      }
    }
    if (!existsSync(join(data, "PG_VERSION"))) {
      writeFileSync(join(folder, "password"), PASSWORD);
      const login = ["--username", USER, "--pwfile", join(folder, "password"), "--auth", "scram-sha-256"];
      run([
        ...AS_NOBODY,
        postgresProgram("initdb"),
        "--pgdata",
        data,
        "--encoding",
        "UTF8",
        "--no-locale",
        "--no-sync",
        ...login,
      ]);
    }
    const settings = {
      listen_addresses: "127.0.0.1",
      port,
      unix_socket_directories: "",
      max_prepared_transactions: 10,
      wal_level: "logical",
      wal_retrieve_retry_interval: "100ms",
      ssl: "on",
      ssl_cert_file: join(folder, "cert.pem"),
      ssl_key_file: join(folder, "key.pem"),
    };
    return [
      {
        command: [
          ...AS_NOBODY,
          postgresProgram("postgres"),
          "-D",
          data,
          ...Object.entries(settings).flatMap((pair) => ["-c", pair.join("=")]),
        ],
      },
    ];
  },
  async ready(place) {
    const client = new pg.Client(postgresUrl(place));
    await client.connect().finally(() => client.end());
  },
  settings: (place) => ({ TEST_POSTGRES_URL: postgresUrl(place), TEST_POSTGRES_CA: join(place.folder, "cert.pem") }),
};

/** moto, which emulates SNS and SQS. */
export const sns: Server = {
  portCount: 1,
  launches: ({ ports }) => [
    {
      command: [
        pythonWith(["moto==5.2.7", "flask", "flask-cors"]),
        "-m",
        "moto.server",
        "--host",
        "127.0.0.1",
        "--port",
        String(ports[0]),
      ],
    },
  ],
  ready: ({ ports }) => answers(`http://127.0.0.1:${ports[0]}/moto-api/data.json`),
  settings: ({ ports }) => ({
    HARVESTER_SNS_URL: `http://127.0.0.1:${ports[0]}`,
    HARVESTER_SNS_ACCESS_KEY: USER,
    HARVESTER_SNS_SECRET_KEY: PASSWORD,
  }),
};
