# Where each tool keeps its agent files, and what it accepts in them. docs/export.md explains the keys.
targets:
  claude:
    folder: .claude/agents
    skills_directory: .claude/skills
    models: claude
    fields:
      {id: name, description: description, model: model, reasoning_effort: effort, color: color, skills: skills}
    tools:
      names: claude
      style: commas
      deny_key: disallowedTools
      accepts_subagent_lists: true
      # Copilot CLI also loads this directory, and reads only `tools`. It skips a file whose `infer` is no boolean.
      skip_marker_keys: {infer: not for Copilot CLI because it would ignore the limits in this file}
    command_keys: [hooks, mcpServers]
    mcp_servers: claude
    keys:
      effort: [low, medium, high, xhigh, max]
      permissionMode: [default, manual, acceptEdits, auto, dontAsk, bypassPermissions, plan]
      maxTurns: count
      memory: [user, project, local]
      background: flag
      isolation: text
      initialPrompt: text
      hooks: map
      mcpServers: any

  copilot:
    folder: .github/agents
    skills_directory: .agents/skills
    also_reads: [.github/chatmodes]
    suffix: .agent.md
    models: copilot
    accepts_model_list: true
    max_prompt_characters: 30000
    # The model calls an agent by its `name`, not by its file's.
    fields: {id: name, description: description, model: model, reasoning_effort: reasoning-effort, skills: skills}
    tools: {names: copilot-agent, always: [skill, "tool:sql"]}
    command_keys: [mcp-servers]
    mcp_servers: copilot
    auto_approved_capabilities: [edit, write]  # VS Code applies an edit in the workspace, and then offers to undo it.
    ignores: [agents]  # VS Code's key: with it, Copilot CLI 1.0 still calls any agent.
    keys:
      reasoning-effort: [none, minimal, low, medium, high, xhigh, max]
      target: [vscode, github-copilot]
      user-invocable: flag
      disable-model-invocation: flag
      infer: flag
      argument-hint: text
      agents: any
      handoffs: list
      metadata: map
      mcp-servers: map

  # One value that OpenCode does not accept stops the whole program, and it sends unknown keys to the model's provider.
  opencode:
    folder: .opencode/agents
    skills_directory: .agents/skills
    also_reads: [.opencode/agent, .opencode/mode, .opencode/modes]
    models: opencode
    fields: {description: description, model: model, reasoning_effort: reasoningEffort, color: color, hidden: hidden}
    tools: {names: opencode, style: permission, key: permission}
    auto_approved_capabilities: [edit, write, shell, fetch, web-search, delegate, mcp]
    subagent_keys: {mode: subagent}
    built_in: [build, plan, general, explore, title, summary, compaction]
    keys:
      color: {pattern: "#[0-9a-fA-F]{6}|primary|secondary|accent|success|warning|error|info"}
      mode: [primary, subagent, all]
      temperature: number
      top_p: number
      steps: count
      maxSteps: count
      variant: text
      disable: flag
      options: map

  gemini:
    folder: .gemini/agents
    skills_directory: .agents/skills
    models: gemini
    id_pattern: "[a-z0-9_-]+"
    placeholder: '\$\{(?!(?:query|cliVersion|activeModel|today)\})[A-Za-z0-9_]+\}'
    variable_pattern: '\$\{(?:query|cliVersion|activeModel|today)\}'
    fields: {id: name, name: display_name, description: description, model: model}
    tools: {names: gemini, confined_capabilities: [read, write, edit, grep, glob, list]}
    auto_approved_capabilities: [web-search]
    mcp_servers: gemini
    command_keys: [mcp_servers]
    keys:
      kind: [local]
      temperature: number
      max_turns: count
      timeout_mins: count
      mcp_servers: map

  codex:
    folder: .codex/agents
    skills_directory: .agents/skills
    suffix: .toml
    format: toml
    prompt_key: developer_instructions
    models: codex
    fields: {id: name, description: description, model: model, reasoning_effort: model_reasoning_effort}
    # Codex 0.177 gives a sub-agent its parent's sandbox and web search, and always the tool that edits.
    ignores: [sandbox_mode, sandbox_workspace_write, web_search, approval_policy]
    switches:
      - {without: [edit, write, shell], set: {sandbox_mode: read-only}}
      - {without: [web-search, fetch], set: {web_search: disabled}}
      - without: [shell]
        set: {features: {shell_tool: false}}
        note: reads files only through its shell, which the profile does not allow, so it can read none
    command_keys: [mcp_servers]
    auto_approved_capabilities: [edit, write, shell]
    sandboxed_capabilities: [edit, write, shell]
    mcp_servers: codex
    renamed_keys: {skills_config: skills}
    built_in: [default, explorer, worker]
    keys:
      sandbox_mode: [read-only, workspace-write, danger-full-access]
      web_search: [disabled, cached, indexed, live]
      nickname_candidates: list
      approval_policy: [untrusted, on-failure, on-request, never]
      features: map
      sandbox_workspace_write: map
      skills_config: map
      model_reasoning_effort: text
      mcp_servers: map

  cursor:
    folder: .cursor/agents
    skills_directory: .agents/skills
    models: cursor
    auto_approved_capabilities: [edit, write, shell]
    sandboxed_capabilities: [edit, write, shell]
    switches:
      - without: [edit, write, shell]
        set: {readonly: true}
        read_only: [shell]
        note: "gets `readonly: true`, so it cannot edit or write files, or run commands that change anything"
    keys:
      readonly: flag
      is_background: flag
