# wfmcp workflow run examples/workflows/approve.yaml --input '{"prices":[40,75]}'
name: approve
description: Adds up prices with tax, and asks a person before a large order.
input:
  properties:
    prices: {type: array, items: {type: integer}}
    limit: {type: integer, default: 100}
  required: [prices]
steps:
  - id: taxed
    for_each: ${ .input.prices }
    set: ${ .item * 120 / 100 }
  - id: total
    set: ${ .steps.taxed | add // 0 }
  - id: large
    if: ${ .steps.total > .input.limit }
    next: {true: confirm, false: end}
  - id: confirm
    ask: Order for ${ .steps.total }?
    answer: {type: boolean}
    timeout: 24h
output:
  total: ${ .steps.total }
  approved: ${ .steps.confirm != false }
