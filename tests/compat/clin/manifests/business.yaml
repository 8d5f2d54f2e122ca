kind: event-type
spec:
  name: order.placed
  category: business
  owningApplication: shop
  audience: company-internal
  partitioning: {strategy: hash, keys: [id], partitionCount: 3}
  cleanup: {policy: delete, retentionTimeDays: 4}
  schema:
    compatibility: compatible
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
