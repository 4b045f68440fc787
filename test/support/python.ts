import { pythonWith } from "../../scripts/services/install.js";

/** A Python with the readers that analysts use. */
export const analystsPython = () => pythonWith(["duckdb==2.0.1", "pandas==3.1.2", "pyarrow==27.0.0"]);
