import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { userInfo } from "node:os";
import { dirname, join } from "node:path";
import { MongoClient } from "mongodb";
import {
  CACHE,
  condaPackages,
  condaProgram,
  debianPackage,
  findIn,
  mavenClassPath,
  mavenJars,
  requireJava,
} from "./install.js";
import { answers, AS_NOBODY, makeCertificate, run, type Server } from "./server.js";
import { VERSIONS } from "./versions.js";

// The shaded `hadoop-client-minicluster` does not answer WebHDFS.
const HADOOP_JARS = ["common", "hdfs", "hdfs-client"].map((part) => `org.apache.hadoop:hadoop-${part}:3.4.2`);

const LOG4J =
  "log4j.rootLogger=WARN,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\nlog4j.appender.out.layout=org.apache.log4j.SimpleLayout\n";

function tikaJar(): string {
  requireJava();
  debianPackage("tesseract-ocr", "/usr/bin/tesseract");
  debianPackage("tesseract-ocr-deu", "/usr/share/tesseract-ocr/5/tessdata/deu.traineddata");
  const folder = join(CACHE, "jars", "tika");
  mavenJars([`org.apache.tika:tika-server-standard:${VERSIONS.tika}`], folder);
  return join(folder, `tika-server-standard-${VERSIONS.tika}.jar`);
}

export const tika: Server = {
  portCount: 1,
  install: tikaJar,
  launches({ folder, ports: [port] }) {
    const forked = ["-Xmx1g", `-Djava.io.tmpdir=${folder}`].map((flag) => `<arg>${flag}</arg>`).join("");
    const params = `<host>127.0.0.1</host><port>${port}</port><forkedJvmArgs>${forked}</forkedJvmArgs>`;
    writeFileSync(join(folder, "tika.xml"), `<properties><server><params>${params}</params></server></properties>\n`);
    // Tesseract's own threads only get in each other's way when several documents are read at once.
    return [
      {
        command: ["java", "-Xmx128m", "-jar", tikaJar(), "--config", join(folder, "tika.xml")],
        env: { OMP_THREAD_LIMIT: "1" },
      },
    ];
  },
  ready: ({ ports }) => answers(`http://127.0.0.1:${ports[0]}/version`),
  settings: ({ ports }) => ({ HARVESTER_TIKA_URL: `http://127.0.0.1:${ports[0]}` }),
};

const mongod = (): string[] => condaProgram(`mongodb=${VERSIONS.mongo}`, "mongod");

export const mongo: Server = {
  portCount: 1,
  install: mongod,
  launches({ folder, ports: [port] }) {
    if (!existsSync(join(folder, "data"))) makeCertificate(folder);
    mkdirSync(join(folder, "data"), { recursive: true });
    const tls = [
      "--tlsMode",
      "allowTLS",
      "--tlsCertificateKeyFile",
      "keystore.pem",
      "--tlsCAFile",
      "cert.pem",
      "--tlsAllowConnectionsWithoutCertificates",
    ];
    const flags = [
      "--bind_ip",
      "127.0.0.1",
      "--port",
      String(port),
      "--dbpath",
      "data",
      "--nounixsocket",
      "--quiet",
      "--wiredTigerCacheSizeGB",
      "0.25",
    ];
    return [{ command: [...mongod(), ...flags, ...tls] }];
  },
  ready: async ({ ports }) =>
    (await MongoClient.connect(`mongodb://127.0.0.1:${ports[0]}`, { serverSelectionTimeoutMS: 1000 })).close(),
  settings: ({ folder, ports }) => ({
    HARVESTER_MONGO_URL: `mongodb://127.0.0.1:${ports[0]}/harvester`,
    TEST_MONGO_CA: join(folder, "cert.pem"),
  }),
};

function openSearchHome(): string {
  requireJava();
  return dirname(
    dirname(findIn(condaPackages([`opensearch=${VERSIONS.search}`], ["--no-deps"]), "config/opensearch.yml")),
  );
}

export const search: Server = {
  portCount: 2,
  install: openSearchHome,
  launches({ folder, ports: [http, transport] }) {
    const home = openSearchHome();
    const config = join(folder, "config");
    mkdirSync(join(home, "plugins"), { recursive: true });
    mkdirSync(join(folder, "tmp"), { recursive: true });
    cpSync(join(home, "config"), config, { recursive: true });
    const options = readFileSync(join(config, "jvm.options"), "utf8");
    writeFileSync(join(config, "jvm.options"), options.replace(/^.*(loggc|Xlog:gc|-Xm[sx]|AlwaysPreTouch).*$/gm, ""));
    const settings = {
      "network.host": "127.0.0.1",
      "http.port": http,
      "transport.port": transport,
      "discovery.type": "single-node",
      "path.data": join(folder, "data"),
      "path.logs": join(folder, "logs"),
      "cluster.routing.allocation.disk.threshold_enabled": false,
    };
    writeFileSync(
      join(config, "opensearch.yml"),
      Object.entries(settings)
        .map(([name, value]) => `${name}: ${value}\n`)
        .join(""),
    );
    const env = {
      OPENSEARCH_PATH_CONF: config,
      OPENSEARCH_TMPDIR: join(folder, "tmp"),
      OPENSEARCH_JAVA_OPTS: "-Xms1g -Xmx1g",
      OPENSEARCH_JAVA_HOME: "/usr",
    };
    return [{ command: [...AS_NOBODY, "bash", join(home, "bin/opensearch")], env }];
  },
  ready: ({ ports }) => answers(`http://127.0.0.1:${ports[0]}/_cluster/health?wait_for_status=yellow&timeout=2s`),
  settings: ({ ports }) => ({ HARVESTER_ELASTICSEARCH_URL: `http://127.0.0.1:${ports[0]}` }),
};

