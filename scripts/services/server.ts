export interface Launch {
  command: string[];
  env?: Record<string, string>;
}

/** A folder and loopback ports that belong to one running server. */
export interface Place {
  folder: string;
  ports: number[];
}

export interface Server {
  portCount: number;
  /** A heavy server is started only by the suite that needs it, and by name. */
  heavy?: boolean;
  /** For a heavy server: installs what is missing, and starts nothing. */
  install?(): unknown;
  /** Installs what is missing, and returns the processes to start. */
  launches(place: Place): Launch[];
  /** Rejects until the server answers. */
  ready(place: Place): Promise<unknown>;
  settings(place: Place): Record<string, string>;
}

export const USER = "harvester";
export const PASSWORD = "harvester-dev";
