import { posix } from "node:path";
import { ZIP_NAME } from "../formats/zip/signature.js";
import { globOf, type Matcher, pathGlobOf } from "../lib/linear-regex.js";
import { plural } from "../lib/words.js";
import { asList } from "../schema/config/building-blocks.js";
import { type Config, readOptionsOf, selectionOf } from "../schema/config/config.js";
import type { Notice } from "../schema/stored/receipt.js";
import { foldersOf } from "../storage/log/key-allocator.js";
import { namesInNotice } from "./names-in-notice.js";

/** Which files `source.pattern` and `source.exclude` take. */
export class Selection {
  /** Undefined if every file is taken. */
  private readonly patterns?: Matcher[];
  private readonly excludes: Matcher[];
  /** What the patterns with a slash say of the folders above a file. An archive stands for a folder. */
  private readonly folders: Matcher[];
  private readonly hasPatternForAnyFolder: boolean;
  private readonly unwraps: boolean;

  constructor(private readonly config: Config) {
    const { pattern, exclude } = selectionOf(config);
    const globs = asList(pattern).map(withFolderContents);
    this.patterns = pattern === undefined ? undefined : globs.map(matcherOf);
    this.excludes = asList(exclude).map(withFolderContents).map(excluderOf);
    this.folders = globs.flatMap(folderGlobsOf).map(pathMatcherOf);
    this.hasPatternForAnyFolder = globs.some((glob) => !glob.includes("/") && !ZIP_NAME.test(glob));
    this.unwraps = readOptionsOf(config).format !== "other";
  }

  /** A pattern that names one of the `archives` around a file takes the file too. */
  takes(path: string, archives: string[] = []): boolean {
    if (this.isExcluded(path)) return false;
    return this.patterns?.some((glob) => [path, ...archives].some((one) => glob.test(one))) ?? true;
  }

  /** Whether a pattern's path leads into this archive. */
  leadsInto(path: string): boolean {
    return this.mayOpen(path) && this.folders.some((glob) => glob.test(path));
  }

  /** Whether this is an archive in which a pattern may take a member. */
  mayTakeFrom(path: string): boolean {
    return this.leadsInto(path) || (this.hasPatternForAnyFolder && this.mayOpen(path));
  }

  /** Counts the files that were left out of the source, or of one archive. */
  noticeOf(names: string[], archive?: string): Notice {
    const shown = namesInNotice(names, this.config);
    const message = `source.pattern or source.exclude left out ${plural(names.length, "file")}${shown}.`;
    if (archive === undefined) return { code: "FILES_LEFT_OUT", message };
    return { code: "FILES_LEFT_OUT", message: `${archive}: ${message}`, source: archive };
  }

  private mayOpen(path: string): boolean {
    return this.unwraps && ZIP_NAME.test(path) && !this.isExcluded(path);
  }

  isExcluded(path: string): boolean {
    return this.excludes.some((glob) => glob.test(path));
  }
}

/** `drafts/` stands for all that is in a folder of that name, at any depth, and `2026/drafts/` for that one folder's. */
function withFolderContents(glob: string): string {
  if (!glob.endsWith("/")) return glob;
  return glob.slice(0, -1).includes("/") ? `${glob}**` : `**/${glob}**`;
}

/** A glob with no slash is for a file's own name, in any folder. */
function matcherOf(glob: string): Matcher {
  if (glob.includes("/")) return pathMatcherOf(glob);
  const ofName = globOf(glob.normalize(), { ignoreCase: true });
  return { test: (path) => ofName.test(posix.basename(path).normalize()) };
}

/** Names are compared in NFC, since macOS writes `é` as two characters. */
function pathMatcherOf(glob: string): Matcher {
  const ofPath = pathGlobOf(glob.normalize());
  return { test: (path) => ofPath.test(path.normalize()) };
}

/** Excluding a folder excludes all that is in it. */
function excluderOf(glob: string): Matcher {
  const matcher = matcherOf(glob);
  return { test: (path) => [path, ...foldersOf(path)].some((one) => matcher.test(one)) };
}

function folderGlobsOf(glob: string): string[] {
  return [...glob.matchAll(/\//g)].map(({ index }) => glob.slice(0, index));
}
