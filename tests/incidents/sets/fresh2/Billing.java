import java.io.FileOutputStream;
import java.io.IOException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;

/** Threads try for a lock 40 ms at a time, while another computes under it. */
public class Billing {
    static final ReentrantLock rates = new ReentrantLock();
    static FileOutputStream spans;
    static volatile double sum;

    interface Step {
        void run() throws IOException, InterruptedException;
    }

    static void repeat(String name, long pauseMs, Step step) {
        new Thread(() -> {
            try {
                for (;;) {
                    Thread.sleep(pauseMs);
                    step.run();
                }
            } catch (IOException | InterruptedException e) {
                throw new IllegalStateException(e);
            }
        }, name).start();
    }

    static void charge() throws IOException, InterruptedException {
        long start = System.nanoTime();
        while (!rates.tryLock(40, TimeUnit.MILLISECONDS)) {
            continue;
        }
        rates.unlock();
        spans.write(("wait 0 " + start + " " + System.nanoTime() + "\n").getBytes());
    }

    static void recalculate() {
        rates.lock();
        for (long end = System.nanoTime() + 500_000_000; System.nanoTime() < end;) {
            for (int i = 0; i < 10_000; i++) {
                sum += Math.sqrt(i);
            }
        }
        rates.unlock();
    }

    public static void main(String[] arguments) throws IOException {
        spans = new FileOutputStream(System.getenv("SPANS"), true);
        for (int i = 0; i < 5; i++) {
            repeat("charge-" + i, 8, Billing::charge);
        }
        repeat("rate-updater", 900, Billing::recalculate);
    }
}
