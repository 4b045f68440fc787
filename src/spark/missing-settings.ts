import { HarvesterError } from "../lib/problem.js";

export function noCluster(): HarvesterError {
  const hint = 'Set HARVESTER_SPARK_URL to the Spark Connect server, or use "engine": "local".';
  return new HarvesterError("SETTING_MISSING", 'the engine "spark" has no cluster', hint);
}

export function noS3Store(): HarvesterError {
  const hint = 'Set HARVESTER_STORE to an S3 store that the cluster can reach, or use "engine": "local".';
  return new HarvesterError("SETTING_MISSING", 'the engine "spark" has no S3 store', hint);
}
