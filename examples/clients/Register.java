import java.io.IOException;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** Keeps a service registered with Headgate until SIGTERM or Ctrl-C. Java 17 or later. */
public class Register {
    static final String NAME = "shop";
    static final String ROUTES = "[\"/products/**\"]";
    static final String ADMIN = setting("HEADGATE_ADMIN", "http://127.0.0.1:7777");
    static final String TOKEN = setting("HEADGATE_REGISTRATION_TOKEN", "");
    static final HttpClient CLIENT =
            HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    static String setting(String name, String otherwise) {
        return System.getenv().getOrDefault(name, otherwise);
    }

    /** A failure is only logged: the next heartbeat is the retry. */
    static void call(String method, String path, String body) {
        var request = HttpRequest.newBuilder(URI.create(ADMIN + path))
                .method(method, HttpRequest.BodyPublishers.ofString(body))
                .header("Content-Type", "application/json")
                .header("Authorization", "Bearer " + TOKEN)
                .timeout(Duration.ofSeconds(5))
                .build();
        try {
            var reply = CLIENT.send(request, HttpResponse.BodyHandlers.ofString());
            if (reply.statusCode() >= 300) {
                System.err.println("headgate: " + reply.body());
            }
        } catch (IOException | InterruptedException error) {
            System.err.println("headgate: " + error);
        }
    }

    /** In a service, call this once the service listens. */
    static void stayRegistered(URI uri, int ttlSeconds) {
        var registration = """
                {"name": "%s", "uri": "%s", "routes": %s, "ttlSeconds": %s}
                """.formatted(NAME, uri, ROUTES, ttlSeconds);
        var leave = "/internal/service/" + NAME + "?uri="
                + URLEncoder.encode(uri.toString(), StandardCharsets.UTF_8);
        // One thread makes every call, so that no heartbeat comes after the DELETE.
        var thread = Executors.newSingleThreadScheduledExecutor();
        var heartbeats = thread.scheduleWithFixedDelay(
                () -> call("POST", "/internal/service", registration),
                0, ttlSeconds * 1000L / 3, TimeUnit.MILLISECONDS);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            heartbeats.cancel(false);
            CompletableFuture.runAsync(() -> call("DELETE", leave, ""), thread).join();
        }));
    }

    public static void main(String[] arguments) {
        stayRegistered(URI.create(setting("SERVICE_URI", "http://localhost:3000")),
                Integer.parseInt(setting("TTL_SECONDS", "30")));
    }
}
