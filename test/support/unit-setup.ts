import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Unit tests get a scratch folder. Nothing is built or started, so one that needs a server fails. */
export default function setup({ provide }) {
  const root = mkdtempSync(join(tmpdir(), "harvester-test-"));
  provide("root", root);
  provide("settings", {});
  provide("missing", []);
  return () => rmSync(root, { recursive: true, force: true });
}
