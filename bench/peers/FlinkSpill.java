import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** A total and a note for each account, on RocksDB. Arguments: WORKLOAD INPUT OUTPUT CHECKPOINT MANAGED_MEMORY. */
public final class FlinkSpill {
    private static final Charset BYTES = StandardCharsets.ISO_8859_1;
    private static final int MARK_BYTES = 8;
    private static final TypeInformation<Tuple4<Long, String, Long, byte[]>> PAYMENT =
            Types.TUPLE(Types.LONG, Types.STRING, Types.LONG, Types.PRIMITIVE_ARRAY(Types.BYTE));

    public static void main(String[] args) throws Exception {
        StreamExecutionEnvironment env = FlinkSetup.environment(args[3], Map.of(
                "state.backend.type", "rocksdb",
                "execution.checkpointing.incremental", "true",
                "taskmanager.memory.managed.size", args[4],
                "state.backend.rocksdb.use-bloom-filter", "true",
                "state.backend.rocksdb.compression.per.level", "NO_COMPRESSION", // the notes are random
                "state.backend.rocksdb.thread.num", "2"));
        FileSource<String> file =
                FileSource.forRecordStreamFormat(new TextLineInputFormat(BYTES.name()), new Path(args[1])).build();
        env.fromSource(file, WatermarkStrategy.noWatermarks(), "payments")
                .map(FlinkSpill::parse, PAYMENT)
                .keyBy(payment -> payment.f1, Types.STRING)
                .map(new Balance())
                .sinkTo(FlinkSetup.lines(args[2], BYTES.name()));
        env.execute();
        System.exit(0);
    }

    private static Tuple4<Long, String, Long, byte[]> parse(String line) {
        int account = line.indexOf(',') + 1, amount = line.indexOf(',', account) + 1, note = line.indexOf(',', amount) + 1;
        return Tuple4.of(Long.parseLong(line, 0, account - 1, 10), line.substring(account, amount - 1),
                Long.parseLong(line, amount, note - 1, 10), line.substring(note).getBytes(BYTES));
    }

    /** The note is a state of its own, so that a row rewrites only the total. */
    private static final class Balance extends RichMapFunction<Tuple4<Long, String, Long, byte[]>, String> {
        private transient ValueState<Long> totals;
        private transient ValueState<byte[]> notes;

        @Override
        public void open(OpenContext context) {
            totals = getRuntimeContext().getState(new ValueStateDescriptor<>("total", Types.LONG));
            notes = getRuntimeContext().getState(new ValueStateDescriptor<>("note", byte[].class));
        }

        @Override
        public String map(Tuple4<Long, String, Long, byte[]> payment) throws IOException {
            Long before = totals.value();
            long total = payment.f2 + (before == null ? 0 : before);
            totals.update(total);
            byte[] note = before == null ? null : notes.value();
            if (note == null || Arrays.compareUnsigned(payment.f3, note) > 0) {
                notes.update(note = payment.f3);
            }
            return payment.f0 + "," + total + "," + new String(note, 0, MARK_BYTES, BYTES);
        }
    }
}
