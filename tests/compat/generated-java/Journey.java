import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import okhttp3.Response;
import org.openapitools.client.ApiClient;
import org.openapitools.client.ApiException;
import org.openapitools.client.api.EventTypesApi;
import org.openapitools.client.api.EventsApi;
import org.openapitools.client.api.SubscriptionsApi;
import org.openapitools.client.model.*;

/** The journey of a generated Java client. Prints the steps that passed. */
public final class Journey {
    private static final String NAME = "order.placed";

    private final ApiClient client =
            new ApiClient().setBasePath(System.getenv("RIONI_URL")).setReadTimeout(60_000);
    private final EventTypesApi eventTypes = new EventTypesApi(client);
    private final EventsApi events = new EventsApi(client);
    private final SubscriptionsApi subscriptions = new SubscriptionsApi(client);
    private final List<String> steps = new ArrayList<>();

    public static void main(String[] arguments) throws ApiException, IOException {
        var journey = new Journey();
        journey.register();
        journey.publish();
        journey.subscribe();
        journey.delete();
        System.out.println(String.join(", ", journey.steps));
    }

    private void passed(String step, Object found, Object expected) {
        if (!expected.equals(found)) {
            throw new AssertionError(step + ": expected " + expected + ", found " + found);
        }
        steps.add(step);
    }

    private void register() throws ApiException {
        var schema = Map.of("properties", Map.of("total", Map.of("type", "number")));
        var definition = new EventTypeInput()
                .name(NAME)
                .owningApplication("shop")
                .category(Category.UNDEFINED)
                .partitionCount(1)
                .schema(new SchemaInput().type(SchemaType.JSON_SCHEMA).schema(schema));
        eventTypes.createEventType(definition, null);
        passed("create", eventTypes.getEventType(NAME).getCategory(), Category.UNDEFINED);
        eventTypes.updateEventType(NAME, definition.owningApplication("store"), null, null);
        passed("update", eventTypes.getEventType(NAME).getOwningApplication(), "store");
    }

    private void publish() throws ApiException, IOException {
        List<Object> batch = List.of(Map.of("total", 1), Map.of("total", 2), Map.of("total", 3));
        passed("publish", events.publishEventsWithHttpInfo(NAME, batch, null, null, null).getStatusCode(), 200);
        try {
            events.publishEvents(NAME, List.of(Map.of("total", "many")), null, null, null);
            throw new AssertionError("an invalid event was accepted");
        } catch (ApiException refusal) {
            var items = JsonParser.parseString(refusal.getResponseBody()).getAsJsonArray();
            var status = PublishItem.fromJson(items.get(0).toString()).getPublishingStatus();
            passed("refused publish", List.of(refusal.getCode(), status), List.of(422, PublishingStatus.FAILED));
        }
    }

    private void subscribe() throws ApiException, IOException {
        var subscription = subscriptions.createSubscription(
                new SubscriptionInput().owningApplication("billing").addEventTypesItem(NAME).readFrom("begin"));
        passed("subscribe", subscription.getEventTypes(), List.of(NAME));
        var id = subscription.getId();
        passed("stream", consume(id, 2), List.of(1, 2));
        var stats = subscriptions.getSubscriptionStats(id, null);
        passed("commit", stats.getItems().get(0).getPartitions().get(0).getUnconsumedEvents(), 1L);
        passed("reconnect", consume(id, 1), List.of(3));
        subscriptions.deleteSubscription(id);
    }

    /** Reads and commits events on a stream of its own, and returns their totals. */
    private List<Integer> consume(UUID id, int count) throws ApiException, IOException {
        var totals = new ArrayList<Integer>();
        var call = subscriptions.streamSubscriptionByPostCall(id, new StreamRequest().streamLimit(count), null);
        try (Response response = call.execute()) {
            if (!response.isSuccessful()) {
                throw new IOException(response.body().string());
            }
            var streamId = UUID.fromString(response.header("X-Nakadi-StreamId"));
            var lines = new BufferedReader(response.body().charStream());
            for (String line; (line = lines.readLine()) != null; ) {
                var batch = SubscriptionBatch.fromJson(line);
                if (batch.getEvents() == null || batch.getEvents().isEmpty()) {
                    continue;
                }
                for (var event : batch.getEvents()) {
                    totals.add(((Number) ((Map<?, ?>) event).get("total")).intValue());
                }
                subscriptions.commitCursors(id, streamId, new SubscriptionCursors().addItemsItem(batch.getCursor()));
            }
        }
        return totals;
    }

    private void delete() throws ApiException {
        eventTypes.deleteEventType(NAME, null);
        var left = eventTypes.listEventTypes(null, null).stream().map(EventType::getName);
        passed("delete", left.anyMatch(NAME::equals), false);
    }
}
