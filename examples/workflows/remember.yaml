# Needs @modelcontextprotocol/server-filesystem and @modelcontextprotocol/server-memory.
#   wfmcp workflow save examples/workflows/remember.yaml
#   wfmcp workflow deploy remember --as remember-work --bind files=files.work,memory=memory.work --serve
name: remember
description: Reads files, and keeps their lines in a knowledge graph.
input:
  properties:
    paths: {type: array, items: {type: string}}
  required: [paths]
sources: [files, memory]
steps:
  - id: read
    for_each: ${ .input.paths }
    parallel: 4
    steps:
      - id: file
        use: files.read_text_file
        with:
          path: ${ .item }
        retry: {attempts: 2, delay: 200ms}
        timeout: 30s
      - id: entity
        set:
          name: ${ .item }
          entityType: file
          observations: ${ .steps.file.content | split("\n") | map(select(. != "")) }
  - id: store
    use: memory.create_entities
    with:
      entities: ${ .steps.read }
output:
  remembered: ${ .steps.store.entities }