const sshd = (): string => debianPackage("openssh-server", "/usr/sbin/sshd");

export const sftp: Server = {
  portCount: 1,
  install: sshd,
  launches({ folder, ports: [port] }) {
    const program = sshd();
    for (const name of ["host_key", "user_key"]) {
      if (!existsSync(join(folder, name)))
        run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", join(folder, name)]);
    }
    if (process.getuid?.() === 0) mkdirSync("/run/sshd", { recursive: true });
    const lines = [
      ...[`ListenAddress 127.0.0.1:${port}`, `HostKey ${folder}/host_key`, `PidFile ${folder}/pid`],
      ...[
        `AuthorizedKeysFile ${folder}/user_key.pub`,
        "StrictModes no",
        "PasswordAuthentication no",
        "KbdInteractiveAuthentication no",
      ],
      ...["Subsystem sftp internal-sftp", "ForceCommand internal-sftp", "DisableForwarding yes"],
    ];
    writeFileSync(join(folder, "sshd_config"), `${lines.join("\n")}\n`);
    return [{ command: [program, "-D", "-e", "-f", join(folder, "sshd_config")] }];
  },
  async ready({ ports }) {
    const socket = connect(ports[0]!, "127.0.0.1");
    await once(socket, "data").finally(() => socket.destroy());
  },
  settings: ({ folder, ports }) => ({
    TEST_SFTP_PORT: String(ports[0]),
    TEST_SFTP_USER: userInfo().username,
    TEST_SFTP_KEYS: folder,
  }),
};

export const hdfs: Server = {
  portCount: 5,
  heavy: true,
  install: () => mavenClassPath(HADOOP_JARS),
  launches({ folder, ports }) {
    requireJava();
    const addresses = [
      "namenode.http-address",
      "namenode.rpc-address",
      "datanode.address",
      "datanode.http.address",
      "datanode.ipc.address",
    ];
    const settings = {
      ...Object.fromEntries(addresses.map((name, i) => [`dfs.${name}`, `127.0.0.1:${ports[i]}`])),
      "fs.defaultFS": `hdfs://127.0.0.1:${ports[1]}`,
      "hadoop.tmp.dir": join(folder, "data"),
      "dfs.datanode.hostname": "127.0.0.1",
      "dfs.replication": 1,
      "dfs.permissions.enabled": false,
      "dfs.namenode.safemode.extension": 0,
    };
    const properties = Object.entries(settings).map(
      ([name, value]) => `<property><name>${name}</name><value>${value}</value></property>`,
    );
    writeFileSync(join(folder, "core-site.xml"), `<configuration>${properties.join("")}</configuration>\n`);
    writeFileSync(join(folder, "hdfs-site.xml"), `<configuration>${properties.join("")}</configuration>\n`);
    writeFileSync(join(folder, "log4j.properties"), LOG4J);
    // The jars leave out the web pages, and the servers only need their folders.
    for (const app of ["hdfs", "datanode", "static"]) mkdirSync(join(folder, "webapps", app), { recursive: true });
    const java = [
      "java",
      "-Xmx256m",
      "--add-opens=java.base/java.lang=ALL-UNNAMED",
      "-cp",
      `${folder}:${mavenClassPath(HADOOP_JARS)}`,
    ];
    const [nameNode, dataNode] = ["namenode.NameNode", "datanode.DataNode"].map((name) => [
      ...java,
      `org.apache.hadoop.hdfs.server.${name}`,
    ]);
    if (!existsSync(join(folder, "data"))) run([...nameNode!, "-format", "-nonInteractive"]);
    return [{ command: nameNode! }, { command: dataNode! }];
  },
  async ready({ ports }) {
    const state = await (
      await answers(`http://127.0.0.1:${ports[0]}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState`)
    ).text();
    if (!/"NumLiveDataNodes" : 1/.test(state) || !state.includes("Operational"))
      throw new Error("it has no data node yet");
  },
  settings: ({ ports }) => ({ TEST_HDFS_URL: `http://127.0.0.1:${ports[0]}/webhdfs/v1/harvester?user.name=harvester` }),
};
