import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;

/**
 * Paths SCENE SECONDS. It prints "ready", waits for a byte, and plays the scene on a thread. For
 * each wait or spin it prints the monotonic times around it, and the JVM's own view of the stack.
 */
public class Paths {
    static final StringBuilder log = new StringBuilder();
    static final Random random = new Random(1);
    static volatile long sink;
    static long endNs;
    static boolean isQuiet, spins;
    static int surprise;

    public static void rest() {
        if (isQuiet) {
            return;
        }
        StackTraceElement[] stack = new Throwable().getStackTrace();
        long start = System.nanoTime();
        if (spins) {
            while (System.nanoTime() - start < 3_000_000) {
                sink++;
            }
        } else {
            LockSupport.parkNanos(1_000_000);
        }
        log.append(start).append(' ').append(System.nanoTime());
        for (StackTraceElement frame : stack) {
            log.append(' ').append(frame.getClassName()).append('.').append(frame.getMethodName());
        }
        log.append('\n');
    }

    // Four methods of one shape, so that many call paths have the same return addresses.
    static void north(int route) { turn(route); }
    static void east(int route) { turn(route); }
    static void south(int route) { turn(route); }
    static void west(int route) { turn(route); }

    static void turn(int route) {
        if (route < 4) {
            rest();
            // Compiled code has never seen this, and so is thrown away.
            if (surprise == 1 + route) {
                sink += route;
            }
            return;
        }
        switch (route & 3) {
            case 0: north(route >> 2); break;
            case 1: east(route >> 2); break;
            case 2: south(route >> 2); break;
            default: west(route >> 2);
        }
    }

    static int route(int turns) {
        return 1 << 2 * turns | random.nextInt(1 << 2 * turns);
    }

    static boolean goesOn() {
        return System.nanoTime() < endNs;
    }

    static void wander() {
        for (int round = 0; round < 200 || goesOn(); round++) {
            isQuiet = true;
            for (int i = 0; i < (round < 50 ? 0 : 500); i++) {
                turn(route(3));
            }
            isQuiet = false;
            surprise = round % 200 == 199 ? 2 : 0;
            turn(route(3));
        }
    }

    /** Copies of this get other names, and the addresses of those that were unloaded. */
    public static class Plugin0000 implements Runnable {
        public void run() { step0000(); }
        void step0000() { rest(); }
    }

    static class Loader extends ClassLoader {
        Runnable copy(byte[] template, int number) throws Exception {
            String text = new String(template, StandardCharsets.ISO_8859_1);
            String digits = String.format("%04d", number);
            byte[] bytes = text.replace("0000", digits).getBytes(StandardCharsets.ISO_8859_1);
            Class<?> copy = defineClass(null, bytes, 0, bytes.length);
            return (Runnable) copy.getConstructor().newInstance();
        }
    }

    static void churn() throws Exception {
        byte[] template;
        try (InputStream in = Paths.class.getResourceAsStream("Paths$Plugin0000.class")) {
            template = in.readAllBytes();
        }
        for (int number = 1; number < 5 || goesOn(); number++) {
            Runnable plugin = new Loader().copy(template, number);
            isQuiet = true;
            for (int i = 0; i < (number % 4 < 2 ? 0 : 3000); i++) {
                plugin.run();
            }
            isQuiet = false;
            for (int i = 0; i < (number % 3 == 0 ? 2 : 60); i++) {
                plugin.run();
            }
            plugin = null;
            System.gc();
        }
    }

    // Short calls in a fixed order, so that samples fall in prologues and dispatch stubs.
    interface Shape { long level2(long n); }
    static class Round implements Shape { public long level2(long n) { return level3(n) + 1; } }
    static class Flat implements Shape { public long level2(long n) { return level3(n) + 2; } }
    static class Tall implements Shape { public long level2(long n) { return level3(n) + 3; } }
    static final Shape[] shapes = {new Round(), new Flat(), new Tall()};
    static final long[] from = new long[64], to = new long[64];

    static long level4(long n) {
        System.arraycopy(from, 0, to, 0, (int) n & 63);
        return n * 31;
    }

    static long level3(long n) { return level4(n) ^ level4(n + 1); }
    static long level1(long n) { return shapes[(int) (n % 3)].level2(n); }

    static void level0() {
        while (goesOn()) {
            for (int i = 0; i < 10_000; i++) {
                sink = level1(i);
            }
        }
    }

    // Two long paths that differ only in their outermost frames.
    static void descend(int depth) {
        if (depth == 0) {
            rest();
        } else {
            descend(depth - 1);
        }
    }

    static void descendLeft() { descend(100); }
    static void descendRight() { descend(100); }

    static void dive() {
        for (int round = 0; round < 200 || goesOn(); round++) {
            if (random.nextBoolean()) {
                descendLeft();
            } else {
                descendRight();
            }
        }
    }

    static void play(String scene) throws Exception {
        spins = scene.equals("spin");
        switch (scene) {
            case "churn": churn(); break;
            case "dive": dive(); break;
            case "calls": level0(); break;
            default: wander();
        }
    }

    public static void main(String[] arguments) throws Exception {
        Thread player = new Thread(() -> {
            try {
                System.out.println("ready");
                System.in.read();
                endNs = System.nanoTime() + (long) (Double.parseDouble(arguments[1]) * 1e9);
                play(arguments[0]);
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, "player-with-a-long-name-\u00e9\u4e16");
        player.start();
        player.join();
        System.out.println(log + "done");
        System.in.read();
    }
}
