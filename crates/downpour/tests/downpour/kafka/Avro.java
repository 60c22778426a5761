import java.io.ByteArrayOutputStream;
import java.util.HexFormat;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/** Takes pairs of a schema and a value in Avro's JSON encoding, and prints each value's binary encoding in hexadecimal. */
public class Avro {
    public static void main(String[] arguments) throws Exception {
        for (int at = 0; at < arguments.length; at += 2) {
            Schema schema = new Schema.Parser().parse(arguments[at]);
            Object value = new GenericDatumReader<>(schema).read(null, DecoderFactory.get().jsonDecoder(schema, arguments[at + 1]));
            var bytes = new ByteArrayOutputStream();
            new GenericDatumWriter<>(schema).write(value, EncoderFactory.get().directBinaryEncoder(bytes, null));
            System.out.println(HexFormat.of().formatHex(bytes.toByteArray()));
        }
    }
}
