import java.io.FileOutputStream;
import java.io.IOException;
import java.math.BigInteger;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/** Catalog index|events */
public class Catalog {
    interface Step {
        void run() throws Exception;
    }

    static final ReentrantReadWriteLock index = new ReentrantReadWriteLock();
    static final ArrayBlockingQueue<Long> events = new ArrayBlockingQueue<>(8);
    static FileOutputStream spans;
    static volatile BigInteger digest = BigInteger.TEN;

    static void repeat(String name, int threads, int pauseMs, Step step) {
        for (int i = 0; i < threads; i++) {
            new Thread(() -> {
                try {
                    for (;;) {
                        Thread.sleep(pauseMs);
                        step.run();
                    }
                } catch (Exception e) {
                    throw new IllegalStateException(e);
                }
            }, name + "-" + i).start();
        }
    }

    static void logWait(long start) throws IOException {
        spans.write(("wait 0 " + start + " " + System.nanoTime() + "\n").getBytes());
    }

    static void rankProducts() {
        var modulus = BigInteger.ONE.shiftLeft(1279).subtract(BigInteger.ONE);
        for (long end = System.nanoTime() + 300_000_000; System.nanoTime() < end;) {
            digest = digest.modPow(modulus.shiftRight(3), modulus);
        }
    }

    static void rebuildIndex() {
        index.writeLock().lock();
        rankProducts();
        index.writeLock().unlock();
    }

    static void findProduct() throws IOException {
        long start = System.nanoTime();
        index.readLock().lock();
        index.readLock().unlock();
        logWait(start);
    }

    static void publishEvent() throws Exception {
        long start = System.nanoTime();
        events.put(start);
        logWait(start);
    }

    static void uploadBatch() throws InterruptedException {
        Thread.sleep(400);
    }

    static void drainEvents() throws InterruptedException {
        for (int i = 0; i < 100; i++) {
            events.take();
        }
        uploadBatch();
    }

    public static void main(String[] arguments) throws IOException {
        spans = new FileOutputStream(System.getenv("SPANS"), true);
        if (arguments[0].equals("index")) {
            repeat("indexer", 1, 800, Catalog::rebuildIndex);
            repeat("finder", 4, 15, Catalog::findProduct);
        } else {
            repeat("uploader", 1, 0, Catalog::drainEvents);
            repeat("publisher", 4, 20, Catalog::publishEvent);
        }
        Files.createFile(Path.of("started"));
    }
}
