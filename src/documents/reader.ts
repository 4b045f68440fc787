import { hash } from "node:crypto";
import { extname } from "node:path/posix";
import { fileTypeFromBuffer } from "file-type";
import { Unreadable } from "../clients/tika.js";
import { digest } from "../schema/digest.js";
import { DOCUMENT_DEFAULTS, type Documents } from "../schema/documents.js";
import { bytesOf } from "../schema/units.js";
import type { ObjectStore } from "../storage/store.js";
import type { Catalog } from "./catalog.js";
import type { Extraction, Extractor } from "./extractor.js";
import { isContainer } from "./parsed.js";
import type { DocumentRecord } from "./record.js";
import { keepText, textOfRecord } from "./texts.js";

export interface ReaderParts {
  catalog: Catalog;
  extractor: Extractor;
  store: ObjectStore;
  ocrLanguages: string;
  now(): Date;
  /** A record is ready for the index. */
  onSaved(): void;
}

/** What one upload may still unpack to. */
interface Budget {
  members: number;
  bytes: number;
  /** The ids of the documents so far. */
  taken: string[];
}

export const UNKNOWN_TYPE = "application/octet-stream";
const SNIFFED_BYTES = 4100;

export function extensionOfName(name: string): string {
  return extname(name).slice(1).toLowerCase();
}

/** Reads an upload and all that is in it into the catalog. The upload's own record is written last, and ends the work. */
export class DocumentReader {
  readonly maxBytes: number;
  private readonly limits: Required<Documents>;
  /** By SHA-256, so that equal files which come together are read once too. */
  private readonly reading = new Map<string, Promise<unknown>>();

  constructor(
    private readonly parts: ReaderParts,
    documents: Documents,
  ) {
    this.limits = { ...DOCUMENT_DEFAULTS, ...documents };
    this.maxBytes = bytesOf(this.limits.max_size);
  }

  /** Of a file past the size limit, `bytes` is only the start. */
  async read(root: DocumentRecord, bytes: Buffer): Promise<void> {
    const budget: Budget = { members: this.limits.max_members, bytes: this.maxBytes, taken: [] };
    const isSaved = await this.take(root, bytes, 0, budget);
    const wasReadBefore = root.attrs.md5 !== undefined;
    // Under other limits, an earlier reading may have had other members.
    if (!isSaved || wasReadBefore)
      await this.parts.catalog.markDeleted({ root: root._id, _id: { $nin: isSaved ? budget.taken : [] } });
  }

  private async take(given: DocumentRecord, bytes: Buffer, depth: number, budget: Budget): Promise<boolean> {
    const { catalog } = this.parts;
    const { _id, format, pipeline, file_name, root, parent, path, revision } = given;
    budget.taken.push(_id);
    const attrs = { ...given.attrs, md5: bytes.length === given.attrs.size ? hash("md5", bytes) : undefined };
    const record: DocumentRecord = {
      _id,
      format,
      pipeline,
      file_name,
      root,
      parent,
      path,
      revision: revision + 1,
      file_state: "PROCESSED",
      due: "index",
      warnings: [],
      attrs,
    };
    // A container is opened after its turn, since it may hold a copy of another that is waiting for this one.
    const turn = (this.reading.get(attrs.sha256) ?? Promise.resolve()).then(async () => {
      await this.fill(record, bytes);
      return isContainer(attrs.mime_type) && !record.reason ? undefined : catalog.save(record);
    });
    const ended = turn
      .catch(() => undefined)
      .then(() => void (this.reading.get(attrs.sha256) === ended && this.reading.delete(attrs.sha256)));
    this.reading.set(attrs.sha256, ended);
    let isSaved: boolean | undefined = await turn;
    if (isSaved === undefined) {
      await this.open(record, bytes, depth, budget);
      isSaved = await catalog.save(record);
    }
    this.parts.onSaved();
    return isSaved;
  }

