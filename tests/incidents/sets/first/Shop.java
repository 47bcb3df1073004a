import com.sun.net.httpserver.HttpServer;
import java.io.FileOutputStream;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;

/** Shop PORT healthy|gc|monitor */
public class Shop {
    static final Object inventory = new Object();
    static Object[] cache = new Object[0];
    static int next;
    static FileOutputStream spans;

    static void nap(long ms) {
        try {
            Thread.sleep(ms);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void reloadInventory() {
        synchronized (inventory) {
            nap(300);
        }
    }

    static void checkStock() throws IOException {
        long start = System.nanoTime(), end;
        synchronized (inventory) {
            end = System.nanoTime();
        }
        if (end - start > 1_000_000) {
            spans.write(String.format("wait 0 %d %d\n", start, end).getBytes());
        }
    }

    static void fillCache() {
        for (int i = 0; i < 3000; i++) {
            cache[next = (next + 1) % cache.length] = new long[6];
        }
    }

    public static void main(String[] arguments) throws IOException {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        spans = new FileOutputStream(System.getenv("SPANS"), true);
        boolean gc = arguments[1].equals("gc");
        if (gc) {
            cache = new Object[3_000_000];
            for (int i = 0; i < 1000; i++) {
                fillCache();
            }
        }
        if (arguments[1].equals("monitor")) {
            new Thread(() -> {
                for (;;) {
                    nap(900);
                    reloadInventory();
                }
            }, "reloader").start();
        }
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
        HttpServer server = HttpServer.create(address, 64);
        server.setExecutor(Executors.newFixedThreadPool(4));
        server.createContext("/", exchange -> {
            if (gc) {
                fillCache();
            }
            checkStock();
            exchange.sendResponseHeaders(200, 3);
            exchange.getResponseBody().write("ok\n".getBytes());
            exchange.close();
        });
        server.start();
    }
}
