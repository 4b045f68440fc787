import { hash } from "node:crypto";

/** Seeded choices. The same name gives the same row of them. */
export class Dice {
  private rolls = 0;

  constructor(private readonly name: string) {}

  /** From 0 up to 1. */
  share(): number {
    return hash("sha256", `${this.name} ${this.rolls++}`, "buffer").readUInt32BE() / 2 ** 32;
  }

  between(least: number, most: number): number {
    return least + Math.floor(this.share() * (most - least + 1));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)]!;
  }

  weighted<T extends string>(weights: Partial<Record<T, number>>): T {
    return this.pick(
      Object.entries(weights).flatMap(([choice, weight]) => Array<T>(weight as number).fill(choice as T)),
    );
  }
}
