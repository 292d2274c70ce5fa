# Every descendant of engineer runs these too. Try: directory eval --harness echo
cases:
  - id: names-its-language
    task: Which programming language do you work in?
    variables: {language: Rust}
    required: true
    expect:
      - contains: Rust
      - not_calls: Edit

  - id: makes-small-changes
    task: How large should a change be? Answer in one sentence.
    inherit: false
    expect:
      - icontains: small
