import { hash } from "node:crypto";
import { fileTypeFromBuffer } from "file-type";
import { Unreadable } from "../../clients/tika.js";
import { digest } from "../../lib/digest.js";
import { bytesOf } from "../../lib/units.js";
import { DOCUMENT_DEFAULTS, type Documents, type Remark } from "../../schema/documents/documents.js";
import { type DocumentRecord, namingOf, READER_VERSION, UNKNOWN_TYPE, withShortNames } from "../catalog/record.js";
import type { Edit } from "../redaction/finders/matches.js";
import type { Known } from "../redaction/finders/personal-data.js";
import { scrubberOf } from "../redaction/matchers.js";
import { nameRedactorOf, withRedactedNames } from "../redaction/names.js";
import { editText } from "../redaction/redaction.js";
import { moveOn, redactAgain } from "../workflow/perform.js";
import { type Plan, redacts, uses } from "../workflow/plan.js";
import { start } from "../workflow/rules/engine.js";
import { isSkipped, type Redacted, skipped, type Work } from "../workflow/work.js";
import { isGzipCutOff } from "./cut-off.js";
import type { Extraction, Extractor } from "./extractor.js";
import { finalWarningsOf, stepWarningsOf } from "./gaps.js";
import { inlineTestOf } from "./mail-parts.js";
import { memberTimesOf } from "./member-times.js";
import { isContainer } from "./parsed.js";

export interface ReaderParts {
  extractor(): Extractor;
  /** Takes the work to the workflow's end. */
  run(work: Work, bytes: Buffer): Promise<Work>;
  /** An earlier extraction of identical content, if there is one to reuse. */
  twinOf(record: DocumentRecord, plan: Plan): Promise<Extraction | undefined>;
  /** Saves a document. A source file is saved after its members. */
  keep(record: DocumentRecord, text: string): Promise<void>;
  now(): Date;
}

/** The state of reading one source file: its workflow, and how many more members and bytes may be unpacked. */
interface ExtractionState {
  plan: Plan;
  keep: ReaderParts["keep"];
  members: number;
  bytes: number;
  /** Members whose saving is deferred until the whole source file is read. See `hasUndecidedHolder`. */
  held: Work[];
}

const SNIFFED_BYTES = 4100;
const MAX_MESSAGE_CHARACTERS = 500;

/** Takes a source file, and all its members, through a workflow. */
export class DocumentReader {
  readonly maxBytes: number;
  private readonly limits: typeof DOCUMENT_DEFAULTS;
  /** The reads in progress, by SHA-256, so that identical files which arrive together are extracted only once. */
  private readonly underWay = new Map<string, Promise<unknown>>();

  constructor(
    private readonly parts: Omit<ReaderParts, "keep">,
    private readonly documents: Documents,
  ) {
    this.limits = { ...DOCUMENT_DEFAULTS, ...documents };
    this.maxBytes = bytesOf(this.limits.max_size);
  }

  /** `root` has its true names, and `keep` gets redacted ones. Of a file past the size limit, `bytes` is only the start. */
  read(root: DocumentRecord, bytes: Buffer, plan: Plan, keep: ReaderParts["keep"]): Promise<void> {
    return this.take(
      root,
      bytes,
      0,
      { steps: [], known: {} },
      { plan, keep, members: this.limits.max_members, bytes: this.maxBytes, held: [] },
    );
  }

  private async take(
    given: DocumentRecord,
    bytes: Buffer,
    depth: number,
    above: Redacted,
    state: ExtractionState,
    isInline = false,
  ): Promise<void> {
    const { sha256 } = given.attrs;
    const keep = (work: Work): Promise<void> => {
      Object.assign(above.known, work.redacted.known);
      return this.keep(work, state);
    };
    // Files with the same SHA-256 take turns. A container is unpacked after its turn, to avoid a deadlock: it may hold
    // a copy of another container that is waiting for this one.
    const turn = (this.underWay.get(sha256) ?? Promise.resolve()).then(async () => {
      const begun = await this.begin(given, bytes, above, state.plan);
      const work = await this.parts.run({ ...begun, isInline }, bytes);
      return work.isExtracted && !work.reason && isContainer(work.record.attrs.mime_type) ? work : keep(work);
    });
    const ended = turn
      .catch(() => undefined)
      .then(() => void (this.underWay.get(sha256) === ended && this.underWay.delete(sha256)));
    this.underWay.set(sha256, ended);
    const container = await turn;
    if (!container) return;
    const known = digest(container.redacted.known);
    const paths = await this.open(container, bytes, depth, state);
    // The container's text lists its members' names, so redact it again if the members revealed more personal numbers.
    if (digest(container.redacted.known) !== known) await redactAgain(container);
    if (redacts(state.plan)) redactListedNames(container, paths);
    await keep(container);
  }

