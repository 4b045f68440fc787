import { HarvesterError } from "../../lib/problem.js";

/** The container of Office 97-2003, which also wraps a workbook that is locked with a password. */
export const COMPOUND_START = "\xd0\xcf\x11\xe0";

export function damaged(detail: string): HarvesterError {
  const hint = "Open it in a spreadsheet program, and save it again as .xlsx.";
  return new HarvesterError("FILE_DAMAGED", `the workbook is damaged: ${detail}`, hint);
}

export function tooLarge(detail: string): HarvesterError {
  return new HarvesterError("EXCEL_TOO_LARGE", detail, "Export the sheet as CSV, or split the workbook.");
}

/** `what` names a kind of spreadsheet that is not read. */
export function otherKind(what: string): HarvesterError {
  const hint = "Save it as .xlsx, as `soffice --headless --convert-to xlsx FILE` does, or export it as CSV.";
  return new HarvesterError("EXCEL_UNSUPPORTED", `it is ${what}, and only .xlsx and .xlsm are read`, hint);
}

/** The error for a compound file. Its directory, which names its streams, may lie past `head`. */
export function compoundFileError(head: Buffer): HarvesterError {
  const hasStream = (name: string): boolean => head.includes(`${name}\0`, 0, "utf16le");
  if (hasStream("EncryptedPackage")) {
    const hint = "Open it, remove the password, and save it again as .xlsx.";
    return new HarvesterError("EXCEL_LOCKED", "it is locked with a password", hint);
  }
  if (hasStream("Workbook")) return otherKind("an Excel 97-2003 workbook (.xls)");
  return otherKind("an older Office file (.xls or .doc), or one that is locked with a password");
}
