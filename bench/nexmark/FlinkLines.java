import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import org.apache.flink.api.common.serialization.BulkWriter;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.catalog.Column;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.types.utils.DataTypeUtils;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * Writes a query's rows as CSV without quoting, straight from Flink's own form of their values. It is faster than the
 * SQL file sink, and it takes updates, of which it writes the new rows.
 */
final class FlinkLines implements BulkWriter<Row> {
    private static final int BUFFER_BYTES = 1 << 16;

    private final OutputStream out;
    private final ByteBuffer buffer = ByteBuffer.allocate(2 * BUFFER_BYTES);

    static void write(StreamTableEnvironment sql, Table result, String output) {
        Schema.Builder internal = Schema.newBuilder();
        for (Column column : result.getResolvedSchema().getColumns()) {
            internal.column(column.getName(), DataTypeUtils.toInternalDataType(column.getDataType()));
        }
        BulkWriter.Factory<Row> writers = FlinkLines::new;
        sql.toChangelogStream(result, internal.build(), ChangelogMode.upsert())
                .sinkTo(FileSink.forBulkFormat(new Path(output), writers)
                        .withBucketAssigner(new BasePathBucketAssigner<>())
                        .build());
    }

    private FlinkLines(OutputStream out) {
        this.out = out;
    }

    @Override
    public void addElement(Row row) throws IOException {
        if (row.getKind() == RowKind.DELETE || row.getKind() == RowKind.UPDATE_BEFORE) {
            return;
        }
        for (int field = 0; field < row.getArity(); field++) {
            Object value = row.getField(field);
            if (value instanceof StringData text) {
                buffer.put(text.toBytes());
            } else if (value != null) {
                buffer.put(value.toString().getBytes(StandardCharsets.ISO_8859_1));
            }
            buffer.put((byte) ',');
        }
        buffer.put(buffer.position() - 1, (byte) '\n');
        if (buffer.position() >= BUFFER_BYTES) {
            flush();
        }
    }

    @Override
    public void flush() throws IOException {
        out.write(buffer.array(), 0, buffer.position());
        buffer.clear();
    }

    @Override
    public void finish() throws IOException {
        flush();
    }
}