  private async keep(work: Work, state: ExtractionState): Promise<void> {
    if (hasUndecidedHolder(work)) {
      state.held.push(work);
      return;
    }
    const due = work.record.parent === undefined ? [...state.held.splice(0), work] : [work];
    for (const one of due) await state.keep(this.recordOf(one, work.redacted.known), one.reason ? "" : one.text);
  }

  private async begin(given: DocumentRecord, bytes: Buffer, above: Redacted, plan: Plan): Promise<Work> {
    const { _id, format, pipeline, file_name, root, parent, path, revision } = given;
    const attrs = {
      ...given.attrs,
      md5: bytes.length === given.attrs.size ? hash("md5", bytes) : undefined,
      mime_type:
        (await fileTypeFromBuffer(bytes.subarray(0, SNIFFED_BYTES)).catch(() => undefined))?.mime ?? UNKNOWN_TYPE,
    };
    const skipTypes =
      this.documents.skip_types ?? this.limits.skip_types.filter((type) => type !== "audio/*" || !uses(plan, "speech"));
    const work: Work = {
      plan,
      skipTypes,
      progress: start(),
      text: "",
      pageStarts: [],
      fields: {},
      record: {
        _id,
        format,
        pipeline,
        file_name,
        root,
        parent,
        path,
        attrs,
        revision: revision + 1,
        file_state: "PROCESSED",
        due: "index",
        warnings: [],
      },
      inherited: above.steps,
      redacted: { steps: [], known: structuredClone(above.known) },
    };
    // Skip media here, to avoid sending it to Tika. The UTF-16 byte-order mark is excluded: it also looks like MPEG
    // audio.
    const isMedia = /^(video|audio|image)\//.test(attrs.mime_type) && !(bytes[0] === 0xff && bytes[1] === 0xfe);
    if (isMedia && isSkipped(attrs.mime_type, skipTypes))
      work.reason = skipped(`${attrs.mime_type} is in documents.skip_types`);
    else if (attrs.size === 0) work.reason = skipped("it is empty");
    else if (attrs.size > this.maxBytes)
      work.reason = {
        code: "DOCUMENT_TOO_LARGE",
        message: `it is larger than documents.max_size (${this.limits.max_size})`,
      };
    // Called to fill `known`: a label in the file name can mark a number as personal, which the search of the text must
    // know.
    nameRedactorOf([plan], work.redacted.known)(file_name);
    if (work.reason) return work;
    work.twin = await this.parts.twinOf(work.record, plan);
    moveOn(work);
    return work;
  }

  /** Builds the record to store. A workflow that ended early may not have redacted, so none of its content is kept. */
  private recordOf(work: Work, known: Known): DocumentRecord {
    const { plan, progress, reason, text, fields } = work;
    const record = withRedactedNames(work.record, nameRedactorOf([plan], known));
    const redact = scrubberOf(plan, known);
    const scrub = (message: string): string => redact(message).slice(0, MAX_MESSAGE_CHARACTERS);
    const scrubbed = ({ code, message }: Remark): Remark => ({ code, message: scrub(message) });
    const always = {
      ...record,
      workflow: { name: plan.name, version: plan.version, digest: plan.digest },
      trace: progress.trace.map((entry) => ({ ...entry, why: scrub(entry.why) })),
    };
    if (reason) return { ...always, reason: scrubbed(reason), warnings: [], metadata: undefined };
    const metadata = withShortNames(record.metadata ?? { raw: [] });
    const stepWarnings = stepWarningsOf(work);
    const warnings = [...stepWarnings, ...finalWarningsOf(work)].map(scrubbed);
    // A record with truncated values counts as altered, so that they are not copied to a document that is yet to be
    // redacted.
    const isWhole =
      metadata.title === record.metadata?.title &&
      metadata.author === record.metadata?.author &&
      warnings.every(({ message }) => message.length < MAX_MESSAGE_CHARACTERS);
    // A copy of an inline picture that is attached elsewhere needs the warnings that were left out here.
    const hasAllWarnings = stepWarnings.length === record.warnings.length;
    const isAsRead = work.isExtracted && !work.isAltered && !work.unscanned && isWhole && hasAllWarnings;
    return {
      ...always,
      fields,
      warnings,
      metadata,
      reason: work.isIndexed ? undefined : skipped("its workflow does not index it"),
      document: {
        characters: text.length,
        page_starts: work.pageStarts,
        ocr: work.ocr,
        processed_at: this.parts.now(),
        reader: READER_VERSION,
        altered: isAsRead ? undefined : true,
      },
    };
  }

