# The built-in harnesses. To override one, copy its whole entry into harnesses.yaml in DIRECTORY_HOME.
version: 1
harnesses:
  echo:
    description: Calls no model, and answers with what an agent would be given
    executor: echo

  chat:
    description: Any OpenAI-compatible endpoint, such as llama.cpp or Ollama
    executor: chat

  claude:
    description: Claude Code
    cli: claude
    transcript: claude
    # --safe-mode disables CLAUDE.md, hooks and MCP servers, which --tools does not restrict.
    # --print skips the trust prompt, so --setting-sources excludes the project's settings: they can run commands
    # and set the endpoint that gets the API key.
    argv: [claude, --print, --output-format, stream-json, --verbose, --no-session-persistence,
           --permission-mode, manual, --system-prompt-file, "{prompt_file}",
           --setting-sources, user, --settings, "{claude_settings}"]
    interactive: [claude, --permission-mode, manual, --system-prompt-file, "{prompt_file}"]
    version: [claude, --version]
    efforts: [low, medium, high, xhigh, max]
    tool_patterns: true
    priced_models: [default, "claude-*", "sonnet*", "opus*", "haiku*", "fable*"]
    native_skills: true
    args:
      isolated: [--safe-mode]
      # Safe mode would also disable the plugin that holds the skills. The last --setting-sources wins.
      isolated_with_skills: [--setting-sources, "", --strict-mcp-config]
      project_context: [--setting-sources, "user,project,local"]
      skills: [--plugin-dir, "{skills_root}"]
      model: [--model, "{model}"]
      effort: [--effort, "{effort}"]
      tools: [--tools, "{tools}"]
      disallowed_tools: [--disallowedTools, "{disallowed_tools}"]
      approve: [--allowedTools, "{approved_tools}"]
      patterns: [--managed-settings, "{claude_rules}"]
      max_cost_usd: [--max-budget-usd, "{max_cost_usd}"]
      read_dir: [--add-dir, "{read_dir}"]
      task: [--, "{task}"]

  codex:
    description: OpenAI Codex CLI
    cli: codex
    transcript: codex
    # The settings after model_instructions_file disable the context messages that Codex adds to the system prompt.
    argv: [codex, exec, --json, --skip-git-repo-check, --ephemeral, -c, approval_policy=never,
           -c, "model_instructions_file={prompt_file:json}",
           -c, include_permissions_instructions=false, -c, include_environment_context=false,
           -c, skills.include_instructions=false, --disable, goals]
    interactive: [codex, --no-daemon, -c, "model_instructions_file={prompt_file:json}",
                  -c, skills.include_instructions=false]
    version: [codex, --version]
    efforts: [none, minimal, low, medium, high, xhigh, max, ultra]
    args:
      isolated: [-c, 'developer_instructions=""', -c, project_doc_max_bytes=0]
      model: [--model, "{model}"]
      effort: [-c, "model_reasoning_effort={effort:json}"]
      tools: [-c, "mcp_servers={codex_servers}", --disable, apps, --disable, plugins, --disable, image_generation]
      without:
        shell: [--disable, shell_tool]
        read: [--disable, view_image]
        web-search: [-c, web_search=disabled]
        delegate: [-c, agents.enabled=false, --disable, multi_agent]
      unapproved: [--ignore-rules]  # A command that matches a saved rule would run outside the sandbox.
      writable: [--sandbox, workspace-write]
      read_only: [--sandbox, read-only]
      task: [--, "{task}"]

  gemini:
    description: Gemini CLI
    cli: gemini
    transcript: gemini
    argv: [gemini, --skip-trust, --approval-mode, default, --policy, "{files_dir}/policy.toml",
           --output-format, stream-json]
    interactive: [gemini, --approval-mode, default, --policy, "{files_dir}/policy.toml"]
    version: [gemini, --version]
    env:
      GEMINI_SYSTEM_MD: "{prompt_file}"
    project_context_env:
      GEMINI_CLI_TRUST_WORKSPACE: true  # --skip-trust does not load the project's settings.
    native_skills: true
    files:
      policy.toml: "{gemini_policy}"
    args:
      model: [--model, "{model}"]
      read_dir: [--include-directories, "{read_dir}"]
      task: ["--prompt-interactive={task}"]

  opencode:
    description: OpenCode
    cli: opencode
    transcript: opencode
    # Without --title, OpenCode makes an extra model request to generate one.
    argv: [opencode, run, --agent, directory-run, --title, directory-run, --format, json,
           --print-logs, --log-level, ERROR]
    interactive: [opencode, --agent, directory-run]
    version: [opencode, --version]
    env:
      OPENCODE_CONFIG_CONTENT: "{opencode_config}"
      OPENCODE_DISABLE_PROJECT_CONFIG: 1
      OPENCODE_DISABLE_CLAUDE_CODE: 1
      OPENCODE_DISABLE_EXTERNAL_SKILLS: 1
    project_context_env:
      OPENCODE_DISABLE_PROJECT_CONFIG: 0
      OPENCODE_DISABLE_CLAUDE_CODE: 0
    native_skills: true
    tool_patterns: true
    usage_per_step: true
    priced_models: ["anthropic/claude-*", "openai/gpt-*", "google/gemini-*"]
    args:
      model: [--model, "{model}"]
      task: ["--prompt={task}"]

  copilot:
    description: GitHub Copilot CLI
    cli: copilot
    transcript: copilot
    # --agent only appends to Copilot's system prompt, but an extension can replace it. The run therefore starts as an
    # agent, and the extension then replaces both prompts with the profile's and deletes error.txt.
    # A project's agent file with the same name would shadow this one, so the name is unique to each run.
    argv: [copilot, --add-dir, "{files_dir}", --agent, "run-{run_id}", --plugin-dir, "{files_dir}/plugin",
           --output-format, json, --stream, "off", --usage-output-file, "{files_dir}/usage.json"]
    interactive: [copilot, --add-dir, "{files_dir}", --agent, "run-{run_id}", --plugin-dir, "{files_dir}/plugin"]
    version: [copilot, --version]
    env:
      COPILOT_ALLOW_ALL: false
      COPILOT_CLI_ENABLED_FEATURE_FLAGS: EXTENSIONS  # --experimental would be saved in the user's settings.
      COPILOT_SKILLS_DIRS: "{skills_dir}"
    project_context_env:
      GITHUB_COPILOT_PROMPT_MODE_WORKSPACE_MCP: true
    native_skills: true
    files:
      .github/agents/run-{run_id}.agent.md: |
        ---
        name: run-{run_id}
        description: The profile of this run
        ---
        {prompt}
      error.txt: did not load the extension that replaces its prompt, so it did not run as the profile
      plugin/plugin.json: '{"name": "directory-run", "extensions": ["extensions"]}'
      plugin/extensions/identity/extension.mjs: |
        import { readFileSync, rmSync } from "node:fs";
        import { joinSession } from "@github/copilot-sdk/extension";

        const content = readFileSync({prompt_file:json}, "utf8");
        const run = {copilot_session};
        // Only a customized prompt keeps the instruction files. The list of skills is then in tool_instructions.
        const removed = ["identity", "code_change_rules", "guidelines", "safety",
                         "runtime_instructions", "last_instructions", "environment_context"];
        const sections = Object.fromEntries(removed.map((name) => [name, { action: "remove" }]));
        sections.identity = { action: "replace", content };
        const systemMessage = run.projectContext ? { mode: "customize", sections } : { mode: "replace", content };
        const session = await joinSession({ systemMessage });
        for (const skill of (await session.rpc.skills.list()).skills) {
          if (!run.skills.includes(skill.name)) await session.rpc.skills.disable({ name: skill.name });
        }
        await session.rpc.agent.deselect();
        rmSync({files_dir:json} + "/error.txt", { force: true });
    efforts: [none, minimal, low, medium, high, xhigh, max]
    args:
      isolated: [--no-custom-instructions]
      model: [--model, "{model}"]
      effort: [--reasoning-effort, "{effort}"]
      tools: [--available-tools, "{tools}"]
      no_tools: [--available-tools, none]  # An empty list would offer every tool.
      disallowed_tools: [--excluded-tools, "{disallowed_tools}"]
      approve: [--allow-all-tools, --allow-all-urls]
      unapproved: [--deny-tool, shell, --deny-tool, write]  # A denial overrides a saved approval.
      read_dir: [--add-dir, "{read_dir}"]
      task: ["--interactive={task}"]
