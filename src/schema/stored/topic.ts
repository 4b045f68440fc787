/** A topic's position, under the topic's name in a commit's `advance.position`, and in the record of a follower. */
export interface TopicPosition {
  id?: string;
  /** The next offset to read, by partition. */
  offsets: Record<string, number>;
}
