import { createRequire } from "node:module";
import type * as Ajv07 from "ajv";
import type * as Ajv2019 from "ajv/dist/2019.js";
import type * as Ajv2020 from "ajv/dist/2020.js";
import type AjvFormats from "ajv-formats";

// The ajv packages are loaded on demand, since a valid config without a contract needs none of them.

export function ajv07(): typeof Ajv07 {
  return createRequire(import.meta.url)("ajv") as typeof Ajv07;
}

export function ajv2019(): typeof Ajv2019 {
  return createRequire(import.meta.url)("ajv/dist/2019.js") as typeof Ajv2019;
}

export function ajv2020(): typeof Ajv2020 {
  return createRequire(import.meta.url)("ajv/dist/2020.js") as typeof Ajv2020;
}

export function ajvFormats(): typeof AjvFormats {
  return createRequire(import.meta.url)("ajv-formats") as typeof AjvFormats;
}
