"""Runs a query with DuckDB's postgres_scanner, into JSON Lines: duckdb_database.py URL QUERY OUTPUT THREADS"""

import sys
from importlib.resources import files

import duckdb

url, query, target, threads = sys.argv[1:]
db = duckdb.connect(config={"threads": threads, "autoinstall_known_extensions": False})
db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
package = files("duckdb_extension_postgres_scanner")
db.load_extension(str(package / f"extensions/v{duckdb.__version__}/postgres_scanner.duckdb_extension"))
db.execute(f"ATTACH '{url}' AS server (TYPE postgres, READ_ONLY); USE server.public")
db.execute(f"COPY ({query}) TO $1 (FORMAT json)", [target])
