import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.stream.IntStream;
import org.zalando.fahrschein.CursorManager;
import org.zalando.fahrschein.EventPublishingException;
import org.zalando.fahrschein.IOProblem;
import org.zalando.fahrschein.IORunnable;
import org.zalando.fahrschein.ManagedCursorManager;
import org.zalando.fahrschein.NakadiClient;
import org.zalando.fahrschein.StreamBuilder;
import org.zalando.fahrschein.StreamParameters;
import org.zalando.fahrschein.domain.BatchItemResponse;
import org.zalando.fahrschein.domain.Cursor;
import org.zalando.fahrschein.domain.Metadata;
import org.zalando.fahrschein.domain.Partition;
import org.zalando.fahrschein.domain.Subscription;
import org.zalando.fahrschein.http.api.ContentEncoding;
import org.zalando.fahrschein.http.simple.SimpleRequestFactory;

/** Publishes and consumes with Fahrschein, and prints the steps that passed. */
public final class Journey {
    private static final String NAME = "shop.order-placed";
    private static final String NOTE = "Grüße, \"რიონი\"\n😀\\";
    private static final String EVENT_TYPE = """
        {"name": "%s", "owning_application": "shop", "category": "business",
         "enrichment_strategies": ["metadata_enrichment"],
         "schema": {"type": "json_schema",
                    "schema": "{\\"properties\\": {\\"number\\": {\\"minimum\\": 1}}}"}}
        """.formatted(NAME);

    public static final class Order {
        public Metadata metadata;
        public int number;
        public String note;
    }

    /** The way out of Fahrschein's endless loop. */
    private static final class Stop extends RuntimeException {
        private static final long serialVersionUID = 1;
    }

    private static final class OwnCursors implements CursorManager {
        private final Map<String, Cursor> byPartition = new HashMap<>();

        @Override
        public void onSuccess(String eventType, Cursor cursor) {
            byPartition.put(cursor.getPartition(), cursor);
        }

        @Override
        public void onSuccess(String eventType, List<Cursor> cursors) {
            cursors.forEach(cursor -> onSuccess(eventType, cursor));
        }

        @Override
        public Collection<Cursor> getCursors(String eventType) {
            return byPartition.values();
        }
    }

    private final URI url;
    private final List<String> steps = new ArrayList<>();

    private Journey(URI url) {
        this.url = url;
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        Journey journey = new Journey(URI.create(args[0]));
        journey.createEventType();
        journey.publish();
        journey.publishInvalid();
        journey.readWithOwnCursors();
        for (ContentEncoding encoding : ContentEncoding.values()) {
            journey.readSubscription(encoding);
        }
        journey.steps.add("subscribe, stream, commit, reconnect, delete the subscription");
        System.out.println(String.join(", ", journey.steps));
    }

    /** Fahrschein has no calls for event types. */
    private void createEventType() throws IOException, InterruptedException {
        HttpRequest request = HttpRequest.newBuilder(url.resolve("/event-types"))
            .header("Content-Type", "application/json")
            .POST(HttpRequest.BodyPublishers.ofString(EVENT_TYPE))
            .build();
        var reply = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        expect("create: " + reply.body(), 201, reply.statusCode());
    }

    private void publish() throws IOException {
        client(ContentEncoding.IDENTITY).publish(NAME, orders(1, 2));
        client(ContentEncoding.GZIP).publish(NAME, orders(3, 4));
        client(ContentEncoding.ZSTD).publish(NAME, orders(5, 6));
        steps.add("publish (plain, gzip, zstd)");
    }

    private void publishInvalid() throws IOException {
        NakadiClient client = client(ContentEncoding.GZIP);
        List<Order> orders = orders(99, -1);
        BatchItemResponse[] items =
            refusal(EventPublishingException.class, () -> client.publish(NAME, orders)).getResponses();
        expect("the items of a refused batch",
            List.of(orders.get(0).metadata.getEid() + " aborted", orders.get(1).metadata.getEid() + " failed"),
            Arrays.stream(items).map(item -> item.getEid() + " " + item.getPublishingStatus()).toList());
        expect("the step that failed", BatchItemResponse.Step.VALIDATING, items[1].getStep());
        expectNotFound(() -> client.publish("shop.unknown", orders(1)));
        steps.add("refused publish");
    }

