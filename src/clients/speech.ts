import { fileTypeFromBuffer } from "file-type";
import { MIB } from "../lib/limits.js";
import { HarvesterError } from "../lib/problem.js";
import { UNIT_MS } from "../lib/units.js";
import type { SpeechSettings } from "../schema/settings/settings.js";
import { HttpError } from "./http/message.js";
import { statusError } from "./http/status.js";
import { Transport } from "./http/transport.js";
import { Outage } from "./outage.js";
import { Unreadable } from "./tika.js";

/** Times are in seconds. */
export interface Word {
  word: string;
  start: number;
  end: number;
}

export interface Transcript {
  text: string;
  language?: string;
  duration?: number;
  words?: Word[];
}

interface Reply extends Partial<Transcript> {
  segments?: { text: string; words?: Word[] }[];
}

const SETTING = "HARVESTER_SPEECH_URL";
/** Below RabbitMQ's consumer time-out, which limits how long a worker may hold a task. */
const TIMEOUT_MS = 25 * UNIT_MS.m;

/** A Whisper server with the OpenAI transcription API. A plain `Error` from it is worth another try. */
export class SpeechServer {
  private readonly transport = new Transport({ timeoutMs: TIMEOUT_MS, maxBytes: 200 * MIB, tls: {} });

  constructor(
    private readonly settings: SpeechSettings,
    private readonly signal?: AbortSignal,
  ) {}

  async transcribe(
    audio: Buffer,
    { language, wordTimes }: { language?: string; wordTimes?: boolean },
  ): Promise<Transcript> {
    const form = new FormData();
    // Servers detect the format by extension. The real file name is not sent, since it may hold data to be redacted.
    form.set(
      "file",
      new Blob([audio as Buffer<ArrayBuffer>]),
      `audio.${(await fileTypeFromBuffer(audio))?.ext ?? "mp3"}`,
    );
    form.set("model", this.settings.model);
    form.set("response_format", "verbose_json");
    if (language) form.set("language", language);
    if (wordTimes) {
      for (const unit of ["word", "segment"]) form.append("timestamp_granularities[]", unit);
    }
    const { text, segments, words, ...reply } = await this.post(new Response(form));
    return {
      // whisper.cpp breaks the lines of `text` inside words.
      text: (segments?.map((segment) => segment.text).join("") ?? text!).trim(),
      language: reply.language,
      duration: reply.duration,
      words: wordTimes
        ? (words?.map(plainWord) ?? wordsOfTokens(segments?.flatMap((segment) => segment.words ?? []) ?? []))
        : undefined,
    };
  }

  close(): void {
    this.transport.close();
  }

  private async post(form: Response): Promise<Reply> {
    const { url, apiKey } = this.settings;
    const away = (reason: string): Outage => new Outage(`The speech server at ${url.origin}`, reason, SETTING);
    const request = {
      method: "POST" as const,
      url: new URL(url.href.replace(/(\/v1(\/audio\/transcriptions)?)?\/?$/, "/v1/audio/transcriptions")),
      headers: {
        "content-type": form.headers.get("content-type")!,
        ...(apiKey && { authorization: `Bearer ${apiKey}` }),
      },
      body: Buffer.from(await form.arrayBuffer()),
    };
    const answer = await this.transport.send(request, this.signal).catch((error: unknown) => {
      if (!(error instanceof HttpError) || error.code === "HTTP_TLS_FAILED") throw error;
      // A connection that breaks during the request may have been broken by this file, so that is not an outage.
      throw /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UNREACH/.test(error.message)
        ? away(error.message)
        : new Error(`the speech server ${error.message}`);
    });
    const { status, body } = answer;
    const { message: said } = await statusError(answer, (text) =>
      apiKey ? text.replaceAll(apiKey, "[hidden]") : text,
    );
    if ([429, 502, 503].includes(status)) throw away(`it ${said}`);
    if (status >= 500) throw new Error(`the speech server ${said}`);
    if (![200, 400, 413, 415, 422].includes(status))
      throw new HarvesterError(
        "SPEECH_REFUSED",
        `The speech server ${said}`,
        `Check ${SETTING}, HARVESTER_SPEECH_API_KEY and HARVESTER_SPEECH_MODEL.`,
      );
    const reply = status === 200 ? (JSON.parse(body.toString()) as Reply) : {};
    if (typeof reply.text === "string") return reply;
    throw new Unreadable("DOCUMENT_UNREADABLE", `the speech server ${said}`);
  }
}

function plainWord({ word, start, end }: Word): Word {
  return { word: word.trim(), start: Math.round(start * 1000) / 1000, end: Math.round(end * 1000) / 1000 };
}

/** Joins whisper.cpp's tokens into words. The first token of each word starts with a space. */
function wordsOfTokens(tokens: Word[]): Word[] | undefined {
  const words: Word[] = [];
  for (const token of tokens) {
    const last = words.at(-1);
    if (last && !/^\s|\p{sc=Han}/u.test(token.word))
      Object.assign(last, { word: last.word + token.word, end: token.end });
    else words.push({ ...token });
  }
  return words.length > 0 ? words.map(plainWord) : undefined;
}
