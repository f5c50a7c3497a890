import java.sql.DriverManager;
import java.sql.SQLException;

/** Lists the tables and runs a prepared query, with Arrow's Flight SQL JDBC driver. */
class Jdbc {
    static final String SQL = """
        SELECT service, COUNT(*) AS errors FROM events WHERE status >= ?
        GROUP BY service ORDER BY errors DESC, service LIMIT 3""";

    public static void main(String[] arguments) throws SQLException {
        var broker = System.getenv().getOrDefault("TAMIS_BROKER", "127.0.0.1:7400");
        var url = "jdbc:arrow-flight-sql://" + broker + "?useEncryption=false";
        try (var tamis = DriverManager.getConnection(url)) {
            try (var tables = tamis.getMetaData().getTables(null, null, "%", null)) {
                while (tables.next()) {
                    System.out.println("table " + tables.getString("TABLE_NAME"));
                }
            }
            try (var statement = tamis.prepareStatement(SQL)) {
                statement.setInt(1, 500);
                try (var rows = statement.executeQuery()) {
                    while (rows.next()) {
                        System.out.println(rows.getString("service") + " " + rows.getLong("errors"));
                    }
                }
            }
        }
    }
}
