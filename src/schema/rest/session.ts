import { Type } from "@sinclair/typebox";
import { oneOf, section } from "../config/building-blocks.js";

const Settings = Type.Array(Type.String());

export const SignOn = section({
  oidc: Type.Optional(
    section(
      { issuer: Type.String(), client_id: Type.String(), scope: Type.String(), audience: Type.Optional(Type.String()) },
      { description: "Absent where the API token is used." },
    ),
  ),
});

export const Session = section({
  scopes: Type.Array(oneOf(["harvester:read", "harvester:upload", "harvester:write"], {})),
  pipelines: Type.Optional(Type.Array(Type.String(), { description: "Absent for a token that may use all." })),
  missing: section(
    { documents: Settings, search: Settings, extraction: Settings, kafka: Settings, parts: Settings },
    { description: "By feature, the settings that it needs and that this server lacks." },
  ),
  max_body_bytes: Type.Integer({ description: "The largest file that a preview or a workflow's test takes." }),
});
