import { readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { runPipeline } from "../../src/index.js";
import { newWorld, scratchFile, scratchFolder, serverSettings } from "./world.js";

const { TEST_SFTP_PORT, TEST_SFTP_USER, TEST_SFTP_KEYS = "" } = serverSettings;

export async function sftpWorld(base) {
  const [world, directory] = [base ?? (await newWorld()), scratchFolder()];
  const login = {
    host: "127.0.0.1",
    port: Number(TEST_SFTP_PORT),
    username: TEST_SFTP_USER,
    private_key: join(TEST_SFTP_KEYS, "user_key"),
  };
  const host_key = `[127.0.0.1]:22 ${readFileSync(join(TEST_SFTP_KEYS, "host_key.pub"))}`;
  const config = (source, rest) => ({
    id: world.id,
    source: { type: "sftp", ...login, host_key, directory, format: "csv", settle: "10ms", ...source },
    ...rest,
  });
  return {
    ...world,
    directory,
    config,
    configFile: (source, rest) => scratchFile("config.json", config(source, rest)),
    run: (source, options, rest) => runPipeline(config(source, rest), { settings: world.settings, ...options }),
    put(name, content, day = 15) {
      utimesSync(scratchFile(name, content, directory), new Date(), new Date(Date.UTC(2026, 5, day)));
    },
    outputs: async () => Object.keys(await world.harvest()),
  };
}
