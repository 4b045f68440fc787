import { unzipSync } from "fflate";
import { patiently, type RetryPolicy } from "../../clients/outage.js";
import { Dropped, type Parsed, type ParseOptions, Tika, Unreadable } from "../../clients/tika.js";
import { HarvesterError } from "../../lib/problem.js";
import type { Remark } from "../../schema/documents/documents.js";
import type { DocumentSettings } from "../../schema/settings/settings.js";
import type { Metadata } from "../catalog/record.js";
import { isCutOff } from "./cut-off.js";
import { inUtf8 } from "./encoding.js";
import { withAllAlternatives, withMissingParagraphs } from "./mail-parts.js";
import { preparedMarkup } from "./markup.js";
import { correctedType, MAIL_TYPE, MAILBOX_TYPE, messageIn } from "./media-type.js";
import { howToInstall, missingLanguageWarning, otherLanguagesIn } from "./ocr-languages.js";
import { isScannable, NO_OCR_NEED, type OcrNeed, ocrNeedOf, ocrWarningsOf, unreadImageWarnings } from "./ocr-need.js";
import { checkParsed, hasEmbedded, isContainer, metadataOf, typeOf, valuesOf, warningsOf } from "./parsed.js";
import { isPdf, type PdfSurvey, surveyPdf, UNSURVEYED } from "./pdf-survey.js";
import { isPicture } from "./pictures.js";
import { withSlidesInOrder } from "./slides.js";
import { type Text, textOf } from "./text.js";

export interface Extraction extends Text {
  type: string;
  metadata: Metadata;
  warnings: Remark[];
  /** The languages, if OCR was used. */
  ocr?: string;
  /** Set if the document needs OCR. */
  unscanned?: OcrNeed;
  /** It has pages or pictures, so that OCR can be forced on it. */
  isScannable?: boolean;
}

interface ScanOptions {
  type: string;
  extension: string;
  need?: OcrNeed;
  /** Default: those of the settings. */
  languages?: string;
  /** Read every page and picture, whatever the need. */
  isForced?: boolean;
}

interface Member {
  path: string;
  bytes: Buffer;
}

/**
 * Tika may crash for unrelated reasons, so a file is blamed only after this many crashes with no other request in
 * flight.
 */
const CRASHES_ALONE = 2;
/** Tika reads all of a file's pictures in one request, and gives up on a request after five minutes. */
const MAX_PICTURES = 100;
/** What Tesseract says of an image that it cannot decode. */
const UNDECODABLE = /Error in pixRead|Error in (?:gifToPix|findFileFormat)|cannot be read!/;
/** Tika puts this before a name that an archive has twice. */
const RANDOM_PREFIX = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}-/;

/** Gets text out of files through Tika. It waits out an outage, and throws `Unreadable` for a file's own fault. */
export class Extractor {
  private readonly tika: Tika;
  private readonly ocrTika: Tika;
  private readonly underWay = new Set<Promise<unknown>>();
  private suspects: Promise<unknown> = Promise.resolve();
  private readonly facts = new Map<string, Promise<unknown>>();

  constructor(
    private readonly settings: DocumentSettings,
    private readonly retryPolicy: RetryPolicy,
  ) {
    this.tika = new Tika(settings.tikaUrl!, "HARVESTER_TIKA_URL", retryPolicy.signal);
    this.ocrTika = settings.ocrUrl
      ? new Tika(settings.ocrUrl, "HARVESTER_TIKA_OCR_URL", retryPolicy.signal)
      : this.tika;
  }

