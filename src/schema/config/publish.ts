import { type Static, type TString, Type } from "@sinclair/typebox";
import { byType, section } from "./building-blocks.js";

/** The header that every event has. */
export const ID_HEADER = "event_id";

export function expression(description: string, ...examples: string[]): TString {
  return Type.String({ minLength: 1, maxLength: 20_000, description, examples });
}

export const targetKeys = {
  headers: Type.Optional(
    Type.Unsafe<Record<string, string>>({
      type: "object",
      additionalProperties: expression("An expression."),
      description: "By name, an expression for each header. One that has no value is left out.",
      examples: [{ event_type: "'review_' & $lowercase(status)" }],
    }),
  ),
  body: Type.Optional(expression("An expression for what is sent. Default: the record.", "payload")),
};

export const Target = byType(
  [
    section({
      type: Type.Literal("sns"),
      topic_arn: Type.String({
        pattern: "^arn:aws[a-z-]*:sns:[a-z0-9-]+:\\d{12}:[\\w-]{1,256}(\\.fifo)?$",
        description: "The topic, which must exist.",
        examples: ["arn:aws:sns:eu-west-1:123456789012:reviews"],
      }),
      key: Type.Optional(
        expression("For a FIFO topic, an expression for the message group. Default: the pipeline's id.", "id"),
      ),
      ...targetKeys,
    }),
    section({
      type: Type.Literal("kafka"),
      topic: Type.String({
        pattern: "^[A-Za-z0-9._-]{1,249}$",
        description: "A topic of the platform's brokers, which must exist.",
      }),
      key: Type.Optional(expression("An expression for the key. Default: the pipeline's id.", "id")),
      ...targetKeys,
    }),
    section({
      type: Type.Literal("rabbitmq"),
      exchange: Type.String({
        pattern: "^(?!harvester\\.)[\\w.:-]{1,200}$",
        description: "An exchange of the platform's broker, which must exist, and cannot start with `harvester.`.",
      }),
      routing_key: Type.Optional(
        expression("An expression for the routing key. Default: the pipeline's id.", "event_type"),
      ),
      ...targetKeys,
    }),
  ],
  { description: "Where events go.", examples: [{ type: "kafka", topic: "reviews" }] },
);

export type Target = Static<typeof Target>;

/**
 * The target's identity. Its publish position is stored under this name, so its expressions can change without
 * resetting it.
 */
export function nameOfTarget(target: Target): string {
  return `${target.type}:${target.type === "sns" ? target.topic_arn : target.type === "kafka" ? target.topic : target.exchange}`;
}
