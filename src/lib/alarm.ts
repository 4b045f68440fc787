/** An interruptible sleep. If `ring` is called while nothing sleeps, the next `sleep` returns at once. */
export class Alarm {
  private hasRung = false;
  private wake?: () => void;

  ring(): void {
    this.hasRung = true;
    this.wake?.();
  }

  async sleep(ms: number): Promise<void> {
    if (!this.hasRung) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => (timer = setTimeout((this.wake = resolve), Math.max(0, ms))));
      clearTimeout(timer);
    }
    this.hasRung = false;
    this.wake = undefined;
  }
}
