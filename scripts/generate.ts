import { writeFileSync } from "node:fs";
import { generatedFiles } from "./reference.js";

for (const [path, text] of Object.entries(generatedFiles())) writeFileSync(path, text);
