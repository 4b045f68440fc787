/**
 * Limits how many items may be calling the API. The limit halves when the API says that it gets too many requests, and
 * grows back by about one for each round of items that succeed.
 */
export class Slots {
  private limit: number;
  private taken = 0;
  private readonly waiting: (() => void)[] = [];
  /** Grows when the limit is halved, so that the refusals of one burst halve it once. */
  private burst = 0;

  constructor(private readonly most: number) {
    this.limit = most;
  }

  get isFree(): boolean {
    return this.taken + 1 <= this.limit && this.waiting.length === 0;
  }

  /** Resolves with a ticket for `slowDown`. */
  async take(): Promise<number> {
    if (this.isFree) this.taken++;
    else await new Promise<void>((resolve) => this.waiting.push(resolve));
    return this.burst;
  }

  release(): void {
    this.taken--;
    while (this.taken + 1 <= this.limit && this.waiting.length > 0) {
      this.taken++;
      this.waiting.shift()!();
    }
  }

  slowDown(ticket: number): void {
    if (ticket !== this.burst) return;
    this.burst++;
    this.limit = Math.max(1, Math.min(this.limit, this.taken) / 2);
  }

  speedUp(): void {
    this.limit = Math.min(this.most, this.limit + 1 / this.limit);
  }
}
