import rateLimit from "@fastify/rate-limit";
import type { FastifyInstance, FastifyRequest } from "fastify";
import { HarvesterError } from "../../lib/problem.js";
import { type Authenticate, type Caller, requireScope, type Scope } from "../auth.js";

export class RateLimited extends HarvesterError {
  constructor(readonly seconds: number) {
    super("RATE_LIMITED", "There are too many requests", `Wait ${seconds} s. The limit is HARVESTER_RATE_LIMIT.`);
  }
}

/** Authentication and rate limiting. Requests are counted per caller, and unauthenticated ones per IP address. */
export class AuthGuard {
  private readonly callers = new WeakMap<FastifyRequest, Caller>();
  private readonly limit: ReturnType<FastifyInstance["createRateLimit"]>;

  private constructor(
    app: FastifyInstance,
    private readonly authenticate: Authenticate,
    max: number,
  ) {
    const keyGenerator = (request: FastifyRequest): string => this.callers.get(request)?.name ?? ` ${request.ip}`;
    this.limit = app.createRateLimit({ max, timeWindow: 60_000, keyGenerator });
  }

  static async open(app: FastifyInstance, authenticate: Authenticate, requestsAMinute: number): Promise<AuthGuard> {
    await app.register(rateLimit, { global: false });
    return new AuthGuard(app, authenticate, requestsAMinute);
  }

  admit(
    request: FastifyRequest,
    scope: Scope | Scope[],
    authorization = request.headers.authorization,
  ): Promise<Caller> {
    return this.admitAs(request, scope, () => this.authenticate(authorization));
  }

  async admitAs(
    request: FastifyRequest,
    scope: Scope | Scope[],
    identify: () => Caller | Promise<Caller>,
  ): Promise<Caller> {
    try {
      this.callers.set(request, await identify());
    } finally {
      await this.count(request);
    }
    requireScope(this.callerOf(request), scope);
    return this.callerOf(request);
  }

  async count(request: FastifyRequest): Promise<void> {
    const verdict = await this.limit(request);
    if (!verdict.isAllowed && verdict.isExceeded) throw new RateLimited(verdict.ttlInSeconds);
  }

  /** For a request that was admitted. */
  callerOf(request: FastifyRequest): Caller {
    return this.callers.get(request)!;
  }
}
