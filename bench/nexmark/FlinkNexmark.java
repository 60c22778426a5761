import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.Arrays;
import java.util.HashMap;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.ScalarFunction;

/**
 * Runs Flink SQL jobs one after another in one warm JVM. Each line of its input is a job, with tabs between SCRIPT,
 * OUTPUT, CHECKPOINT, LABELS and any columns that name folders. It answers with the job's wall and CPU seconds.
 */
public final class FlinkNexmark {
    public static void main(String[] args) throws IOException {
        PrintStream answers = System.out;
        System.setOut(System.err); // where Flink's logger then writes
        BufferedReader jobs = new BufferedReader(new InputStreamReader(System.in));
        for (String job; (job = jobs.readLine()) != null; ) {
            long start = System.nanoTime(), cpuStart = cpuNanos();
            try {
                run(job.split("\t"));
            } catch (Exception error) {
                error.printStackTrace();
                System.exit(1);
            }
            String cost = (System.nanoTime() - start) / 1e9 + " " + (cpuNanos() - cpuStart) / 1e9;
            System.gc(); // so that no job pays for the garbage of the last
            answers.println(cost);
        }
        System.exit(0);
    }

    private static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    private static void run(String[] job) throws Exception {
        String script = job[0], output = job[1], checkpoint = job[2], labels = job[3];
        String[] folders = Arrays.copyOfRange(job, 4, job.length);
        StreamExecutionEnvironment env = FlinkSetup.environment(checkpoint);
        StreamTableEnvironment sql = FlinkSql.tables(env);
        sql.createTemporarySystemFunction("millis", new Millis());
        sql.createTemporarySystemFunction("occurrences", new Occurrences());
        sql.createTemporarySystemFunction("label_of", new Label(labels));
        String[] statements = Files.readString(Path.of(script)).split(";\n");
        for (String statement : Arrays.copyOf(statements, statements.length - 1)) {
            if (statement.startsWith("SET ")) {
                String[] setting = statement.substring("SET ".length()).split(" = ");
                sql.getConfig().set(setting[0], setting[1]);
            } else {
                sql.executeSql(statement);
            }
        }
        Table result = sql.sqlQuery(statements[statements.length - 1]);
        if (folders.length == 0) {
            FlinkLines.write(sql, result, output);
            env.execute();
        } else {
            result.executeInsert(FlinkSql.csvFiles(output).partitionedBy(folders).build()).await();
        }
    }

    /** A window's bound, as milliseconds since 1970. */
    public static final class Millis extends ScalarFunction {
        public long eval(@DataTypeHint("TIMESTAMP(3)") LocalDateTime time) {
            return time.toInstant(ZoneOffset.UTC).toEpochMilli();
        }
    }

    /** How often a text has an ASCII letter, counted in its bytes. */
    public static final class Occurrences extends ScalarFunction {
        public long eval(@DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData text, String letter) {
            long count = 0;
            byte wanted = (byte) letter.charAt(0);
            for (byte found : text.toBytes()) {
                count += found == wanted ? 1 : 0;
            }
            return count;
        }
    }

    /** A table in memory. Flink's files cannot be looked up in, and an ordinary join would keep every bid. */
    public static final class Label extends ScalarFunction {
        private final String file;
        private transient HashMap<Long, StringData> labels;

        Label(String file) {
            this.file = file;
        }

        @Override
        public void open(FunctionContext context) throws IOException {
            labels = new HashMap<>();
            for (String line : Files.readAllLines(Path.of(file))) {
                String[] fields = line.split(",");
                labels.put(Long.parseLong(fields[0]), StringData.fromBytes(fields[1].getBytes()));
            }
        }

        public @DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData eval(Long id) {
            return labels.get(id);
        }
    }
}
