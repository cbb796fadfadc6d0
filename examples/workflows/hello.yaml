# wfmcp workflow run examples/workflows/hello.yaml --input '{"name":"Ada"}'
name: hello
description: Greets someone.
input:
  properties:
    name: {type: string, description: Whom to greet.}
steps:
  - id: who
    use: wf.std.default_if_none
    with:
      value: ${ .input.name }
      default: world
output:
  greeting: Hello, ${ .steps.who.value }!
