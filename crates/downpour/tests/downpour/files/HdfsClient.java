import java.io.BufferedReader;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;

/** Answers each line, of a verb, a key and perhaps a local file or a second key, with a line. Tabs part the words. */
class HdfsClient {
    public static void main(String[] arguments) throws IOException {
        var settings = new Configuration();
        // Closing a file waits this long whenever the data node's report is a moment late.
        settings.setInt("dfs.client.block.write.locateFollowingBlock.initial.delay.ms", 10);
        settings.setInt("dfs.client.block.write.locateFollowingBlock.retries", 15);
        settings.setInt("dfs.replication", 1);
        // A connection that is kept would be found broken after a restart.
        settings.setInt("ipc.client.connection.maxidletime", 100);
        var files = FileSystem.get(URI.create(arguments[0]), settings);
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        for (String line; (line = requests.readLine()) != null; ) {
            try {
                answers.println("ok" + answer(files, line.split("\t")));
            } catch (IOException error) {
                answers.println(error.toString().replace('\n', ' '));
            }
        }
        Runtime.getRuntime().halt(0);
    }

    static String answer(FileSystem files, String[] words) throws IOException {
        var path = new Path("/" + words[1]);
        switch (words[0]) {
            case "list":
                return list(files, path);
            case "private":
                files.mkdirs(path, new FsPermission("700"));
                return "";
            case "rename":
                files.rename(path, new Path("/" + words[2]));
                return "";
            case "get":
                try (var content = files.open(path)) {
                    Files.write(Paths.get(words[2]), content.readAllBytes());
                }
                return "";
            case "append":
                try (var content = files.append(path)) {
                    Files.copy(Paths.get(words[2]), content);
                }
                return "";
            default:
                // As `hdfs dfs -put` does it.
                var copying = path.suffix("._COPYING_");
                try (var content = files.create(copying)) {
                    Files.copy(Paths.get(words[2]), content);
                }
                files.delete(path, false);
                files.rename(copying, path);
                return "";
        }
    }

    static String list(FileSystem files, Path folder) throws IOException {
        var keys = new StringBuilder();
        try {
            for (FileStatus status : files.listStatus(folder)) {
                var path = status.getPath();
                keys.append(status.isDirectory() ? list(files, path) : "\t" + path.toUri().getPath().substring(1));
            }
        } catch (FileNotFoundException gone) {
            return "";
        }
        return keys.toString();
    }
}
