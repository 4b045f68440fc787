import { type LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { isIP, type LookupFunction } from "node:net";
import { HarvesterError } from "../lib/problem.js";
import { type Destination, type HostRule, mayConnect } from "../schema/tenancy/addresses.js";

export class AddressRefused extends HarvesterError {
  override readonly name: string = "AddressRefused";

  constructor({ host, port }: Destination) {
    super(
      "ADDRESS_REFUSED",
      `${host}:${port} is a private, loopback or link-local address`,
      "Use a public address, or have the operator add this one to HARVESTER_ALLOW_HOSTS.",
    );
  }
}

/**
 * The addresses of a destination that a tenant may use. Connect to these, not to the name, which may resolve
 * differently next time (DNS rebinding).
 */
export async function permittedAddresses(destination: Destination, allowed: HostRule[]): Promise<LookupAddress[]> {
  const found = await lookup(destination.host, { all: true });
  const permitted = found.filter(({ address }) => mayConnect(destination, address, allowed));
  if (permitted.length === 0) throw new AddressRefused(destination);
  return permitted;
}

/**
 * A socket `lookup` that yields only permitted addresses. Sockets skip the lookup for a literal IP address, so that is
 * checked up front.
 */
export function guardedLookup(
  destination: Destination,
  allowed: HostRule[],
  onRefusal: (error: AddressRefused) => void,
): LookupFunction {
  const told = (error: Error): Error => (error instanceof AddressRefused && onRefusal(error), error);
  if (isIP(destination.host) && !mayConnect(destination, destination.host, allowed))
    throw told(new AddressRefused(destination));
  return (_, { all }, done) =>
    void permittedAddresses(destination, allowed).then(
      (found) => (all ? done(null, found) : done(null, found[0]!.address, found[0]!.family)),
      (error: Error) => done(told(error), ""),
    );
}
