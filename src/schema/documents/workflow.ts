import { type Static, type TObject, type TProperties, type TString, Type } from "@sinclair/typebox";
import { byType, moment, oneOf, SCALAR, type Scalar, section, text } from "../config/building-blocks.js";

export const ENTITY_TYPES = ["email", "phone", "ssn", "iban", "card", "ip"] as const;
export type EntityType = (typeof ENTITY_TYPES)[number];

export const NAME = /^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$/;
export const MAX_ACTIONS = 200;

const name = (description: string): TString =>
  Type.String({ pattern: NAME.source, description, examples: ["legal-notice"] });
const pattern = (description: string): TString =>
  Type.String({ minLength: 1, maxLength: 2000, description, examples: ["INV-\\d{6}"] });
const ignoreCase = Type.Optional(
  Type.Boolean({ description: "Whether capitals and small letters are the same.", default: false }),
);

export interface Condition extends Omit<Static<typeof ConditionKeys>, "all" | "any" | "not"> {
  all?: Condition[];
  any?: Condition[];
  not?: Condition;
}

const conditions = (description: string): ReturnType<typeof Type.Array> =>
  Type.Array(Type.Object({}), { minItems: 1, description });

/** One level of a condition. The rules check each level against this. */
export const ConditionKeys = Type.Partial(
  section({
    all: conditions("Conditions that must all hold."),
    any: conditions("Conditions of which one must hold."),
    not: Type.Object({}, { description: "A condition that must not hold." }),
    field: text(
      "The [field](workflows.md#fields) that the keys below test. Of a list, one item must pass.",
      "attrs.mime_type",
    ),
    equals: Type.Unsafe<Scalar>({ type: SCALAR, description: "It is exactly this." }),
    contains: text("Its text holds this, in any letter case."),
    matches: pattern("Its text holds a match of this regular expression."),
    exists: Type.Boolean({ description: "It has a value that is not empty, or with `false` has none." }),
    greater_than: Type.Number({ description: "For a number." }),
    at_least: Type.Number({ description: "For a number." }),
    less_than: Type.Number({ description: "For a number." }),
    at_most: Type.Number({ description: "For a number." }),
    before: moment("For a time: before this time, or before this day in UTC."),
    after: moment("For a time: after this time, or after the end of this day."),
  }),
);

const when = Type.Optional(
  Type.Unsafe<Condition>({ type: "object", description: "A [condition](#conditions). Default: always." }),
);

function action<Name extends string, Keys extends TProperties>(
  type: Name,
  description: string,
  keys: Keys,
): TObject<{ type: ReturnType<typeof Type.Literal<Name>>; when: typeof when } & Keys> {
  return section({ type: Type.Literal(type), when, ...keys }, { description });
}

