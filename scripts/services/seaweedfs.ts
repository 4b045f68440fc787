import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { S3Client } from "../../src/clients/s3.js";
import { condaProgram } from "./install.js";
import { answers, PASSWORD, type Place, type Server, USER } from "./server.js";

/** Each part of the server has an HTTP port and a gRPC port. */
const PARTS = ["s3", "master", "volume", "filer"];
const KEYS = { accessKey: USER, secretKey: PASSWORD };

const s3Url = ({ ports }: Place): string => `http://127.0.0.1:${ports[0]}`;

export const seaweedfs: Server = {
  portCount: 2 * PARTS.length,
  launches({ folder, ports }) {
    const identity = { name: USER, credentials: [KEYS], actions: ["Admin"] };
    writeFileSync(join(folder, "s3.json"), JSON.stringify({ identities: [identity] }));
    // Every bucket takes volumes of its own, seven at a time by default.
    writeFileSync(join(folder, "master.toml"), "[master.volume_growth]\ncopy_1 = 1\n");
    const flags = [
      "-ip=127.0.0.1",
      `-dir=${folder}`,
      "-master.telemetry=false",
      "-master.peers=none",
      "-volume.max=1000",
      "-volume.preStopSeconds=0",
      "-s3",
      "-s3.config=s3.json",
      "-s3.port.iceberg=0",
      "-s3.localSocket=s3.sock",
      "-filer.localSocket=filer.sock",
      ...PARTS.flatMap((part, i) => [`-${part}.port=${ports[2 * i]}`, `-${part}.port.grpc=${ports[2 * i + 1]}`]),
    ];
    return [{ command: [...condaProgram("seaweedfs=4.18", "weed"), "server", ...flags] }];
  },
  // The S3 port opens before a volume can be written.
  async ready(place) {
    await answers(`${s3Url(place)}/status`);
    const client = new S3Client({ url: new URL(s3Url(place)), keys: KEYS }, "ready");
    try {
      await client.ensureBucket();
      await client.put("ready", Buffer.from("ready"));
    } finally {
      client.close();
    }
  },
  settings: (place) => ({ TEST_SEAWEEDFS_URL: s3Url(place) }),
};
