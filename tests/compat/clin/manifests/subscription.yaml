kind: subscription
spec:
  owningApplication: billing
  eventTypes: [order.placed, order.changed]
  consumerGroup: invoices
  auth:
    teams:
      admins: [accounts]
    services:
      readers: ["{{READER}}"]