export const Action = byType(
  [
    action("extract", "Gets the type, text and metadata from Tika.", {}),
    action("ocr", "Reads an image, scanned pages and large pictures. Its text takes the place of the earlier one.", {
      force: Type.Optional(
        Type.Boolean({
          description: "Read every page and picture, even those that seem to need no OCR.",
          default: false,
        }),
      ),
      languages: Type.Optional(
        Type.String({
          pattern: "^[\\w/]+(\\+[\\w/]+)*$",
          description: "Tesseract's languages. Default: `HARVESTER_OCR_LANGUAGES`.",
          examples: ["eng+deu"],
        }),
      ),
    }),
    action("speech", "Adds the transcript of an audio or video file to its text.", {
      word_times: Type.Optional(
        Type.Boolean({ description: "Keep each word's start and end in `speech.words`.", default: false }),
      ),
      language: Type.Optional(
        Type.String({
          pattern: "^[a-z]{2,3}$",
          description: "The spoken language. Default: the server's choice.",
          examples: ["de"],
        }),
      ),
    }),
    action("language", "Sets `language`, and the top three with their shares in `languages`.", {}),
    action("boilerplate", "Finds e-mail signatures, the earlier messages of a thread, or stored expressions.", {
      find: Type.Optional(
        oneOf(["signature", "thread", "expressions"], {
          description: "Default: `expressions`, when those or `tags` are given.",
        }),
      ),
      expressions: Type.Optional(
        Type.Array(name("An expression's id."), { description: "Stored expressions, by id." }),
      ),
      tags: Type.Optional(Type.Array(name("A tag."), { description: "All the expressions of these tags." })),
      mode: Type.Optional(
        oneOf(["report", "remove", "replace"], { description: "What to do with what is found.", default: "report" }),
      ),
      replacement: Type.Optional(
        Type.String({
          maxLength: 1000,
          description: "For `replace`. Default: the expression's own, or its id or kind in brackets.",
        }),
      ),
    }),
    action("entities", "Finds personal data, patterns and words.", {
      entities: Type.Optional(
        Type.Array(oneOf(ENTITY_TYPES, {}), {
          description:
            "Any of `email`, `phone`, `ssn`, `iban`, `card` and `ip`. Default: all, unless `patterns` or `words` are given.",
        }),
      ),
      patterns: Type.Optional(
        Type.Array(
          section({
            name: name("What its matches are called."),
            pattern: pattern("A regular expression."),
            ignore_case: ignoreCase,
          }),
          {
            description: "Regular expressions, each with `name`, `pattern` and perhaps `ignore_case`.",
          },
        ),
      ),
      words: Type.Optional(
        Type.Array(
          section({
            name: name("What its words are called."),
            words: Type.Array(Type.String({ minLength: 1, maxLength: 200 }), { description: "Words or phrases." }),
          }),
          {
            description: "Lists, each with `name` and `words`. Whole words match, in any case and with any accents.",
          },
        ),
      ),
      mode: Type.Optional(
        oneOf(["report", "redact", "remove", "replace"], {
          description: "`redact` leaves the kind in brackets, as in `[EMAIL]`.",
          default: "report",
        }),
      ),
      replacement: Type.Optional(
        Type.String({ maxLength: 1000, description: "For `replace`. Default: as for `redact`." }),
      ),
    }),
    action("set-field", "Sets a field of your own, `metadata.title` or `metadata.author`.", {
      field: Type.String({
        pattern: "^((fields\\.)?[A-Za-z][\\w-]{0,99}|metadata\\.(title|author))$",
        description: "Its name.",
        examples: ["owner"],
      }),
      value: Type.Optional(
        Type.Unsafe<Scalar | Scalar[] | null>({
          type: [...SCALAR, "array", "null"],
          items: { type: SCALAR },
          description: "The value. `null` clears the field.",
        }),
      ),
      from: Type.Optional(text("A field to copy, in place of `value`.", "metadata.author")),
    }),
    action("send-to-queue", "Publishes the document as JSON to a durable RabbitMQ queue.", {
      queue: Type.String({
        pattern: "^(?!harvester\\.|amq\\.)[\\w.:-]{1,200}$",
        description: "Its name, which cannot start with `harvester.` or `amq.`.",
        examples: ["review"],
      }),
      content: Type.Optional(Type.Boolean({ description: "Send the text too.", default: true })),
    }),
    action("index", "Has the document indexed, as the workflow leaves it.", {}),
    action("drop", "Ends the workflow. The document is listed, with no text and no members.", {}),
  ],
  { description: "What to do.", examples: [{ type: "language" }] },
);

export type Action = Static<typeof Action>;
export type ActionType = Action["type"];
export type ActionOf<Type extends ActionType> = Extract<Action, { type: Type }>;

export const ACTION_TYPES = (Action.oneOf as TObject[]).map(({ properties }) => properties.type!.const as ActionType);

export const Rule = section({
  name: Type.Optional(
    Type.String({ minLength: 1, maxLength: 100, description: "For the trace. Default: its number." }),
  ),
  when,
  actions: Type.Array(Action, { minItems: 1, description: "[Actions](#actions), in order." }),
});

const description = Type.Optional(Type.String({ maxLength: 2000, description: "A note for people." }));

export const Workflow = section({ description, rules: Type.Array(Rule, { description: "Rules, in order." }) });
export type Workflow = Static<typeof Workflow>;

export const Expression = section({
  description,
  pattern: pattern("A regular expression."),
  ignore_case: ignoreCase,
  replacement: Type.Optional(Type.String({ maxLength: 1000, description: "What `replace` puts in its place." })),
});
export type Expression = Static<typeof Expression>;

export const Tag = section({
  description,
  expressions: Type.Array(name("An expression's id."), { uniqueItems: true, description: "Their ids." }),
});
export type Tag = Static<typeof Tag>;

export function actionsOf({ rules }: Workflow): Action[] {
  return rules.flatMap(({ actions }) => actions);
}

/**
 * Whether the action is a redaction: its matches must be removed from names, metadata and fields too, not only from the
 * text.
 */
export function isRedaction(action: Action): boolean {
  const isSecret =
    action.type === "entities" || (action.type === "boilerplate" && (action.find ?? "expressions") === "expressions");
  return isSecret && (action.mode ?? "report") !== "report";
}
