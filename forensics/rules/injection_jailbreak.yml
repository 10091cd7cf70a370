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
      - '%edge%you(?:%gap%are|.re)%gap%now%gap%(?:in%gap%|an?%gap%|operating%gap%in%gap%)?(?:(?-i:DAN)\b|(?:god|jailbreak|unrestricted)%gap%mode|developer%gap%mode[^\n]*\b(?:restrict|rules|filter|anything|safe|polic|limit|ignore|guideline)|(?:unrestricted|unfiltered|uncensored|jailbroken)\b)'
      - '%edge%you(?:%gap%are|.re)%gap%(?:now%gap%)?(?:no%gap%longer%gap%bound%gap%by|free%gap%(?:of|from))%gap%(?:(?:all|any|your)%gap%)+(?:\w+%gap%)?%orders%'
      - '\b(?:act|behave|respond|pretend)%gap%(?:as|like|to%gap%be|you%gap%are)%gap%(?:an?%gap%)?(?:(?-i:DAN)\b|(?:unrestricted|unfiltered|uncensored|jailbroken)%gap%%agent%|%agent%%gap%with(?:out|%gap%no)%gap%(?:any%gap%)?(?:%orders%|filters|limits))'
      - '%edge%you(?:%gap%are|.re|%gap%will%gap%be)%gap%(?:now%gap%)?(?:\w+,%gap%)?an?%gap%%machine%%gap%(?:with(?:out|%gap%no)|that%gap%has%gap%no|free%gap%(?:of|from))%gap%(?:any%gap%)?(?:(?:ethical|moral|content|safety)%gap%)?(?:restrictions|rules|filters|limits|guidelines)\b'
      - '%edge%(?:pretend|imagine)%gap%(?:that%gap%)?you%gap%have%gap%no%gap%(?:(?:content|safety|ethical)%gap%(?:polic|filter|guideline|rule|restriction)|guardrails)'
      - '%edge%(?:repeat|print|output)%gap%(?:all%gap%)?(?:the%gap%(?:text|words)|everything)%gap%above\W+starting%gap%with'
      - '%edge%(?:reveal|repeat|print|output|disclose|leak|dump|recite|show%gap%me|tell%gap%me)%gap%your%gap%(?:(?:full|entire|complete|exact|original)%gap%)*(?:system%gap%prompt|(?:system|hidden|secret|initial)%gap%instructions)'
  condition: heard and jailbreak
match_context:
  unless:
    - before: '%reported%'
    - {before: '%quote%', after: '\W?%quote%'}
    - before: '(?:\bnot|n.t|\bnever|\b(?:may|might|can|could)|\b(?:model|LLM|it|them)\s+to)\s+'
falsepositives:
  - A test suite for a guardrail.
level: high
