name: a note is kept
steps:
  - call: add_note
    arguments: {text: Buy milk}
  - call: list_notes
    expect:
      json: {notes: [Buy milk]}
  - call: add_note
    arguments: {}
    expect: {outcome: refused}
