export { DATABASE_DEFAULTS, type DatabaseSource } from "./database.js";
