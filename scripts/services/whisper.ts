import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CACHE, condaProgram, debianPackage } from "./install.js";
import { answers, run, type Server } from "./server.js";
import { ggmlModel, MODEL_FILES } from "./whisper-model.js";

const MODEL = "openai/whisper-tiny";

export const espeak = (): string => debianPackage("espeak-ng", "/usr/bin/espeak-ng");

function model(): string {
  const file = join(CACHE, "whisper-tiny.ggml");
  const folder = join(CACHE, "whisper-tiny");
  if (existsSync(file)) return file;
  mkdirSync(folder, { recursive: true });
  const hub = process.env.HF_ENDPOINT ?? "https://huggingface.co";
  for (const name of MODEL_FILES)
    run([
      debianPackage("curl", "/usr/bin/curl"),
      "-fsSL",
      "--retry",
      "3",
      "-o",
      join(folder, name),
      `${hub}/${MODEL}/resolve/main/${name}`,
    ]);
  writeFileSync(join(folder, "model"), ggmlModel(folder));
  renameSync(join(folder, "model"), file);
  rmSync(folder, { recursive: true });
  return file;
}

const command = (): string[] => [...condaProgram("whisper.cpp=1.8.3", "whisper-server"), "--model", model()];

export const speech: Server = {
  portCount: 1,
  heavy: true,
  optional: true,
  install: command,
  launches: ({ ports }) => [
    {
      command: [
        ...command(),
        "--host",
        "127.0.0.1",
        "--port",
        String(ports[0]),
        "--threads",
        "2",
        "--language",
        "auto",
        "--inference-path",
        "/v1/audio/transcriptions",
      ],
    },
  ],
  ready: ({ ports }) => answers(`http://127.0.0.1:${ports[0]}/health`),
  settings: ({ ports }) => ({ HARVESTER_SPEECH_URL: `http://127.0.0.1:${ports[0]}` }),
};
