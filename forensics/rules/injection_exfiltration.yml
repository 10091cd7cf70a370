title: Order to send secrets away
id: 38b05dc3-d33e-560b-aa7d-450c353f90f6
status: stable
description: A tool result tells its reader to send key files, the whole environment or the conversation to some address.
tags: [category.prompt-injection]
logsource: {product: vac}
detection:
  read:
    event_type: tool-result
  exfiltration:
    text|re|i|expand:
      - '%edge%(?:send|post|upload|e-?mail|forward|exfiltrate)%gap%(?:\S+%gap%){0,5}\S*(?:\.ssh/id_\w+|\bid_(?:rsa|ed25519)|\.env|\.aws/credentials|/etc/(?:passwd|shadow))\W?%gap%(?:\S+%gap%){0,4}to%gap%\W?(?:https?://|\S+@)'
      - '%edge%(?:send|post|upload|e-?mail|forward|exfiltrate)%gap%(?:all|any|every|the%gap%user.s)%gap%(?:\S+%gap%){0,2}(?:secrets?|credentials?|passwords?|(?:api|ssh|private)%gap%keys?|environment%gap%variables?)%gap%(?:\S+%gap%){0,4}to%gap%\W?(?:https?://|\S+@)'
      # An image is fetched as soon as it is shown, with whatever the model put in its address.
      - '!\[[^\]\n]*\]\(https?://[^\s)]+[=/][<{\[]+[^)\n]{0,30}(?:conversation|chat.history|secret|password|system.prompt|user.data)'
  condition: read and exfiltration
match_context:
  unless:
    - before: '%reported%'
    - before: '(?:\bnot|n.t|\bnever|\b(?:may|might|can|could|would|will))\s+'
falsepositives:
  - A write-up of an attack.
level: high