    private void readWithOwnCursors() throws IOException {
        NakadiClient client = client(ContentEncoding.GZIP, new OwnCursors());
        List<Partition> partitions = client.getPartitions(NAME);
        expect("partitions", List.of("0"), partitions.stream().map(Partition::getPartition).toList());
        StreamBuilder stream = client.stream(NAME).readFromBegin(partitions);
        expect("the low-level stream", List.of(1, 2, 3, 4, 5, 6), readUntil(6, stream));
        steps.add("partitions, low-level stream");
    }

    /** With compression on, Fahrschein also compresses the subscription and its commits. */
    private void readSubscription(ContentEncoding encoding) throws IOException {
        NakadiClient client = client(encoding);
        Subscription subscription = subscribe(client, encoding.value());
        expect("the first consumer", List.of(1, 2, 3, 4), readUntil(4, client.stream(subscription)));
        // A new client knows nothing but what was committed.
        NakadiClient next = client(encoding);
        expect("subscribing again", subscription.getId(), subscribe(next, encoding.value()).getId());
        expect("the second consumer", List.of(5, 6), readUntil(6, next.stream(subscription)));

        client.deleteSubscription(subscription.getId());
        expectNotFound(() -> client.deleteSubscription(subscription.getId()));
    }

    private static Subscription subscribe(NakadiClient client, String group) throws IOException {
        return client.subscription("shop", NAME).withConsumerGroup(group).readFromBegin().subscribe();
    }

    /** Each stream ends after a batch of two, so Fahrschein has to reconnect for the next. */
    private static List<Integer> readUntil(int last, StreamBuilder stream) {
        List<Integer> numbers = new ArrayList<>();
        StreamParameters parameters = new StreamParameters().withBatchLimit(2).withStreamLimit(2);
        StreamBuilder stopping = stream.withStreamParameters(parameters).withBatchHandler(processAndCommit -> {
            processAndCommit.run();
            if (numbers.contains(last)) {
                throw new Stop();
            }
        });
        refusal(Stop.class, () -> stopping.listen(Order.class, batch -> {
            for (Order order : batch) {
                expect("the note", NOTE, order.note);
                expect("the event type", NAME, order.metadata.getEventType());
                Objects.requireNonNull(order.metadata.getReceivedAt(), "received_at");
                numbers.add(order.number);
            }
        }));
        return numbers;
    }

    private NakadiClient client(ContentEncoding encoding) {
        return client(encoding, new ManagedCursorManager(url, new SimpleRequestFactory(encoding)));
    }

    private NakadiClient client(ContentEncoding encoding, CursorManager cursors) {
        return NakadiClient.builder(url, new SimpleRequestFactory(encoding)).withCursorManager(cursors).build();
    }

    private static List<Order> orders(int... numbers) {
        return IntStream.of(numbers).mapToObj(number -> {
            Order order = new Order();
            order.metadata = new Metadata(UUID.randomUUID().toString(), OffsetDateTime.now());
            order.number = number;
            order.note = NOTE;
            return order;
        }).toList();
    }

    private static void expect(String what, Object expected, Object actual) {
        if (!expected.equals(actual)) {
            throw new AssertionError(what + ": expected " + expected + ", got " + actual);
        }
    }

    private static void expectNotFound(IORunnable call) {
        IOProblem problem = refusal(IOProblem.class, call);
        expect("the status", 404, problem.getStatusCode());
        expect("a detail is given", true, problem.getDetail().isPresent());
    }

    private static <T extends Exception> T refusal(Class<T> type, IORunnable call) {
        try {
            call.run();
        } catch (IOException | RuntimeException error) {
            if (type.isInstance(error)) {
                return type.cast(error);
            }
            throw new AssertionError("expected " + type.getSimpleName(), error);
        }
        throw new AssertionError("expected " + type.getSimpleName() + ", but the call passed");
    }
}
