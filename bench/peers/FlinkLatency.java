import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.Socket;
import java.util.Map;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.legacy.RichSinkFunction;
import org.apache.flink.streaming.api.functions.source.legacy.SourceFunction;

/** A running total from TCP to TCP, tuned for latency. Arguments: flink|flink-chained FROM_PORT TO_PORT CHECKPOINT. */
@SuppressWarnings("deprecation") // the old source interface emits from the thread that reads, with no queue between
public final class FlinkLatency {
    public static void main(String[] args) throws Exception {
        StreamExecutionEnvironment env =
                FlinkSetup.environment(args[3], Map.of("execution.buffer-timeout.interval", "0 ms"));
        env.setParallelism(Integer.getInteger("parallelism", 1));
        DataStream<Tuple3<Long, Long, String>> payments =
                env.addSource(new Payments(Integer.parseInt(args[1])), Types.TUPLE(Types.LONG, Types.LONG, Types.STRING));
        // With one subtask every key is in place already, so the exchange can be left out and the whole job chained.
        KeyedStream<Tuple3<Long, Long, String>, String> accounts = args[0].equals("flink-chained")
                ? DataStreamUtils.reinterpretAsKeyedStream(payments, payment -> payment.f2, Types.STRING)
                : payments.keyBy(payment -> payment.f2, Types.STRING);
        accounts.map(new Total()).addSink(new Replies(Integer.parseInt(args[2])));
        env.execute();
    }

    /** Follows each read by a watermark, at which the sink flushes: one write for a burst, and no timer to wait for. */
    private record Payments(int port) implements SourceFunction<Tuple3<Long, Long, String>> {
        @Override
        public void run(SourceContext<Tuple3<Long, Long, String>> out) throws IOException {
            try (Socket socket = new Socket("127.0.0.1", port)) {
                InputStream in = socket.getInputStream();
                byte[] buffer = new byte[1 << 16];
                long reads = 0;
                for (int held = 0, read; (read = in.read(buffer, held, buffer.length - held)) > 0; ) {
                    int end = held + read, start = 0;
                    synchronized (out.getCheckpointLock()) {
                        for (int at = held; at < end; at++) {
                            if (buffer[at] == '\n') {
                                out.collect(parse(buffer, start, at));
                                start = at + 1;
                            }
                        }
                        out.emitWatermark(new org.apache.flink.streaming.api.watermark.Watermark(++reads));
                    }
                    held = end - start;
                    System.arraycopy(buffer, start, buffer, 0, held);
                }
            }
        }

        private static Tuple3<Long, Long, String> parse(byte[] line, int at, int end) {
            long[] numbers = new long[2];
            for (int field = 0; field < numbers.length; field++, at++) {
                for (; line[at] != ','; at++) {
                    numbers[field] = numbers[field] * 10 + line[at] - '0';
                }
            }
            return Tuple3.of(numbers[0], numbers[1], new String(line, at, end - at, ISO_8859_1));
        }

        @Override
        public void cancel() {}
    }

    private static final class Total extends RichMapFunction<Tuple3<Long, Long, String>, String> {
        private transient ValueState<long[]> state; // changed in place, which spares a second lookup

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("total", long[].class));
        }

        @Override
        public String map(Tuple3<Long, Long, String> payment) throws IOException {
            long[] total = state.value();
            if (total == null) {
                state.update(total = new long[1]);
            }
            total[0] += payment.f1;
            return payment.f0 + "," + total[0] + "\n";
        }
    }

    private static final class Replies extends RichSinkFunction<String> {
        private final int port;
        private transient OutputStream out;

        Replies(int port) {
            this.port = port;
        }

        @Override
        public void open(OpenContext context) throws IOException {
            Socket socket = new Socket("127.0.0.1", port);
            socket.setTcpNoDelay(true);
            out = new BufferedOutputStream(socket.getOutputStream(), 1 << 16);
        }

        @Override
        public void invoke(String line, Context context) throws IOException {
            out.write(line.getBytes(ISO_8859_1));
        }

        @Override
        public void writeWatermark(Watermark watermark) throws IOException {
            out.flush();
        }
    }
}
