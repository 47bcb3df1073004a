import java.io.FileOutputStream;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;

/** Four threads put orders on a bounded queue. One takes them, and sleeps for 30 ms on each. */
public class Orders {
    static void start(String name, Callable<Void> work) {
        new Thread(new FutureTask<>(work), name).start();
    }

    public static void main(String[] arguments) throws Exception {
        var spans = new FileOutputStream(System.getenv("SPANS"), true);
        var queue = new ArrayBlockingQueue<Long>(20);
        for (int i = 0; i < 4; i++) {
            start("intake-" + i, () -> {
                for (;;) {
                    long start = System.nanoTime();
                    queue.put(start);
                    spans.write(("wait 0 " + start + " " + System.nanoTime() + "\n").getBytes());
                    Thread.sleep(3);
                }
            });
        }
        start("db-writer", () -> {
            for (;;) {
                queue.take();
                Thread.sleep(30);
            }
        });
    }
}
