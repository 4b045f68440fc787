import { ActionBroker } from "../../clients/action-broker.js";
import { type Patience, patiently } from "../../clients/outage.js";
import { SpeechServer } from "../../clients/speech.js";
import { requireSetting, type Settings } from "../../schema/settings/settings.js";
import { Extractor } from "../extract/extractor.js";
import type { Tools } from "./work.js";

/** The servers that actions use. Each is opened when it is first needed, and waited for when it is away. */
export class Toolbox {
  private opened: { extractor?: Extractor; speech?: SpeechServer; broker?: Promise<ActionBroker> } = {};

  constructor(
    private readonly settings: Settings,
    private readonly patience: Patience,
  ) {}

  extractor(): Extractor {
    requireSetting(this.settings.documents.tikaUrl, "HARVESTER_TIKA_URL", "documents");
    return (this.opened.extractor ??= new Extractor(this.settings.documents, this.patience));
  }

  broker(): Promise<ActionBroker> {
    return (this.opened.broker ??= ActionBroker.open(
      requireSetting(this.settings.rabbitmqUrl, "HARVESTER_RABBITMQ_URL", "send-to-queue"),
    ));
  }

  toolsFor(original: Tools["original"]): Tools {
    const { patience, settings, opened } = this;
    const speech = (): SpeechServer =>
      (opened.speech ??= new SpeechServer(
        requireSetting(settings.documents.speech, "HARVESTER_SPEECH_URL", "the action speech"),
        patience.signal,
      ));
    return {
      original,
      extractor: () => this.extractor(),
      transcribe: (audio, options) => patiently(patience, () => speech().transcribe(audio, options)),
      send: (queue, id, message) => patiently(patience, async () => (await this.broker()).deliver(queue, id, message)),
      pause: (ms) => patience.clock.sleep(ms, patience.signal),
    };
  }

  async close(): Promise<void> {
    const { extractor, speech, broker } = this.opened;
    extractor?.close();
    speech?.close();
    await (await broker)?.close();
  }
}