  /** `isSkipped` is asked as soon as the type is known. */
  async extract(bytes: Buffer, extension: string, isSkipped: (type: string) => boolean): Promise<Extraction> {
    // Archive members are read one by one later, under limits. Only a PDF is parsed with its embedded files at once,
    // since its plain parse does not show whether it has any.
    const survey = surveyOf(bytes);
    const parse = async (content: Buffer, embedded: boolean, type?: string): Promise<Parsed[]> => {
      const parsed = await this.ask(this.tika, () =>
        this.tika.parse(content, {
          embedded,
          type,
          detectsAngles: survey.mayHaveTurnedText,
          pdfPictures: survey.mayHavePictures ? "listed" : undefined,
        }),
      );
      return withSlidesInOrder(parsed, bytes);
    };
    // Naming the type spares Tika its detection, which is a tenth of its work on a PDF.
    let all = await (isPdf(bytes) ? parse(bytes, true, "application/pdf") : parse(bytes, false));
    const corrected = correctedType(typeOf(all[0]!), bytes, extension);
    if (corrected) all = await parse(corrected === MAIL_TYPE ? messageIn(bytes) : bytes, false, corrected);
    const recoded = await inUtf8(typeOf(all[0]!), bytes, valuesOf(all[0]!, "Content-Encoding")[0]);
    const prepared = preparedMarkup(typeOf(all[0]!), recoded?.bytes ?? bytes, extension) ?? recoded?.bytes;
    if (prepared) all = await parse(prepared, false, recoded && typeOf(all[0]!));
    const type = typeOf(all[0]!);
    if (isSkipped(type)) return extractionOf(all, bytes);
    try {
      checkParsed(all[0]!);
    } catch (error) {
      throw Object.assign(error as Unreadable, { type });
    }
    if (!isPdf(bytes) && !isContainer(type) && hasEmbedded(all[0]!)) all = await parse(prepared ?? bytes, true);
    const mixed = type === MAIL_TYPE ? withAllAlternatives(messageIn(bytes)) : undefined;
    if (mixed) all[0] = withMissingParagraphs(all[0]!, (await parse(mixed, false, MAIL_TYPE))[0]!);
    const extraction = extractionOf(all, bytes);
    if (recoded?.warning) extraction.warnings.push(recoded.warning);
    const unscanned = ocrNeedOf(all, survey.textLayers, /\S/.test(extraction.text));
    return { ...extraction, unscanned, isScannable: isScannable(all) };
  }

  /** Reads the file again, with OCR for the pages and pictures that need it. */
  async scan(bytes: Buffer, options: ScanOptions): Promise<Extraction> {
    const { type, extension, need = NO_OCR_NEED, languages = this.settings.ocrLanguages, isForced = false } = options;
    await this.checkOcr(languages);
    const hasTooMany = need.pictures > MAX_PICTURES && !isForced;
    if (hasTooMany && type !== "application/pdf") throw new Unreadable("OCR_NEEDED", tooManyPictures(need));
    const recoded = await inUtf8(type, bytes);
    const content = preparedMarkup(type, recoded?.bytes ?? bytes, extension) ?? recoded?.bytes ?? bytes;
    const readIn = async (chosen: string): Promise<Parsed[]> => {
      const request: ParseOptions = {
        embedded: true,
        // Tesseract reads WebP, but Tika hands it only the types on its own list.
        type: type === "image/webp" ? "image/ocr-png" : undefined,
        detectsAngles: surveyOf(bytes).mayHaveTurnedText,
        pdfPictures: need.pictures > 0 && !hasTooMany ? "read" : undefined,
        ocr: {
          languages: chosen,
          pages: isForced || need.drawsAllPages ? "all" : "empty",
          drawsText: isForced || need.hasUnmappedText || !need.drawsAllPages,
        },
      };
      const all = await this.ask(this.ocrTika, () => this.ocrTika.parse(content, request));
      if (isPicture(type) && UNDECODABLE.test(valuesOf(all[0]!, "X-TIKA:EXCEPTION:container_exception").join()))
        throw new Unreadable("PICTURE_NOT_READ", "OCR cannot decode it, so it may be damaged");
      checkParsed(all[0]!);
      if (request.type) all[0] = { ...all[0], "Content-Type": type };
      return withSlidesInOrder(all, bytes);
    };
    try {
      let all = await readIn(languages);
      const others = otherLanguagesIn(all, languages);
      const installed: string[] = [];
      for (const language of others) if (await this.hasOcrLanguage(language)) installed.push(language);
      const used = [...installed, languages].join("+");
      if (installed.length > 0) all = await readIn(used);
      const extraction = extractionOf(all, bytes);
      extraction.warnings.push(...ocrWarningsOf(all, need));
      extraction.warnings.push(
        ...others.filter((language) => !installed.includes(language)).map(missingLanguageWarning),
      );
      if (recoded?.warning) extraction.warnings.push(recoded.warning);
      if (hasTooMany)
        extraction.warnings.push({
          code: "OCR_NEEDED",
          message: `A picture in it needs OCR, and ${tooManyPictures(need)}`,
        });
      return { ...extraction, ocr: used, isScannable: true };
    } catch (error) {
      if (!(error instanceof Unreadable) || error.code === "PICTURE_NOT_READ") throw error;
      throw new Unreadable("OCR_NEEDED", `that failed: ${error.message.replace(/^it cannot be read as \S+ /, "")}`);
    }
  }

