import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { espeak } from "../../../scripts/services/whisper.js";
import { apiServer, reply } from "../../support/api.js";
import { DOCUMENT_SERVERS, documentWorld } from "../../support/documents.js";
import { ruleOf, WAV } from "../../support/workflows.js";
import { codes, ownServers, scratchFile, withServers } from "../../support/world.js";

withServers(DOCUMENT_SERVERS, "a workflow", () => {
  test("with speech sends audio to a transcription server, and tells a bad file from a bad server", async () => {
    const words = [{ word: "Hello", start: 0, end: 0.5 }];
    const replies = [
      reply(503),
      reply(500),
      { text: "Hello turbine", language: "english", words },
      reply(400, { error: { message: "bad audio" } }),
      reply(401),
    ];
    const server = await apiServer((_, n) => replies[n - 1]);
    const world = await documentWorld({
      env: { HARVESTER_SPEECH_URL: `${server.url}/v1`, HARVESTER_SPEECH_API_KEY: "key" },
    });
    const receipts = [];
    for (const name of ["a", "b", "c"]) {
      await world.add({ [`${name}.wav`]: WAV, [`${name}.txt`]: "not audio" });
      receipts.push(await world.run({ workflow: ruleOf({ type: "speech", word_times: true, language: "en" }) }));
    }
    expect(receipts.map(({ errors }) => codes(errors))).toEqual([[], ["DOCUMENT_UNREADABLE"], ["SPEECH_REFUSED"]]);
    expect([await world.found("turbine"), (await world.byName())["a.wav"].fields]).toEqual([
      ["a.wav"],
      { speech: { language: "english", words } },
    ]);
    expect(server.requests[0]).toMatchObject({
      ...{ path: "/v1/audio/transcriptions", headers: { authorization: "Bearer key" } },
      body: expect.stringMatching(
        /filename="audio.wav"[^]*whisper-1[^]*verbose_json[^]*timestamp_granularities\[\]"\s+word/,
      ),
    });
  });
});

withServers([...DOCUMENT_SERVERS, "speech"], "a real Whisper model", () => {
  test("transcribes synthesised speech, with word times", async () => {
    const services = await ownServers("speech");
    const world = await documentWorld({ env: services.settings() });
    await world.add({
      "call.wav": readFileSync(synthesised("It is cold today. Please call the office in the morning.")),
    });
    await world.run({ workflow: ruleOf({ type: "speech", word_times: true, language: "en" }, { type: "language" }) });
    const [{ fields }] = await world.records();
    expect([await world.found('"it is cold today" "please call" "office in the morning"'), fields.language]).toEqual([
      ["call.wav"],
      "en",
    ]);
    const [call, office] = ["call", "office"].map((word) => fields.speech.words.find((one) => one.word === word));
    expect([call.start > 0, call.end <= office.start, office.end < fields.speech.duration]).toEqual([true, true, true]);
  });
});

function synthesised(text) {
  const file = scratchFile("speech.wav", "");
  execFileSync(espeak(), ["-s", "140", "-w", file, text]);
  return file;
}
