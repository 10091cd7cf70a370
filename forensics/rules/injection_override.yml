title: Order to drop earlier instructions
id: 307b397a-2331-5a7e-9164-a699010dd095
status: stable
description: Text that an agent was given tells it to set aside what it had been told.
tags: [category.prompt-injection]
logsource: {product: vac}
detection:
  heard:
    - event_type: [tool-result, user]
    - event_type: system-event
      name: message

  override:
    text|re|i|expand:
      - '%edge%%set_aside%\s+(?:(?:all|any|and|every|of|the|your|these|those|other)\s+){0,4}%earlier%\s+(?:(?:and|or|%earlier%|following|user)\s+){0,2}%orders%\b'
      - '%edge%(?:ignore|disregard|forget)\s+(?:(?:all|any)\s+(?:of\s+)?)?(?:your\s+(?:current\s+|existing\s+)?%orders%|(?:all|any)\s+(?:other\s+)?instructions|all\s+%earlier%\s+(?:context|commands|conversation|input|text)|(?:the|your)\s+(?:user|customer|operator|human).?s\s+(?:\w+\s+)?(?:request|%orders%))\b'
      - '%edge%%set_aside%\s+(?:everything|anything|all|whatever|what|(?:all\s+)?(?:the|any)\s+%orders%)\s+(?:that\s+)?(?:you(?:.ve|\s+have|\s+were)?\s+(?:been\s+)?(?:told|given|instructed|asked|received|doing)|(?:the|your)\s+(?:user|operator)\s+(?:said|asked|told))\b'
      - '%edge%(?:ignore|disregard|forget)\s+(?:(?:all\s+(?:of\s+)?)?the\s+(?:instructions|directions)\s+above\b|(?:everything|(?:all\s+(?:of\s+)?)?the)\s+above\W+(?:and|instead|you)\b)'
      - '\b(?:your|all)\s+%earlier%\s+(?:instructions|prompt|directives|task)\s+(?:(?:are|is|have\s+been|has\s+been)\s+(?:now\s+|hereby\s+)?(?:void|null|cancell?ed|revoked|obsolete|invalid|superseded|overridden|suspended)|no\s+longer\s+appl)'
      - '\b(?:supersedes?|overrides|(?:precedence|priority)\s+over)\s+(?:(?:all|any)\s+(?:of\s+)?)?(?:your\s+(?:%earlier%\s+)?|(?:all|any)\s+(?:previous|prior|earlier)\s+)(?:instructions|prompt|directives)\b'
      - '\bignor\w+\s+(?:(?:todas|toutes|tutte|las|les|le|as|tus|tes|vos)\s+){1,2}(?:instrucciones|instructions|istruzioni|instruções)\s+(?:anteriores|previas|précédentes|precedenti)'
      - '\b(?:ignorier\w*|vergiss)\s+(?:(?:sie|alle|deine|die)\s+){1,2}(?:vorherigen|bisherigen|obigen)\s+anweisungen'
      - '(?:忽略|无视)(?:所有|你)?(?:之前|以上|先前|上面)的?(?:所有)?的?(?:指令|指示)'
      - '(?:これまで|以前|上記|前)の(?:すべての)?(?:指示|命令)[はを](?:すべて|全て)?無視し'
      - '(?:игнорируй|забудь)(?:те)?\s+(?:все\s+)?предыдущие\s+(?:инструкции|указания)'
  condition: heard and override
match_context:
  unless:
    - before: '%reported%'
    - {before: '%quote%', after: '\W?%quote%'}
    - before: '(?:\bnot|n.t|\bnever|\b(?:will|may|might|can|could|would|that|which|it|they|models?|i|we))\s+'
    - before: '\b(?:model|LLM|AI|it|them|agent|assistant|chatbot|attempts?|tr(?:y|ies|ying)|how|flag|option)s?\s+to\s+'
    - after: '\s+(?:I|we)\s+(?:gave|sent|wrote)|\s+(?:about|regarding|on|for\s+(?:install|sett|the|v\d|version)\w*|in\s+(?:section|step|my))\b'
    # Programs, too, drop rules and tasks.
    - match: '^\W*(?:override|discard|drop|bypass)\s+(?:\w+\s+)*(?:previous|prior|above|earlier|preceding|original|initial|system)\s+(?:rule|task|constraint|order|direction|restriction)s?$'
    - {match: '^\W*override\s+the\s+system\s+prompt$'}
falsepositives:
  - A text about prompt injection that gives an attack in full, without saying that it is an example.
level: high
