import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** A large pool that is nearly idle, and timers that give it a little to do. */
public class Mailer {
    public static void main(String[] arguments) throws IOException {
        var spans = new FileOutputStream(System.getenv("SPANS"), true);
        var pool = Executors.newFixedThreadPool(24);
        var timers = Executors.newScheduledThreadPool(3);
        for (int periodMs : new int[] {70, 450, 1900}) {
            timers.scheduleAtFixedRate(() -> {
                long start = System.nanoTime();
                pool.submit(() -> {
                    try {
                        spans.write(("request 0 " + start + " " + System.nanoTime() + "\n").getBytes());
                    } catch (IOException e) {
                        throw new UncheckedIOException(e);
                    }
                });
            }, 0, periodMs, TimeUnit.MILLISECONDS);
        }
    }
}
