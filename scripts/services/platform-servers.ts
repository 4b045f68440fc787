import { cpSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { CACHE, condaProgram, mavenArchive, requireJava } from "./install.js";
import { answers, PASSWORD, run, type Server, USER } from "./server.js";

const KEYCLOAK_VERSION = "26.7.3";
const REALM = resolve(import.meta.dirname, "../../config/keycloak/harvester-realm.json");

function keycloakHome(): string {
  requireJava();
  const folder = join(CACHE, "keycloak");
  const home = join(folder, `keycloak-${KEYCLOAK_VERSION}`);
  if (!existsSync(join(home, ".installed"))) {
    mkdirSync(folder, { recursive: true });
    run(["tar", "-xzf", mavenArchive(`org.keycloak:keycloak-quarkus-dist:${KEYCLOAK_VERSION}`, folder), "-C", folder]);
    writeFileSync(join(home, ".installed"), "");
  }
  return home;
}

export const keycloak: Server = {
  portCount: 1,
  heavy: true,
  install: keycloakHome,
  launches({ ports }) {
    const home = keycloakHome();
    cpSync(REALM, join(home, "data/import", basename(REALM)));
    const flags = ["--import-realm", "--db", "dev-mem", "--http-host", "127.0.0.1", "--http-port", String(ports[0])];
    const env = { KC_BOOTSTRAP_ADMIN_USERNAME: USER, KC_BOOTSTRAP_ADMIN_PASSWORD: PASSWORD };
    return [{ command: [join(home, "bin/kc.sh"), "start-dev", ...flags], env }];
  },
  ready: ({ ports }) => answers(`http://127.0.0.1:${ports[0]}/realms/harvester/.well-known/openid-configuration`),
  settings: ({ ports }) => ({ HARVESTER_OIDC_ISSUER: `http://127.0.0.1:${ports[0]}/realms/harvester` }),
};

const consulProgram = (): string[] => condaProgram("consul=1.7.3", "consul");

export const consul: Server = {
  portCount: 4,
  heavy: true,
  install: consulProgram,
  launches({ ports: [http, server, serf_lan, serf_wan] }) {
    const ports = Object.entries({ http, server, serf_lan, serf_wan, dns: -1, grpc: -1 }).map(
      ([name, port]) => `${name} = ${port}`,
    );
    const config = [`ports { ${ports.join(", ")} }`, "disable_update_check = true", 'log_level = "warn"'];
    return [
      {
        command: [
          ...consulProgram(),
          "agent",
          "-dev",
          "-bind",
          "127.0.0.1",
          "-node",
          "harvester",
          ...config.flatMap((line) => ["-hcl", line]),
        ],
      },
    ];
  },
  ready: ({ ports }) => answers(`http://127.0.0.1:${ports[0]}/v1/health/service/consul`),
  settings: ({ ports }) => ({ HARVESTER_CONSUL_URL: `http://127.0.0.1:${ports[0]}` }),
};
