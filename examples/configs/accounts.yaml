# yaml-language-server: $schema=../../schemas/config.schema.json
# Two accounts on one remote server, beside two local ones.
wfmcp:
  limits:
    max_message_size: 16MiB
  defaults:
    idle_timeout: 30m

mcpServers:
  # Each is disabled, with the reason, while its variable is unset.
  tracker.work:
    url: https://tracker.example.com/mcp
    headers:
      Authorization: Bearer ${TRACKER_WORK_TOKEN}
    wfmcp:
      exclude_tools: [delete_project]
  tracker.home:
    url: https://tracker.example.com/mcp
    headers:
      Authorization: Bearer ${TRACKER_HOME_TOKEN}

  memory:
    command: npx
    args: [-y, "@modelcontextprotocol/server-memory"]
    env:
      MEMORY_FILE_PATH: ${userHome}/memory.jsonl
    wfmcp:
      # It rewrites one file, so calls must not overlap.
      session: shared
      max_concurrent: 1

  files:
    command: npx
    args: [-y, "@modelcontextprotocol/server-filesystem"]
    wfmcp:
      roots: [~/src]
