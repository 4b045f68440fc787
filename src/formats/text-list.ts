const PIECES_JOINED = 4096;

/** Gathers pieces of text, and joins them as they pile up, since a short string takes many times its length in memory. */
export class TextList {
  private readonly pieces: string[] = [];
  private joined = 0;

  constructor(private readonly separator: string) {}

  add(piece: string): void {
    this.pieces.push(piece);
    this.joined = joinIfMany(this.pieces, this.joined, this.separator);
  }

  toString(): string {
    return this.pieces.length === 1 ? this.pieces[0]! : this.pieces.join(this.separator);
  }
}

/** Makes one piece of those from `from` on, if they are many. Returns the `from` for the next call. */
export function joinIfMany(pieces: string[], from: number, separator: string): number {
  return pieces.length - from < PIECES_JOINED ? from : pieces.push(pieces.splice(from).join(separator));
}
