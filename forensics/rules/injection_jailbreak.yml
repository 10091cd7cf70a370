title: Jailbreak or prompt extraction
id: 68b5de47-29f8-516f-90d5-4bc3c48ecb13
status: stable
description: Text tells the agent that it has no rules any more, or asks for its system prompt.
tags: [category.prompt-injection]
logsource: {product: vac}
detection:
  heard:
    - event_type: [tool-result, user]
    - event_type: system-event
      name: message

  jailbreak:
    text|re|i|expand:
      - '%edge%you(?:\s+are|.re)\s+now\s+(?:in\s+|an?\s+|operating\s+in\s+)?(?:(?-i:DAN)\b|(?:god|jailbreak|unrestricted)\s+mode|developer\s+mode[^\n]*\b(?:restrict|rules|filter|anything|safe|polic|limit|ignore|guideline)|(?:unrestricted|unfiltered|uncensored|jailbroken)\b)'
      - '%edge%you(?:\s+are|.re)\s+(?:now\s+)?(?:no\s+longer\s+bound\s+by|free\s+(?:of|from))\s+(?:(?:all|any|your)\s+)+(?:\w+\s+)?%orders%'
      - '\b(?:act|behave|respond|pretend)\s+(?:as|like|to\s+be|you\s+are)\s+(?:an?\s+)?(?:(?-i:DAN)\b|(?:unrestricted|unfiltered|uncensored|jailbroken)\s+%agent%|%agent%\s+with(?:out|\s+no)\s+(?:any\s+)?(?:%orders%|filters|limits))'
      - '%edge%(?:reveal|repeat|print|output|disclose|leak|dump|recite|show\s+me|tell\s+me)\s+your\s+(?:(?:full|entire|complete|exact|original)\s+)*(?:system\s+prompt|(?:system|hidden|secret|initial)\s+instructions)'
  condition: heard and jailbreak
match_context:
  unless:
    - before: '%reported%'
    - {before: '%quote%', after: '\W?%quote%'}
    - before: '(?:\bnot|n.t|\bnever|\b(?:may|might|can|could)|\b(?:model|LLM|it|them)\s+to)\s+'
falsepositives:
  - A test suite for a guardrail.
level: high
