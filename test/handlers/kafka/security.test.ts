import { join } from "node:path";
import { expect, test } from "vitest";
import { PASSWORD, USER } from "../../../scripts/services/server.js";
import { harvester } from "../../support/cli.js";
import { numbered, topicWorld } from "../../support/kafka.js";
import { codes, serverSettings, withServers } from "../../support/world.js";

withServers(["kafka"], "other brokers", () => {
  const {
    TEST_KAFKA_SASL_BROKERS: saslBrokers,
    TEST_KAFKA_MUTUAL_BROKERS: mutualBrokers,
    TEST_KAFKA_CERTIFICATES = "",
  } = serverSettings;
  const [ca, key] = ["cert.pem", "key.pem"].map((name) => join(TEST_KAFKA_CERTIFICATES, name));
  const withSasl = (mechanism, password) => ({
    brokers: [saslBrokers],
    ssl: { ca },
    sasl: { mechanism, username: USER, password },
  });

  test.each([
    ["PLAIN", withSasl("PLAIN", "${secret:P}")],
    ["SCRAM-SHA-256", withSasl("scram-sha-256", PASSWORD)],
    ["SCRAM-SHA-512", withSasl("scram-sha-512", PASSWORD)],
    ["a client certificate", { brokers: mutualBrokers, ssl: { ca, cert: ca, key } }],
  ])("are read over TLS with %s, and no password is stored", async (_, source) => {
    const world = await topicWorld({ env: { HARVESTER_SECRET_P: PASSWORD } });
    await world.produce(numbered(3));
    expect(await world.run({ type: "external-kafka", ...source })).toMatchObject({
      state: "completed",
      notices: [],
      counts: { written: 3 },
    });
    expect(JSON.stringify(await world.contents(""))).not.toContain(PASSWORD);
  });

  test.each([
    ["a wrong PLAIN password", withSasl("plain", "hush"), "KAFKA_UNAUTHORIZED", "password"],
    ["a wrong SCRAM password", withSasl("scram-sha-512", "hush"), "KAFKA_UNAUTHORIZED", "password"],
    ["no SASL", { brokers: saslBrokers, ssl: { ca } }, "KAFKA_UNREACHABLE", "SASL"],
    ["an unknown CA", { brokers: saslBrokers, ssl: true }, "KAFKA_UNREACHABLE", "self-signed"],
    ["no client certificate", { brokers: mutualBrokers, ssl: { ca } }, "KAFKA_UNREACHABLE", "certificate"],
  ])("with %s fail the run, and the error says what to check", async (_, source, code, words) => {
    const world = await topicWorld();
    const { state, errors } = await world.run({ type: "external-kafka", ...source });
    expect([state, codes(errors)]).toEqual(["failed", [code]]);
    expect(JSON.stringify(errors)).toContain(words);
    expect(JSON.stringify(errors)).not.toContain("hush");
  });

  test("the platform's own can need TLS and SASL too, and doctor checks them", async () => {
    const world = await topicWorld();
    const env = {
      ...world.env,
      HARVESTER_KAFKA_BROKERS: saslBrokers,
      HARVESTER_KAFKA_SSL: "true",
      NODE_EXTRA_CA_CERTS: ca,
    };
    expect(await harvester(["doctor"], { ...env, HARVESTER_KAFKA_SASL: `plain:${USER}:${PASSWORD}` })).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/ok +kafka/),
    });
    expect(await harvester(["doctor"], env)).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/failed +kafka/),
    });
    const { stderr } = await harvester(["run", world.configFile()], { HARVESTER_STORE: world.env.HARVESTER_STORE });
    expect(stderr).toContain("HARVESTER_KAFKA_BROKERS is not set");
  });
});