  private async fill(record: DocumentRecord, bytes: Buffer): Promise<void> {
    const { attrs } = record;
    const skip = (why: string): void => void (record.reason = { code: "SKIPPED", message: why });
    // A video is not worth sending. The mark of UTF-16 text is also how MPEG audio may start.
    const isUtf16 = bytes[0] === 0xff && bytes[1] === 0xfe;
    attrs.mime_type =
      (await fileTypeFromBuffer(bytes.subarray(0, SNIFFED_BYTES)).catch(() => undefined))?.mime ?? UNKNOWN_TYPE;
    if (!isUtf16 && /^(video|audio|image)\//.test(attrs.mime_type) && this.isSkipped(attrs.mime_type))
      return skip(`${attrs.mime_type} is in documents.skip_types`);
    if (attrs.size === 0) return skip("it is empty");
    try {
      if (attrs.size > this.maxBytes)
        throw new Unreadable("DOCUMENT_TOO_LARGE", `it is larger than documents.max_size (${this.limits.max_size})`);
      const found =
        (await this.seenBefore(record)) ?? (await this.parts.extractor.extract(bytes, (type) => this.isSkipped(type)));
      attrs.mime_type = found.type;
      if (this.isSkipped(found.type)) return skip(`${found.type} is in documents.skip_types`);
      if (found.type === UNKNOWN_TYPE) return skip("it is of no known type");
      const { text, pageStarts, ocr, metadata, warnings } = found;
      const kept = await keepText(this.parts.store, record, text);
      record.document = {
        ...kept,
        characters: text.length,
        page_starts: pageStarts,
        ocr,
        processed_at: this.parts.now(),
      };
      [record.metadata, record.warnings] = [metadata, warnings];
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      attrs.mime_type = (error as { type?: string }).type ?? attrs.mime_type;
      record.reason = { code: error.code, message: error.message };
    }
  }

  private async seenBefore({ _id, attrs, pipeline }: DocumentRecord): Promise<Extraction | undefined> {
    const { catalog, store, ocrLanguages } = this.parts;
    const twin = await catalog.get({
      ...{
        "attrs.sha256": attrs.sha256,
        file_state: { $ne: "DELETED" },
        reason: { $exists: false },
        warnings: { $size: 0 },
        metadata: { $exists: true },
      },
      _id: { $ne: _id },
      "document.ocr": { $in: [null, ocrLanguages] },
      // Another pipeline's long text may be in another store, or be deleted at any moment.
      $or: [{ pipeline }, { "document.content_key": { $exists: false } }],
    });
    if (!twin) return undefined;
    const { page_starts, ocr } = twin.document!;
    return {
      type: twin.attrs.mime_type,
      text: await textOfRecord(store, twin),
      pageStarts: page_starts,
      ocr,
      metadata: twin.metadata!,
      warnings: [],
    };
  }

  private async open(parent: DocumentRecord, bytes: Buffer, depth: number, budget: Budget): Promise<void> {
    const { extractor } = this.parts;
    const { max_depth, max_members, max_size } = this.limits;
    const warn = (message: string): void => void parent.warnings.push({ code: "MEMBERS_NOT_READ", message });
    if (depth >= max_depth) return warn(`It is not opened, since it lies at documents.max_depth (${max_depth})`);
    const members = await extractor.members(bytes, budget.bytes).catch((error: unknown) => {
      if (!(error instanceof Unreadable)) throw error;
    });
    if (!members) return warn(`Its members are locked or damaged, or pass documents.max_size (${max_size})`);
    if (members.length > budget.members)
      warn(`${members.length - budget.members} of its members are past documents.max_members (${max_members})`);
    const taken = members.slice(0, budget.members);
    budget.members -= taken.length;
    budget.bytes -= taken.reduce((sum, member) => sum + member.bytes.length, 0);

    for (const [index, { path, bytes }] of taken.entries()) {
      const sha256 = hash("sha256", bytes);
      const _id = digest([parent._id, index, path, sha256]);
      const name = path.slice(path.lastIndexOf("/") + 1);
      const attrs = { ...parent.attrs, name, extension: extensionOfName(name), size: bytes.length, sha256 };
      // The parent's revision has grown with each retry, so this one's does too.
      await this.take(
        { ...parent, _id, parent: parent._id, path, file_name: `${parent.file_name}/${path}`, attrs },
        bytes,
        depth + 1,
        budget,
      );
    }
  }

  private isSkipped(type: string): boolean {
    return this.limits.skip_types.some((pattern) => pattern === type || pattern === type.replace(/\/.*/, "/*"));
  }
}
