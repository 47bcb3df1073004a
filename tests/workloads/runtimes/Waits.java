import java.util.concurrent.*;
import java.util.concurrent.locks.*;

/** One thread for each way to wait, named after it. It prints "ready", and ends with its input. */
public class Waits {
    interface Wait { void run() throws Exception; }

    static void start(String name, Wait wait) throws Exception {
        Thread thread = new Thread(() -> {
            try {
                wait.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name);
        thread.start();
        while (thread.getState() == Thread.State.RUNNABLE) {
            Thread.sleep(1);
        }
    }

    static void enter(Object monitor) {
        synchronized (monitor) {
            monitor.notify();
        }
    }

    public static void main(String[] arguments) throws Exception {
        Lock lock = new ReentrantLock();
        ReadWriteLock shared = new ReentrantReadWriteLock();
        BlockingQueue<String> full = new ArrayBlockingQueue<>(1);
        Object monitor = new Object();
        Thread main = Thread.currentThread();

        lock.lock();
        shared.writeLock().lock();
        full.put("");
        synchronized (monitor) {
            start("at-a-monitor", () -> enter(monitor));
            start("at-a-lock", () -> lock.lock());
            start("at-a-read-lock", () -> shared.readLock().lock());
            start("at-a-full-queue", () -> full.put(""));
            start("at-an-empty-queue", () -> new LinkedBlockingQueue<>().take());
            start("at-a-future", () -> new CompletableFuture<>().get());
            start("at-a-join", () -> main.join());
            start("at-a-sleep", () -> Thread.sleep(1_000_000));
            Executors.newCachedThreadPool(job -> new Thread(job, "in-an-idle-pool"))
                .submit(() -> {}).get();
            Thread.sleep(50);
            System.out.println("ready");
            System.in.read();
            System.exit(0);
        }
    }
}
