import { setTimeout as sleep } from "node:timers/promises";
import type { Attempt } from "./attempt.js";
import { finding } from "./checker.js";
import { Dice } from "./dice.js";
import { type Case, type Fault, serverBehind } from "./plan.js";
import type { Turn } from "./proxy.js";
import { type Ground, LEASE_MS, Rig } from "./rig.js";

export interface Result {
  /** The faults that struck a live process. */
  struck: Fault[];
  findings: string[];
}

/** A run may end before its fault is due. The next try aims earlier. */
const TRIES = 6;

export async function playCase(plan: Case, ground: Ground): Promise<Result> {
  const rig = await Rig.open(plan, ground);
  const struck: Fault[] = [];
  async function cleanRun(): Promise<{ attempt: Attempt; findings: string[] }> {
    await rig.submit();
    const attempt = await rig.start();
    const errors = rig.errorsOf(await rig.finish(attempt));
    return {
      attempt,
      findings: finding(
        "a run with no fault failed",
        errors.map((error) => JSON.stringify(error)),
      ),
    };
  }
  try {
    await rig.grow(1);
    const { attempt: usual, findings } = await cleanRun();
    for (const [index, fault] of plan.faults.entries()) {
      for (let tried = 0; findings.length === 0 && struck.length === index && tried < TRIES; tried++) {
        const dice = new Dice(`${plan.seed} ${plan.number} ${index} ${tried}`);
        await rig.grow(dice.share());
        if (await new Strike(fault, rig, ground, dice, usual).play(dice.share() * 0.7 ** tried)) struck.push(fault);
        findings.push(...(await rig.midwayFindings()).map((text) => `after ${fault.kind} of ${fault.target}: ${text}`));
      }
      if (struck.length === index && findings.length === 0)
        findings.push(`${fault.kind} of ${fault.target} never struck`);
    }
    if (findings.length === 0) findings.push(...(await cleanRun()).findings, ...(await rig.finalFindings()));
    return { struck, findings };
  } finally {
    await rig.close();
  }
}

/** One run with one fault. `usual` is a run without any, which shows how many steps there are to aim at. */
class Strike {
  private victim!: Attempt;

  constructor(
    private readonly fault: Fault,
    private readonly rig: Rig,
    private readonly ground: Ground,
    private readonly dice: Dice,
    private readonly usual: Attempt,
  ) {}

  /** `share` is how far into the run it comes. False if the run ended first. */
  async play(share: number): Promise<boolean> {
    const { kind, target } = this.fault;
    await this.rig.submit(this.rig.plan.polls);
    const victim = (this.victim = await this.rig.start());
    let striking: Promise<void> | undefined;
    const watched = target in victim.proxies ? target : this.rig.plan.store;
    const wantsReply = kind === "cut-reply" || (kind !== "cut" && this.dice.share() < 0.5);
    this.aim(victim, watched, share, wantsReply, (turn) => (striking = this.strike(turn)));
    await this.rig.finish(victim);
    await striking;
    return striking !== undefined;
  }

  /** A folder has no requests to count, so there the moment is a time. */
  private aim(
    attempt: Attempt,
    server: string,
    share: number,
    wantsReply: boolean,
    fire: (turn?: Turn) => unknown,
  ): void {
    const { turns, activeMs } = this.usual;
    const once = (turn?: Turn): void => {
      if (!attempt.onTurn || !attempt.isAlive) return;
      attempt.onTurn = undefined;
      fire(turn);
    };
    attempt.onTurn = (from, turn) => {
      if (!(server in attempt.proxies)) {
        attempt.onTurn = () => undefined;
        setTimeout(once, share * (activeMs.to - activeMs.from));
      } else if (from === server && turn.isReply === wantsReply && attempt.turns[server]! > share * turns[server]!)
        once(turn);
    };
  }

  private async strike(turn?: Turn): Promise<void> {
    const { victim, dice, rig } = this;
    const { kind, target } = this.fault;
    const proxy = victim.proxies[target]!;
    switch (kind) {
      case "kill":
        return victim.signal("SIGKILL");
      case "pause":
        victim.signal("SIGSTOP");
        return this.displace(() => victim.signal("SIGCONT"));
      case "cut":
      case "cut-reply":
        return proxy.cut();
      case "silence":
        return proxy.silence();
      case "stall": {
        const release = proxy.stall();
        return target === rig.plan.store ? this.displace(release) : sleep(dice.between(500, 6000)).then(release);
      }
      case "503": {
        let more = dice.between(0, 11);
        victim.onTurn = (from, next) => void (from === target && !next.isReply && more-- > 0 && next.refuse());
        return turn!.refuse();
      }
      case "restart":
        return this.ground.restart(serverBehind(target));
      case "full-disk": {
        victim.signal("SIGSTOP");
        const free = rig.disk!.fill();
        victim.signal("SIGCONT");
        return Promise.race([victim.ended, sleep(3000)]).then(free);
      }
    }
  }

  /** Lets the lease lapse and a rival take over. The victim wakes somewhere in the rival's run, or after it. */
  private async displace(wake: () => void): Promise<void> {
    // With new rows the rival's files differ from the victim's, so that a late write shows.
    await Promise.all([sleep(LEASE_MS * 1.2), this.rig.grow(this.dice.share())]);
    const rival = await this.rig.start();
    this.aim(rival, this.rig.plan.store, this.dice.share() * 1.3, this.dice.share() < 0.5, wake);
    // A job that the victim has yet to acknowledge waits for it.
    await Promise.race([this.rig.finish(rival), sleep(5 * LEASE_MS)]);
    wake();
    await rival.ended;
  }
}
