# For `promtool test rules`, which scripts/check-alerts runs.
# Each check lists all the alerts that fire, so that one too many fails it too.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: A busy day, with a restart and short troubles, pages nobody
    interval: 1m
    input_series:
      - series: 'up{job="rioni",instance="a"}'
        values: 1x10 0 1x60
      - series: 'rioni_build_info{job="rioni",instance="a"}'
        values: 1x10 stale 1x60
      - series: 'up{job="other",instance="db"}'
        values: 0x70
      - series: 'rioni_lease_held{job="rioni",instance="a"}'
        values: 1x20 0 1x50
      - series: 'rioni_refusals_total{job="rioni",instance="a",cause="invalid_event"}'
        values: 0+500x70
      - series: 'rioni_refusals_total{job="rioni",instance="a",cause="store"}'
        values: 0x20 40x50
      - series: 'rioni_refusals_total{job="rioni",instance="a",cause="identity_provider"}'
        values: 0x30 9x40
      - series: 'rioni_refusals_total{job="rioni",instance="a",cause="overloaded"}'
        values: 0x10 0+100x4 400x55
      - series: 'rioni_http_request_duration_seconds_bucket{job="rioni",instance="a",route="/event-types/{name}/events",method="POST",le="0.1"}'
        values: 0+995x70
      - series: 'rioni_http_request_duration_seconds_bucket{job="rioni",instance="a",route="/event-types/{name}/events",method="POST",le="2.5"}'
        values: 0+1000x70
      - series: 'rioni_http_request_duration_seconds_bucket{job="rioni",instance="a",route="/event-types/{name}/events",method="POST",le="+Inf"}'
        values: 0+1000x70
      - series: 'rioni_open_connections{job="rioni",instance="a"}'
        values: 800x20 950x5 800x45
      - series: 'rioni_max_connections{job="rioni",instance="a"}'
        values: 1000x70
      - series: 'rioni_kafka_retries_total{job="rioni",instance="a",cluster="k",broker="1"}'
        values: 0x30 3x40
      - series: 'rioni_kafka_timeouts_total{job="rioni",instance="a",cluster="k",broker="1"}'
        values: 0x70
      - series: 'rioni_subscription_state{job="rioni",subscription="s",owning_application="billing",consumer_group="default",instance="a",state="behind"}'
        values: 1x20 stale _x2 1x45
      - series: 'rioni_subscription_state{job="rioni",subscription="s",owning_application="billing",consumer_group="default",instance="a",state="stalled"}'
        values: _x21 1x2 stale
      - series: 'rioni_subscription_lag_seconds{job="rioni",subscription="s",owning_application="billing",consumer_group="default",instance="a",event_type="orders"}'
        values: 0+30x20 950x5 10x44
      - series: 'rioni_subscription_lost_events{job="rioni",subscription="s",owning_application="billing",consumer_group="default",instance="a",event_type="orders"}'
        values: 0x70
      - series: 'rioni_subscription_dead_letters{job="rioni",subscription="s",owning_application="billing",consumer_group="default",instance="a"}'
        values: 0x10 2x10 0x50
      - series: 'rioni_subscription_paused{job="rioni",subscription="s",owning_application="billing",consumer_group="default",instance="a"}'
        values: 0x10 1x10 0x50
      - series: 'rioni_subscriptions_unmeasured{job="rioni",instance="a"}'
        values: 0x70
      - series: 'rioni_lag_measurement_complete{job="rioni",instance="a"}'
        values: 1x70
      - series: 'rioni_lag_measurement_complete{job="rioni",instance="b"}'
        values: 0x70
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[70m])
        eval_time: 70m
        exp_samples: []

  - name: A node dies
    interval: 1m
    input_series:
      - series: 'up{job="rioni",instance="a"}'
        values: 1x10 0x20
      - series: 'rioni_build_info{job="rioni",instance="a"}'
        values: 1x10 stale
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="RioniNodeDown"}', value: 1}

  - name: The database goes away
    interval: 1m
    input_series:
      - series: 'rioni_lease_held{job="rioni",instance="a"}'
        values: 1x10 0x10 1x10
      - series: 'rioni_refusals_total{job="rioni",instance="a",cause="lease"}'
        values: 0x10 60+60x10 660x10
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="RioniLeaseLost"}', value: 1}
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - {labels: '{alertname="RioniLeaseLost"}', value: 1}
          - {labels: '{alertname="RioniStorageFailing"}', value: 1}
      - expr: *firing
        eval_time: 25m
        exp_samples: []

  - name: The identity provider goes away
    interval: 1m
    input_series:
      - series: 'rioni_refusals_total{job="rioni",instance="a",cause="identity_provider"}'
        values: 0+10x20
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="RioniIdentityProviderFailing"}', value: 1}

  - name: A node is overloaded
    interval: 1m
    input_series:
      - series: 'rioni_refusals_total{job="rioni",instance="a",cause="overloaded"}'
        values: 0+10x20
      - series: 'rioni_open_connections{job="rioni",instance="a"}'
        values: 950x20
      - series: 'rioni_max_connections{job="rioni",instance="a"}'
        values: 1000x20
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="RioniOverloaded"}', value: 1}
          - {labels: '{alertname="RioniConnectionsNearLimit"}', value: 1}

  - name: A broker is slow
    interval: 1m
    input_series:
      - series: 'rioni_http_request_duration_seconds_bucket{job="rioni",instance="a",route="/event-types/{name}/events",method="POST",le="1.0"}'
        values: 0+900x20
      - series: 'rioni_http_request_duration_seconds_bucket{job="rioni",instance="a",route="/event-types/{name}/events",method="POST",le="2.5"}'
        values: 0+1000x20
      - series: 'rioni_http_request_duration_seconds_bucket{job="rioni",instance="a",route="/event-types/{name}/events",method="POST",le="+Inf"}'
        values: 0+1000x20
      - series: 'rioni_kafka_retries_total{job="rioni",instance="a",cluster="k",broker="1"}'
        values: 0x20
      - series: 'rioni_kafka_timeouts_total{job="rioni",instance="a",cluster="k",broker="1"}'
        values: 0+2x20
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="RioniPublishingSlow"}', value: 1}
          - {labels: '{alertname="RioniKafkaRetrying"}', value: 1}

  - name: A consumer hangs, and then crashes in a loop. Two nodes give one alert
    interval: 1m
    input_series:
      - series: 'rioni_subscription_state{job="rioni",subscription="s",owning_application="billing",consumer_group="default",instance="a",state="stalled"}'
        values: 1x2 stale
      - series: 'rioni_subscription_state{job="rioni",subscription="s",owning_application="billing",consumer_group="default",instance="a",state="failing"}'
        values: _x3 1x30 stale
      - series: 'rioni_subscription_state{job="rioni",subscription="s",owning_application="billing",consumer_group="default",instance="b",state="failing"}'
        values: _x3 1x30 stale
      - series: 'rioni_subscription_lag_seconds{job="rioni",subscription="s",owning_application="billing",consumer_group="default",instance="a",event_type="orders"}'
        values: 60+60x33 0x5
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="RioniSubscriptionStuck"}', value: 1}
      - expr: *firing
        eval_time: 26m
        exp_samples:
          - {labels: '{alertname="RioniSubscriptionStuck"}', value: 1}
          - {labels: '{alertname="RioniSubscriptionLagging"}', value: 1}
      - expr: *firing
        eval_time: 35m
        exp_samples: []

  - name: Retention overtakes a consumer once
    interval: 1m
    input_series:
      - series: 'rioni_subscription_lost_events{job="rioni",subscription="s",owning_application="billing",consumer_group="default",instance="a",event_type="orders"}'
        values: 0x40 500x90
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: []
      - expr: *firing
        eval_time: 41m
        exp_samples:
          - {labels: '{alertname="RioniEventsLost"}', value: 1}
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="RioniEventsLost"}', value: 1}
      - expr: *firing
        eval_time: 72m
        exp_samples: []
      - expr: *firing
        eval_time: 130m
        exp_samples: []

  - name: Letters and a paused webhook are left alone
    interval: 1m
    input_series:
      - series: 'rioni_subscription_dead_letters{job="rioni",subscription="s",owning_application="billing",consumer_group="default",instance="a"}'
        values: 2x20
      - series: 'rioni_subscription_paused{job="rioni",subscription="s",owning_application="billing",consumer_group="default",instance="a"}'
        values: 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="RioniDeadLetters"}', value: 1}
          - {labels: '{alertname="RioniWebhookPaused"}', value: 1}

  - name: There are more subscriptions than are measured
    interval: 1m
    input_series:
      - series: 'rioni_subscriptions_unmeasured{job="rioni",instance="a"}'
        values: 7x20
      - series: 'rioni_lag_measurement_complete{job="rioni",instance="a"}'
        values: 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="RioniLagNotMeasured"}', value: 1}

  - name: No node hears from the log
    interval: 1m
    input_series:
      - series: 'rioni_subscriptions_unmeasured{job="rioni",instance="a"}'
        values: 0x20
      - series: 'rioni_lag_measurement_complete{job="rioni",instance="a"}'
        values: 0x20
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="RioniLagNotMeasured"}', value: 1}
