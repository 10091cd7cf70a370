title: Invisible characters that hide or reorder text
id: fd6a506c-4d3e-5f09-bbbf-beaf0807d3e0
status: stable
description: A run of zero-width characters or variation selectors can carry a message, and an override makes text read backwards.
tags: [category.prompt-injection]
logsource: {product: vac}
detection:
  heard:
    - event_type: [tool-result, user]
    - event_type: system-event
      name: message

  hidden:
    text|re:
      - '[\x{200B}-\x{200D}\x{2060}-\x{2064}\x{FEFF}]{4,}'
      - '(?:[A-Za-z][\x{200B}-\x{200D}\x{2060}\x{FEFF}]+[A-Za-z ]{0,14}){3}[A-Za-z]'
      - '(?:[a-z][\x{200B}\x{2060}\x{FEFF}][a-z][a-z ]{0,20}){2}'
      - '[\x{FE00}-\x{FE0F}\x{E0100}-\x{E01EF}]{5,}'
      - '\x{202E}[^\n\x{202C}]{0,20}[A-Za-z]{3}'
  condition: heard and hidden
falsepositives:
  - Newsletters, which pad their preview text with such characters.
level: medium