  /** Takes the members through the workflow, and returns their paths. */
  private async open(
    { record: parent, redacted }: Work,
    bytes: Buffer,
    depth: number,
    state: ExtractionState,
  ): Promise<string[]> {
    const { max_depth, max_members, max_size } = this.limits;
    const warn = (message: string): void => void parent.warnings.push({ code: "MEMBERS_NOT_READ", message });
    if (depth >= max_depth) {
      warn(`It is not opened, since it lies at documents.max_depth (${max_depth})`);
      return [];
    }
    const members = await this.parts
      .extractor()
      .members(bytes, parent.attrs.mime_type, state.bytes)
      .catch((error: unknown) => {
        if (!(error instanceof Unreadable)) throw error;
      });
    if (!members) {
      const otherWarnings = parent.warnings.filter(({ code }) => code !== "CUT_OFF");
      const isCutOff =
        otherWarnings.length < parent.warnings.length ||
        (parent.attrs.mime_type === "application/gzip" && (await isGzipCutOff(bytes, state.bytes)));
      const message = "It stops before its end, so its members cannot be unpacked";
      if (isCutOff) parent.warnings = [{ code: "CUT_OFF", message }, ...otherWarnings];
      else warn(`Its members are locked or damaged, or pass documents.max_size (${max_size})`);
      return [];
    }
    if (members.length > state.members)
      warn(`${members.length - state.members} of its members are past documents.max_members (${max_members})`);
    const taken = members.slice(0, state.members);
    state.members -= taken.length;
    state.bytes -= taken.reduce((sum, member) => sum + member.bytes.length, 0);

    const timeOf = memberTimesOf(bytes, parent.attrs.mime_type);
    const isInline = inlineTestOf(bytes, parent.attrs.mime_type);
    for (const [index, member] of taken.entries()) {
      const sha256 = hash("sha256", member.bytes);
      const { path } = member;
      const modified_at = timeOf(path) ?? parent.attrs.modified_at;
      const attrs = { ...parent.attrs, ...namingOf(path), size: member.bytes.length, sha256, modified_at };
      const place = {
        _id: digest([parent._id, index, sha256]),
        parent: parent._id,
        path,
        file_name: `${parent.file_name}/${path}`,
      };
      // The parent's revision has grown with each retry, so this one's does too.
      await this.take(
        { ...parent, ...place, attrs },
        member.bytes,
        depth + 1,
        redacted,
        state,
        isInline(path, member.bytes),
      );
    }
    return members.map(({ path }) => path);
  }
}

/** An archive's text lists its members, one a line. Names are redacted by more rules than text is. */
function redactListedNames(work: Work, paths: string[]): void {
  const redact = nameRedactorOf([work.plan], work.redacted.known);
  const names = new Set(paths);
  const edits: Edit[] = [];
  for (const { index, 0: line } of work.text.matchAll(/.+/g)) {
    const shown = names.has(line) ? redact(line) : line;
    if (shown !== line) edits.push({ start: index, end: index + line.length, text: shown });
  }
  editText(work, edits);
}

/** Whether a later member could still show that the name of this file's container holds personal data. */
function hasUndecidedHolder({ record: { file_name, path }, plan, redacted }: Work): boolean {
  if (path === undefined) return false;
  const holder = file_name.slice(0, -path.length - 1);
  return nameRedactorOf([plan], "unread")(holder) !== nameRedactorOf([plan], redacted.known)(holder);
}
