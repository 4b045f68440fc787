import { plural } from "../../../lib/words.js";
import type { Act } from "../work.js";

export const speech: Act<"speech"> = async ({ language, word_times }, work, tools) => {
  if (!/^(audio|video)\//.test(work.record.attrs.mime_type)) return "it is not audio";
  const { text, ...facts } = await tools.transcribe(await tools.original(), { language, wordTimes: word_times });
  work.text = [work.text, text].filter(Boolean).join("\n");
  work.fields.speech = facts;
  work.isAltered = true;
  if (word_times && text && !facts.words)
    work.record.warnings.push({ code: "NO_WORD_TIMES", message: "The speech server gave no word times" });
  return plural(text.length, "character");
};
