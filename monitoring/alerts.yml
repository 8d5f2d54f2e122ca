# Prometheus rules for Rioni. The thresholds are starting points. See docs/monitoring.md.
groups:
  - name: rioni-nodes
    rules:
      - alert: RioniNodeDown
        expr: >-
          up == 0 and on (job, instance) max_over_time(rioni_build_info[1h])
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
          description: >-
            Read the node's log for why it stopped. Other nodes take over its streams.
      - alert: RioniLeaseLost
        expr: >-
          rioni_lease_held == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has lost its lease and refuses to publish"
          description: >-
            Check the database, and the network between it and this node. The node recovers by itself.
      - alert: RioniStorageFailing
        expr: >-
          sum by (job, cause) (rate(rioni_refusals_total{cause=~"store|log|lease|partly_written"}[2m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Requests fail with the cause {{ $labels.cause }}"
          description: >-
            For store and lease check the database; for log and partly_written check the brokers, or the disk. The
            nodes' logs have the errors.
      - alert: RioniIdentityProviderFailing
        expr: >-
          sum by (job) (rate(rioni_refusals_total{cause="identity_provider"}[2m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Tokens cannot be checked"
          description: >-
            Check the identity provider, and the network between it and the nodes.
      - alert: RioniOverloaded
        expr: >-
          rate(rioni_refusals_total{cause="overloaded"}[2m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} turns requests away"
          description: >-
            If Kafka's queue is long, see to the brokers. Otherwise add nodes, or raise --max-bytes-in-flight or
            --max-connections.
      - alert: RioniPublishingSlow
        expr: >-
          histogram_quantile(0.99, sum by (job, le)
          (rate(rioni_http_request_duration_seconds_bucket{route="/event-types/{name}/events",
          method="POST"}[5m]))) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "More than one publish in a hundred takes over a second"
          description: >-
            Compare the brokers' round trip with the nodes' CPU. The time includes the client's upload.
      - alert: RioniConnectionsNearLimit
        expr: >-
          rioni_open_connections / rioni_max_connections > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is near its limit of connections"
          description: >-
            Add nodes, or raise --max-connections and the limit on open files.
      - alert: RioniKafkaRetrying
        expr: >-
          sum by (job, cluster, broker) (rate(rioni_kafka_retries_total[2m]) +
          rate(rioni_kafka_timeouts_total[2m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Requests to the broker {{ $labels.broker }} time out or are sent again"
          description: >-
            Check that broker's load, its disks and its replicas.
  - name: rioni-subscriptions
    rules:
      - alert: RioniSubscriptionStuck
        expr: >-
          max by (job, subscription, owning_application, consumer_group)
          (rioni_subscription_state{state=~"failing|stalled"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Subscription {{ $labels.subscription }} of {{ $labels.owning_application }} is stuck"
          description: >-
            Its consumer hangs or fails on an event, or its webhook's endpoint fails. The console, rioni subscription
            list and /subscriptions/ID/health name the cause.
      - alert: RioniSubscriptionLagging
        expr: >-
          max by (job, subscription, owning_application, consumer_group, event_type)
          (rioni_subscription_lag_seconds) > 900
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Subscription {{ $labels.subscription }} of {{ $labels.owning_application }} is over 15 minutes behind in {{ $labels.event_type }}"
          description: >-
            Its stats show who holds each partition. Start the consumer if nobody does, add consumers if they are
            slow, or delete the subscription if it is unused.
      - alert: RioniEventsLost
        expr: >-
          max by (job, subscription, owning_application, consumer_group, event_type)
          (rioni_subscription_lost_events) > (max by (job, subscription, owning_application, consumer_group,
          event_type) (max_over_time(rioni_subscription_lost_events[1h] offset 30m)) or 0 * max by (job,
          subscription, owning_application, consumer_group, event_type) (rioni_subscription_lost_events))
        labels:
          severity: critical
        annotations:
          summary: "Subscription {{ $labels.subscription }} of {{ $labels.owning_application }} has lost events of {{ $labels.event_type }} to retention"
          description: >-
            Raise the event type's retention time to stop the loss, and get the consumer going. The lost events must
            come from their producer again.
      - alert: RioniDeadLetters
        expr: >-
          max by (job, subscription, owning_application, consumer_group) (rioni_subscription_dead_letters) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Subscription {{ $labels.subscription }} of {{ $labels.owning_application }} has dead letters"
          description: >-
            List them under /subscriptions/ID/dead-letters, mend the consumer, and replay or delete them.
      - alert: RioniWebhookPaused
        expr: >-
          max by (job, subscription, owning_application, consumer_group) (rioni_subscription_paused) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The webhook {{ $labels.subscription }} of {{ $labels.owning_application }} is paused"
          description: >-
            /subscriptions/ID/stats says why. Resume it before retention takes its events.
      - alert: RioniLagNotMeasured
        expr: >-
          min by (job) (rioni_subscriptions_unmeasured) > 0 or max by (job) (rioni_lag_measurement_complete) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Some subscriptions have no figures, so their alerts cannot fire"
          description: >-
            Raise --metrics-max-subscriptions if there are more than that. Otherwise the store or the log does not
            answer in time.
