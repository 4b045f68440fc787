import { type Static, Type } from "@sinclair/typebox";
import { section } from "../config/building-blocks.js";

const MAX_LISTED = 1000;
const texts = (description: string): ReturnType<typeof Type.Array<ReturnType<typeof Type.String>>> =>
  Type.Array(Type.String({ minLength: 1, maxLength: 1024 }), { minItems: 1, maxItems: MAX_LISTED, description });
const from = (description: string): ReturnType<typeof Type.String> =>
  Type.String({ minLength: 1, maxLength: 1024, description });

/** What each operation on a pipeline takes, on the command line, over REST and in a job. */
export const OPERATION_OPTIONS = {
  backfill: section({ from: from("The cursor value or the time to go back to.") }),
  rebuild: section({
    from: Type.Optional(from("The cursor value or the time to start at. Default: the earliest that was ever read.")),
    allow_loss: Type.Optional(
      Type.Boolean({ description: "Go on though the source no longer has all that is stored." }),
    ),
  }),
  remove: section({ names: texts("Uploads or data files.") }),
  erase: section({
    field: Type.String({ minLength: 1, maxLength: 1024, description: "A path in the stored records." }),
    values: texts("Records whose field has one of these values, compared as text, are erased."),
  }),
  purge: section({}),
  pause: section({}),
  resume: section({}),
};

export type OperationType = keyof typeof OPERATION_OPTIONS;
export type OperationOf<Type extends OperationType> = { type: Type } & Static<(typeof OPERATION_OPTIONS)[Type]>;
export type Operation = { [Type in OperationType]: OperationOf<Type> }[OperationType];

export const OPERATION_TYPES = Object.keys(OPERATION_OPTIONS) as OperationType[];
/** These read the source, and so need the pipeline's config. */
export const READS_SOURCE: OperationType[] = ["backfill", "rebuild"];
/** These remove what cannot be brought back, and so only say what they would do until they are confirmed. */
export const NEEDS_YES: OperationType[] = ["rebuild", "erase", "purge"];

export const Impact = section(
  {
    files: Type.Integer({ description: "Data files that would be removed, replaced or rewritten." }),
    records: Type.Integer({ description: "Stored records that would be removed or replaced." }),
    rejects: Type.Integer({ description: "Open rejects that would be removed or replaced." }),
    effects: Type.Array(Type.String(), { description: "What would happen, in plain sentences." }),
  },
  { description: "What an operation would do. Nothing has been changed." },
);
export type Impact = Static<typeof Impact>;
