import { type Static, Type } from "@sinclair/typebox";
import { oneOf, section } from "../config/building-blocks.js";

export const Edit = section({
  keys: Type.Array(Type.String(), { description: "The config keys that have changed." }),
  effect: oneOf(["skip", "repeat", "skip-or-repeat", "reshape"], {
    description: "What going on from the position does to records. With `reshape`, earlier files differ from new ones.",
  }),
  message: Type.String({ description: "The same in plain words." }),
});
export type Edit = Static<typeof Edit>;

export const Plan = section(
  {
    pipeline: Type.String(),
    action: oneOf(["run", "refuse", "continue", "rebuild"], {
      description: "`run` if no edit can skip or repeat records, and else the config's `on_change`.",
    }),
    edits: Type.Array(Edit),
    effects: Type.Array(Type.String(), { description: "All that a run would do differently, in plain sentences." }),
  },
  { description: "What a config changes. Nothing has been stored." },
);
export type Plan = Static<typeof Plan>;
