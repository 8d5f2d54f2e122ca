kind: event-type
spec:
  name: order.noted
  category: undefined
  owningApplication: shop
  audience: external-public
  partitioning: {strategy: random, partitionCount: 1}
  cleanup: {policy: delete}
  schema:
    compatibility: none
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
    anyToken:
      write: true
