import static org.apache.iceberg.types.Types.NestedField.optional;

import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.types.Types;

/**
 * Creates the table for bench/topic.ts's messages, and prints a line. Then it waits until the table has them all, and
 * prints the time of that snapshot. Arguments: the table's name, the number of messages, and the catalog's KEY=VALUE.
 */
public class IcebergTable {
  public static void main(String[] args) throws Exception {
    Map<String, String> properties = new HashMap<>();
    for (int i = 2; i < args.length; i++) properties.put(args[i].split("=", 2)[0], args[i].split("=", 2)[1]);
    JdbcCatalog catalog = new JdbcCatalog();
    catalog.initialize("iceberg", properties);

    Types.StructType sample =
        Types.StructType.of(optional(9, "t", Types.LongType.get()), optional(10, "kwh", Types.DoubleType.get()));
    Schema schema =
        new Schema(
            optional(1, "id", Types.LongType.get()),
            optional(2, "meter", Types.StringType.get()),
            optional(3, "site", Types.StringType.get()),
            optional(4, "at", Types.TimestampType.withZone()),
            optional(5, "estimated", Types.BooleanType.get()),
            optional(6, "samples", Types.ListType.ofOptional(8, sample)),
            optional(7, "note", Types.StringType.get()));
    PartitionSpec byDay = PartitionSpec.builderFor(schema).day("at").build();
    Map<String, String> snappy = Map.of("write.parquet.compression-codec", "snappy");
    Table table = catalog.createTable(TableIdentifier.parse(args[0]), schema, byDay, snappy);
    System.out.println("created");

    while (recordsIn(table.currentSnapshot()) < Long.parseLong(args[1])) {
      Thread.sleep(1000);
      table.refresh();
    }
    System.out.println(table.currentSnapshot().timestampMillis());
    System.exit(0);
  }

  private static long recordsIn(Snapshot snapshot) {
    return snapshot == null ? 0 : Long.parseLong(snapshot.summary().get("total-records"));
  }
}
