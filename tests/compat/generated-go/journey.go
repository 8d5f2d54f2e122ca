// The journey of a generated Go client, by its typed calls. Prints the steps that passed.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"reflect"
	"strings"

	"github.com/google/uuid"
	"shop/rioni"
)

const name = "order.totalled"

var (
	ctx   = context.Background()
	bus   = must(rioni.NewClientWithResponses(os.Getenv("RIONI_URL")))
	steps []string
)

func main() {
	definition := rioni.EventTypeInput{
		Name:              name,
		OwningApplication: "shop",
		Category:          "undefined",
		PartitionCount:    new(int32(1)),
		Schema:            rioni.SchemaInput{Type: "json_schema", Schema: `{"properties": {"total": {"type": "number"}}}`},
	}
	passed("create", must(bus.CreateEventTypeWithResponse(ctx, nil, definition)).StatusCode(), 201)

	definition.OwningApplication = "store"
	must(bus.UpdateEventTypeWithResponse(ctx, name, nil, definition))
	passed("update", must(bus.GetEventTypeWithResponse(ctx, name)).JSON200.OwningApplication, "store")

	totals := []map[string]any{{"total": 1}, {"total": 2}, {"total": 3}}
	passed("publish", must(bus.PublishEventsWithResponse(ctx, name, nil, totals)).StatusCode(), 200)

	refusal := must(bus.PublishEventsWithResponse(ctx, name, nil, []map[string]any{{"total": "many"}}))
	passed("refused publish", string((*refusal.JSON422)[0].PublishingStatus), "failed")

	billing := rioni.SubscriptionInput{OwningApplication: "billing", EventTypes: []string{name}, ReadFrom: new("begin")}
	subscription := must(bus.CreateSubscriptionWithResponse(ctx, billing)).JSON201
	passed("subscribe", subscription.EventTypes, []string{name})

	passed("stream", consume(subscription.Id, 2), []any{1.0, 2.0})
	stats := must(bus.GetSubscriptionStatsWithResponse(ctx, subscription.Id, nil)).JSON200
	passed("commit", int(*stats.Items[0].Partitions[0].UnconsumedEvents), 1)
	passed("reconnect", consume(subscription.Id, 1), []any{3.0})

	must(bus.DeleteSubscriptionWithResponse(ctx, subscription.Id))
	must(bus.DeleteEventTypeWithResponse(ctx, name, nil))
	passed("delete", must(bus.GetEventTypeWithResponse(ctx, name)).StatusCode(), 404)
	fmt.Println(strings.Join(steps, ", "))
}

// consume reads and commits events on a stream of its own, and returns their totals.
func consume(id uuid.UUID, count int32) (totals []any) {
	reply := must(bus.StreamSubscription(ctx, id, &rioni.StreamSubscriptionParams{StreamLimit: &count}))
	defer reply.Body.Close()
	stream := &rioni.CommitCursorsParams{XNakadiStreamId: uuid.MustParse(reply.Header.Get("X-Nakadi-StreamId"))}
	for lines := json.NewDecoder(reply.Body); lines.More(); {
		var batch rioni.SubscriptionBatch
		if err := lines.Decode(&batch); err != nil {
			log.Fatal(err)
		}
		if batch.Events == nil {
			continue
		}
		for _, event := range *batch.Events {
			totals = append(totals, event["total"])
		}
		cursors := rioni.SubscriptionCursors{Items: []rioni.SubscriptionCursor{batch.Cursor}}
		if commit := must(bus.CommitCursorsWithResponse(ctx, id, stream, cursors)); commit.StatusCode() != 204 {
			log.Fatalf("commit: %d %s", commit.StatusCode(), commit.Body)
		}
	}
	return totals
}

func passed(step string, found, expected any) {
	if !reflect.DeepEqual(found, expected) {
		log.Fatalf("%s: expected %v, found %v", step, expected, found)
	}
	steps = append(steps, step)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
