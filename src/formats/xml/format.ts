import type { MessageTraits, ReplyTraits, TextFormat } from "../format.js";
import { localName } from "./shapes.js";
import { looksLikeXml } from "./sniff.js";

export const xml: TextFormat & { replies: ReplyTraits; messages: MessageTraits } = {
  isText: true,
  isTable: false,
  sniff: looksLikeXml,
  describe: () => "XML",
  async *read({ text }, readContext) {
    const { readXml } = await import("./read-xml.js");
    yield* readXml(text, readContext);
  },
  nesting: {
    outline: async (start) => (await import("../outline.js")).outlineOfXml(start),
    membersMayRepeat: true,
  },
  replies: {
    infersTypes: true,
    documentOf: async (reply, recordsPath) => (await import("./envelope.js")).xmlDocumentOf(reply, recordsPath),
    hasRoot: true,
    textKey: "#text",
    spellKey: localName,
    infersFromEmptyList: true,
    async checkEmpty(before, { inferred }) {
      const { checkEmptyXml } = await import("./read-xml.js");
      checkEmptyXml(before.elements, inferred.elements);
    },
  },
  messages: {
    async *convert(chunks, context, options) {
      const { convertXml } = await import("../messages/xml-values.js");
      yield* convertXml(chunks, context, options);
    },
    valuesOf: async (value, context) => (await import("../messages/xml-values.js")).xmlValuesOf(value, context),
    isVerbatim: false,
    needsSurvey: true,
  },
};