  /** The direct members, in name order. Undefined if they hold more than `maxBytes`, or cannot be unpacked. */
  async members(bytes: Buffer, type: string, maxBytes: number): Promise<Member[] | undefined> {
    const content = type === MAIL_TYPE ? messageIn(bytes) : bytes;
    const hint = type === MAIL_TYPE || type === MAILBOX_TYPE ? type : undefined;
    const zip = await this.ask(this.tika, () => this.tika.unpack(content, maxBytes, hint));
    if (!zip?.length) return zip && [];
    const members = Object.entries(unzipSync(zip)).map(([path, { buffer, byteOffset, length }]) => ({
      path: path.replace(RANDOM_PREFIX, ""),
      bytes: Buffer.from(buffer, byteOffset, length),
    }));
    return members.sort((a, b) => (a.path === b.path ? a.bytes.compare(b.bytes) : a.path < b.path ? -1 : 1));
  }

  close(): void {
    this.tika.close();
    this.ocrTika.close();
  }

  private async checkOcr(languages: string): Promise<void> {
    const { ocrTika } = this;
    if (!(await this.ask(ocrTika, () => this.once("hasOcr", () => ocrTika.version().then(() => ocrTika.hasOcr())))))
      throw new Unreadable("OCR_NEEDED", "Tika has no Tesseract");
    for (const language of languages.split("+")) {
      if (await this.hasOcrLanguage(language)) continue;
      throw new Unreadable("OCR_NEEDED", `Tika's Tesseract lacks the language ${language}. ${howToInstall(language)}`);
    }
  }

  /** Only a language that is there is remembered, since a missing one may be installed while a worker runs. */
  private async hasOcrLanguage(language: string): Promise<boolean> {
    const name = `language ${language}`;
    const isThere = await this.ask(this.ocrTika, () => this.once(name, () => this.ocrTika.hasOcrLanguage(language)));
    if (!isThere) this.facts.delete(name);
    return isThere;
  }

  /** Caches the result of `ask` under `name`. A failure is not cached, since a worker keeps running after an outage. */
  private once<T>(name: string, ask: () => Promise<T>): Promise<T> {
    if (!this.facts.has(name))
      this.facts
        .set(name, ask())
        .get(name)!
        .catch(() => this.facts.delete(name));
    return this.facts.get(name) as Promise<T>;
  }

  /**
   * Sends a request to Tika. A Tika crash fails every request in flight, so each of those is then retried in isolation.
   */
  private async ask<T>(tika: Tika, request: () => Promise<T>): Promise<T> {
    await patiently(this.retryPolicy, () => this.once("version", () => this.tika.version()));
    for (let seen; seen !== this.suspects;) await (seen = this.suspects);
    const answer = patiently(this.retryPolicy, () => request().catch(unlessDropped));
    this.underWay.add(answer);
    try {
      return await answer.finally(() => this.underWay.delete(answer));
    } catch (error) {
      if (!(error instanceof Suspect)) throw error;
    }
    const alone = this.suspects.then(() => Promise.allSettled(this.underWay)).then(() => this.askAlone(tika, request));
    this.suspects = alone.catch(() => undefined);
    return alone;
  }

  private async askAlone<T>(tika: Tika, request: () => Promise<T>): Promise<T> {
    for (let crashes = 0; crashes < CRASHES_ALONE; crashes++) {
      try {
        return await patiently(this.retryPolicy, () => tika.version().then(() => request().catch(unlessDropped)));
      } catch (error) {
        if (!(error instanceof Suspect)) throw error;
      }
    }
    throw new Unreadable("DOCUMENT_CRASHES_TIKA", "Tika crashes or times out on it each time");
  }
}

/** Any other file may embed a PDF. */
function surveyOf(bytes: Buffer): PdfSurvey {
  return isPdf(bytes) ? surveyPdf(bytes) : UNSURVEYED;
}

function tooManyPictures({ pictures }: OcrNeed): string {
  return `it has ${pictures} pictures. More than ${MAX_PICTURES} are read only if the action ocr has "force"`;
}

function extractionOf(all: Parsed[], bytes: Buffer): Extraction {
  const own = all[0]!;
  const type = typeOf(own);
  const text = textOf(all);
  const warnings = [...warningsOf(all), ...unreadImageWarnings(own)];
  if (isCutOff(bytes, type))
    warnings.unshift({ code: "CUT_OFF", message: "It stops before its end, so some of its content may be missing" });
  return { type, ...text, metadata: metadataOf(own, text.pageStarts.length), warnings };
}

class Suspect extends HarvesterError {}

function unlessDropped(error: unknown): never {
  throw error instanceof Dropped ? new Suspect(error.code, error.message, error.hint) : error;
}
