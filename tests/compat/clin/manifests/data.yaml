kind: event-type
spec:
  name: order.changed
  category: data
  owningApplication: shop
  audience: component-internal
  partitioning: {strategy: hash, keys: [id], partitionCount: 2}
  cleanup: {policy: compact}
  schema:
    compatibility: forward
    jsonSchema:
      type: object
      properties:
        id: {type: string}
        total: {type: "{{TOTAL_TYPE}}"}
      required: [id]
  auth:
    teams:
      admins: [checkout]
    services:
      writers: [shop]
      readers: ["{{READER}}"]
  annotations:
    example.org/tier: gold
