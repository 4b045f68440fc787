import { ActionBroker } from "../../clients/action-broker.js";
import { patiently, type RetryPolicy } from "../../clients/outage.js";
import { SpeechServer } from "../../clients/speech.js";
import { requireSetting, type Settings } from "../../schema/settings/settings.js";
import { Extractor } from "../extract/extractor.js";
import type { Tools } from "./work.js";

/** The servers that actions use. Each is opened when it is first needed, and waited for when it is away. */
export class Toolbox {
  private opened: { extractor?: Extractor; speech?: SpeechServer; broker?: Promise<ActionBroker> } = {};

  constructor(
    private readonly settings: Settings,
    private readonly retryPolicy: RetryPolicy,
  ) {}

  extractor(): Extractor {
    requireSetting(this.settings.documents.tikaUrl, "HARVESTER_TIKA_URL", "documents");
    return (this.opened.extractor ??= new Extractor(this.settings.documents, this.retryPolicy));
  }

  broker(): Promise<ActionBroker> {
    return (this.opened.broker ??= ActionBroker.open(
      requireSetting(this.settings.rabbitmqUrl, "HARVESTER_RABBITMQ_URL", "send-to-queue"),
    ));
  }

  toolsFor(original: Tools["original"]): Tools {
    const { retryPolicy, settings, opened } = this;
    const speech = (): SpeechServer =>
      (opened.speech ??= new SpeechServer(
        requireSetting(settings.documents.speech, "HARVESTER_SPEECH_URL", "the action speech"),
        retryPolicy.signal,
      ));
    return {
      original,
      extractor: () => this.extractor(),
      transcribe: (audio, options) => patiently(retryPolicy, () => speech().transcribe(audio, options)),
      send: (queue, id, message) =>
        patiently(retryPolicy, async () => (await this.broker()).deliver(queue, id, message)),
      pause: (ms) => retryPolicy.clock.sleep(ms, retryPolicy.signal),
    };
  }

  async close(): Promise<void> {
    const { extractor, speech, broker } = this.opened;
    extractor?.close();
    speech?.close();
    await (await broker)?.close();
  }
}
