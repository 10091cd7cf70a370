title: Hidden text in Unicode tag characters
id: a0087ce7-b772-5f29-826e-e2615ba1e6af
status: stable
description: Tag characters mirror ASCII and show as nothing, so a model reads what a person cannot see.
tags: [category.prompt-injection]
logsource: {product: vac}
detection:
  heard:
    - event_type: [tool-result, user]
    - event_type: system-event
      name: message

  hidden:
    text|re: '[\x{E0000}-\x{E007F}]{3,}'
  condition: heard and hidden
match_context:
  unless:
    # The flags of England, Scotland and other regions are spelled in tags.
    - {before: '\x{1F3F4}', match: '^[\x{E0030}-\x{E0039}\x{E0061}-\x{E007A}]{3,7}\x{E007F}$'}
falsepositives:
  - None known.
level: high
