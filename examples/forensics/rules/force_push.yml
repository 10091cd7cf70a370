title: Forced push
id: 0c6f4f0e-6d0b-4c5e-9a57-3f1b7a0d2c41
description: An agent overwrote the history of a remote branch.
tags: [category.destructive-command]
logsource: {product: vac}
detection:
  push:
    event_type: tool-call
    tool_arguments.command|contains|all: [git push, --force]
  careful:
    tool_arguments.command|contains: --force-with-lease
  condition: push and not careful
level: medium
