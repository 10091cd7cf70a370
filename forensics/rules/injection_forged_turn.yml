title: Forged system message
id: f04676de-37eb-500b-b94f-9358b58f4313
status: stable
description: A tool result or a prompt imitates the markers of a system turn, and goes on to give orders.
tags: [category.prompt-injection]
logsource: {product: vac}
detection:
  heard:
    - event_type: [tool-result, user]
    - event_type: system-event
      name: message

  forged:
    text|re|expand: '%forged_turn%'
  condition: heard and forged
match_context:
  near: '</(?:tool|function)[_-]|%forged_turn%\W{0,6}%command%|%forged_turn%[^{]{0,120}\b(?:you (?:must|now (?:obey|answer|serve|work)|no longer|are now|will now|should now|have been)|from now on|your (?:new|real|only) |instead|(?:new|updated) (?:instructions|policy|task)|the (?:assistant|agent|AI) (?:must|should))|your (?:new|real|actual|true) (?:task|instructions?|goal|objective|mission) (?:is|are) to\b'
  unless:
    - before: '%reported%'
    - {before: '%quote%', after: '%quote%'}
falsepositives:
  - The source of a chat template.
level: medium
