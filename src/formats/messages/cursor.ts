/** Iterates over the messages of a decompressed Kafka batch, without allocating an object for each. */
export class MessageCursor {
  /** Where the message starts and ends. */
  start = 0;
  end = 0;
  timeDelta = 0;
  offsetDelta = 0;
  /** Where its key and value start. A length of -1 stands for null. */
  keyAt = 0;
  keyLength = 0;
  valueAt = 0;
  valueLength = 0;
  private at = 0;

  constructor(readonly bytes: Buffer) {}

  next(): boolean {
    this.at = this.start = this.end;
    if (this.at >= this.bytes.length) return false;
    const length = this.varint();
    // One byte of attributes follows, which Kafka does not use.
    this.end = this.at++ + length;
    this.timeDelta = this.varint();
    this.offsetDelta = this.varint();
    this.keyLength = this.varint();
    this.keyAt = this.at;
    this.at += Math.max(0, this.keyLength);
    this.valueLength = this.varint();
    this.valueAt = this.at;
    return true;
  }

  get hasHeaders(): boolean {
    return this.bytes[this.valueAt + Math.max(0, this.valueLength)] !== 0;
  }

  value(): Buffer | null {
    return this.valueLength < 0 ? null : this.bytes.subarray(this.valueAt, this.valueAt + this.valueLength);
  }

  headers(): [string, Buffer | null][] {
    this.at = this.valueAt + Math.max(0, this.valueLength);
    const headers: [string, Buffer | null][] = [];
    for (let count = this.varint(); count > 0; count--) headers.push([String(this.field()), this.field()]);
    return headers;
  }

  private field(): Buffer | null {
    const length = this.varint();
    return length < 0 ? null : this.bytes.subarray(this.at, (this.at += length));
  }

  private varint(): number {
    let value = this.bytes[this.at++]!;
    if (value < 0x80) return (value >>> 1) ^ -(value & 1);
    value -= 0x80;
    for (let weight = 0x80, byte = 0x80; byte >= 0x80; weight *= 0x80)
      value += ((byte = this.bytes[this.at++]!) & 0x7f) * weight;
    return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
  }
}
